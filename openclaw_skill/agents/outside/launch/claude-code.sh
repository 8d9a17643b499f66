# The sandbox is the permission system, and the run decides when a model call has taken too long.
export ANTHROPIC_BASE_URL=$MODEL_URL ANTHROPIC_API_KEY=none IS_SANDBOX=1 API_TIMEOUT_MS=86400000
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1 DISABLE_TELEMETRY=1
export CLAUDE_CODE_MAX_RETRIES=0 ENABLE_TOOL_SEARCH=false API_FORCE_IDLE_TIMEOUT=0 CLAUDE_CODE_ATTRIBUTION_HEADER=0
# WebSearch is run by Anthropic's servers, not by the program.
exec "$AGENT" --print --model model --dangerously-skip-permissions --no-session-persistence \
    --disallowedTools WebSearch
