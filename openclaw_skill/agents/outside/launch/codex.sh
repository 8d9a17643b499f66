export CODEX_HOME=$HOME/.codex
mkdir -p "$CODEX_HOME"
cat >"$CODEX_HOME/config.toml" <<CONFIG
model = "model"
model_provider = "relay"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features.plugins = false

[model_providers.relay]
name = "relay"
base_url = "$MODEL_URL/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
stream_idle_timeout_ms = 86400000
CONFIG
# Its own sandbox cannot start inside ours, and is not needed there.
exec "$AGENT" exec --skip-git-repo-check --ephemeral --dangerously-bypass-approvals-and-sandbox -
