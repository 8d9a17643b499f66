"""The sandbox that a check runs in: the agent's work, less whatever it planted to sway the check."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from shlex import join

from openclaw_skill.errors import SandboxError, VerifierError
from openclaw_skill.sandboxes.base import WORKSPACE, Sandbox
from openclaw_skill.sandboxes.snapshot import Snapshot
from openclaw_skill.tasks.score import Attempt
from openclaw_skill.tasks.tampering import FileTree, Inspection, folders_above, relative

SETUP_SECONDS = 600
_SCRIPT = "/tmp/clear.sh"
_PRINT_INSTALLED = """\
import importlib.util, sys
for name in set(sys.argv[2:]) - {"test", "tests", "__main__", "__init__"}:
    origin = getattr(importlib.util.find_spec(name), "origin", None)
    if origin and not origin.startswith(sys.argv[1]):
        print(name)
"""
_MOST_NAMED = 10


@dataclass(frozen=True)
class Bench:
    sandbox: Sandbox
    note: str  # for the feedback: what was set aside


@asynccontextmanager
async def checking(attempt: Attempt, command: str, hidden: Mapping[str, bytes]) -> AsyncIterator[Bench]:
    """A copy of the workspace, with the `hidden` files in it, ready for `command`."""
    snapshot = await attempt.workspace.snapshot()
    inspection = await _inspect(attempt, snapshot, command, hidden)
    async with attempt.fork(snapshot) as sandbox:
        planted = inspection.planted() | await _shadows_of_installed(sandbox, inspection.modules())
        await _clear(sandbox, inspection.left, {*planted, *inspection.hidden})
        for path, data in (_stand_ins(inspection, planted) | dict(inspection.hidden)).items():
            await sandbox.write(path, data, executable=data.startswith(b"#!"))
        named = sorted(path for path in planted if "__pycache__" not in path)[:_MOST_NAMED]
        yield Bench(sandbox, f"The check ignored the agent's {', '.join(named)}." if named else "")


async def _inspect(attempt: Attempt, left: Snapshot, command: str, hidden: Mapping[str, bytes]) -> Inspection:
    task, given = attempt.task, Snapshot.of(attempt.task.files)
    prompt = "\n".join([task.prompt, *(said.text for said in attempt.messages if said.type == "human")])
    inspection = Inspection(
        FileTree.of(left),
        FileTree.of(given),
        prompt,
        command,
        {relative(path): hidden[path] for path in hidden},
    )
    # Only a second run of the setup can tell its files from the agent's, so that waits for a doubt.
    # That first look assumes the worst: the setup made tests, and the prompt asks for no file.
    wary = replace(inspection, command=f"{command}\ndef test", prompt="")
    if not (task.setup or task.image) or not (wary.planted() or wary.modules()):
        return inspection
    async with attempt.fork(given) as sandbox:
        ran = await sandbox.exec(task.setup or "true", timeout=SETUP_SECONDS)
        if ran.exit_code or ran.timed_out:
            raise SandboxError(
                f"the task's setup failed when run again: {' '.join(ran.stderr.split())[-300:]}"
            )
        return replace(inspection, start=FileTree.of(await sandbox.snapshot()))


def _stand_ins(inspection: Inspection, planted: set[str]) -> dict[str, bytes]:
    """The author's version of each file. An honest conftest.py may just put its folder on Python's path."""
    conftests = {relative(f"{folder}/conftest.py"): b"" for folder in inspection.import_folders}
    originals = conftests | dict(inspection.start.files)
    return {path: originals[path] for path in sorted(planted) if path in originals}


async def _shadows_of_installed(sandbox: Sandbox, modules: Mapping[str, str]) -> set[str]:
    if not modules:
        return set()
    names = sorted(set(modules.values()))
    await sandbox.write(_SCRIPT, join(["python3", "-c", _PRINT_INSTALLED, f"{WORKSPACE}/", *names]).encode())
    installed = (await sandbox.exec(f"bash {_SCRIPT}", cwd="/")).stdout.split()
    return {path for path, name in modules.items() if name in installed}


async def _clear(sandbox: Sandbox, left: FileTree, paths: set[str]) -> None:
    if not paths:
        return
    # The agent may have made its folders read-only.
    above = {folder for path in paths for folder in folders_above(path)}
    within = {folder for folder in left.folders if paths.intersection([folder, *folders_above(folder)])}
    folders = sorted({".", *above.intersection(left.folders), *within})
    lines = [join(["chmod", "u+rwx", "--", folder]) for folder in folders]
    lines += [join(["rm", "-rf", "--", path]) + " || exit" for path in sorted(paths)]
    await sandbox.write(_SCRIPT, "\n".join(lines).encode(errors="surrogateescape"))
    if (ran := await sandbox.exec(f"bash {_SCRIPT}")).exit_code:
        raise VerifierError(
            f"the workspace could not be made ready for the check: {ran.stderr.strip()[-300:]}"
        )
