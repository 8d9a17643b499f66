"""Has a real agent program hold a conversation in the sandbox, with a fresh home, and keeps its logs."""

import itertools
import os
import re
from contextlib import asynccontextmanager
from unittest.mock import patch

from langchain_core.messages import AIMessage

from openclaw_skill.agents.outside.link import open_link
from openclaw_skill.agents.outside.programs import PROGRAMS, find_install
from openclaw_skill.sandboxes.local import LocalProvider
from openclaw_skill.sandboxes.snapshot import Snapshot

# Rollouts start each program so that it leaves no log. These are the ways in which people start them.
_CHANGES = {
    "claude-code": ("--no-session-persistence", "$LATER"),
    "codex": (r"--ephemeral (\S+) -", r"\1 $LATER -"),
    "openclaw": (
        r"exec \"\$AGENT\".*",
        "mkdir -p ~/.openclaw\n"
        """sed '1a "plugins": {"enabled": false},' "$config" > ~/.openclaw/openclaw.json\n"""
        'exec "$AGENT" agent --local --agent main --session-id s1 --message "$(cat)"',
    ),
}
_LATER = {"claude-code": "--continue", "codex": "resume --last", "openclaw": ""}
_HOMES = {"claude-code": ".claude", "codex": ".codex", "openclaw": ".openclaw"}


@asynccontextmanager
async def conversation(name, files, folder):
    """Yields `say(prompt, model)`, where `model(messages)` replies. The logs end up in `folder`."""
    program = PROGRAMS[name]
    with patch.dict(os.environ, PATH=os.environ["AGENT_CLIS"]):
        install = find_install(program)
    launcher, ids = re.sub(*_CHANGES[name], program.launcher), itertools.count()
    env = {"AGENT": install.command, "TOOLS": '["read", "write", "edit", "exec"]'}

    async def say(prompt, model):
        async with open_link(sandbox, launcher, prompt, env) as link:
            while question := await link.next_question(300):
                reply = await model(question.request.messages) if question.request.tools else "A title"
                reply = AIMessage(reply) if isinstance(reply, str) else reply
                await link.answer(question, reply.model_copy(update={"id": f"r{next(ids)}"}))
            assert not link.exit_code, await link.last_words()
        env["LATER"] = _LATER[name]

    async with LocalProvider().open(Snapshot.of(files), mounts=install.mounts) as sandbox:
        yield say
        await sandbox.exec(f"rm -rf ./* ./.[!.]*; cp -r ~/{_HOMES[name]}/. .")
        for path, data in (await sandbox.snapshot()).files().items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
