# OpenClaw, Codex and Claude Code from their makers' npm packages, with the Node that OpenClaw needs.
# Tests find them through AGENT_CLIS, so they never run a developer's own logged-in install.
agent_clis=$CI_TOOLS/agent-clis
agent_packages="openclaw@2026.9.6 @openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358"
export AGENT_CLIS=$agent_clis/npm/bin:$agent_clis/node/bin
if [ "$(cat "$agent_clis/installed" 2>/dev/null)" != "$agent_packages" ]; then
  (
    umask 022 # sandboxes run as another user
    [ -x "$agent_clis/node/bin/node" ] || micromamba create -y -q -p "$agent_clis/node" -c conda-forge nodejs=24
    PATH=$AGENT_CLIS:$PATH npm install --global --prefix "$agent_clis/npm" --ignore-scripts --no-audit \
      --no-fund --loglevel=error $agent_packages
    # The packages' own last steps, which write to the install: sandboxes get it read-only.
    mkdir -p "$agent_clis/home"
    finish=(env -i HOME="$agent_clis/home" PATH="$AGENT_CLIS:/usr/bin:/bin" OPENCLAW_OFFLINE=1
      OPENCLAW_NO_AUTO_UPDATE=1 DO_NOT_TRACK=1 bwrap --dev-bind / / --unshare-net)
    "${finish[@]}" node "$agent_clis/npm/lib/node_modules/@anthropic-ai/claude-code/install.cjs"
    "${finish[@]}" openclaw agent --help >/dev/null
    echo "$agent_packages" >"$agent_clis/installed"
  )
fi
