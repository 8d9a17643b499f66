"""The agent programs, and how this machine's install of one is shown to a sandbox."""

import shutil
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

MOUNTED = "/opt/agent"


@dataclass(frozen=True)
class Program:
    name: str
    command: str
    package: str  # on npm
    shell_tool: str
    shell_argument: str
    skills_folder: str  # under the home folder

    @property
    def launcher(self) -> str:
        """A bash script that gives the program its settings and the prompt on stdin."""
        return files(__package__).joinpath("launch", f"{self.name}.sh").read_text(encoding="utf-8")


PROGRAMS = {
    program.name: program
    for program in (
        Program("openclaw", "openclaw", "openclaw", "exec", "command", ".openclaw/skills"),
        Program("codex", "codex", "@openai/codex", "exec_command", "cmd", ".agents/skills"),
        Program("claude-code", "claude", "@anthropic-ai/claude-code", "Bash", "command", ".claude/skills"),
    )
}


@dataclass(frozen=True)
class Install:
    command: str  # as the sandbox sees it
    mounts: dict[str, Path]
    version: object = None


def find_install(program: Program) -> Install:
    """Only packages and programs are mounted, never the settings and logins that lie near them."""
    found = shutil.which(program.command)
    if not found:
        return Install(program.command, {})
    entry = Path(found).resolve()
    packages = [folder for folder in entry.parents if folder.name == "node_modules"]
    if not packages:  # a single file from the maker's own installer
        command = f"{MOUNTED}/bin/{program.command}"
        return Install(command, {command: entry}, (entry.stat().st_size, entry.stat().st_mtime))
    manifest = next(file for folder in entry.parents if (file := folder / "package.json").exists())
    mounts = {f"{MOUNTED}/node_modules": packages[-1], **_node()}
    return Install(f"{MOUNTED}/node_modules/{entry.relative_to(packages[-1])}", mounts, manifest.read_bytes())


def _node() -> dict[str, Path]:
    found = shutil.which("node")
    if not found:
        return {}
    node = Path(found).resolve()
    libraries = node.parent.parent / "lib"
    shared = {f"{MOUNTED}/lib": libraries} if any(libraries.glob("libnode.so*")) else {}
    return {f"{MOUNTED}/bin/node": node, **shared}
