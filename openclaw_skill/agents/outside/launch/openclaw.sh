export OPENCLAW_NO_AUTO_UPDATE=1 OPENCLAW_DISABLE_BONJOUR=1 OPENCLAW_OFFLINE=1 DO_NOT_TRACK=1
config=$(mktemp --suffix=.json)
cat >"$config" <<CONFIG
{
  "update": {"checkOnStart": false},
  "telemetry": {"enabled": false},
  "models": {
    "catalogRefresh": {"enabled": false},
    "providers": {
      "relay": {
        "baseUrl": "$MODEL_URL/v1",
        "apiKey": "none",
        "api": "openai-completions",
        "timeoutSeconds": 86400,
        "models": [
          {"id": "model", "name": "model", "input": ["text", "image"], "contextWindow": 128000, "maxTokens": 8192}
        ]
      }
    }
  },
  "agents": {"defaults": {"model": {"primary": "relay/model"}, "workspace": "$PWD", "skipBootstrap": true}},
  "tools": {"toolSearch": false, "allow": $TOOLS}
}
CONFIG
exec "$AGENT" agent exec --config "$config" --cwd "$PWD" --message-file - --timeout 86400
