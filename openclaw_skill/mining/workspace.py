"""Rebuilds the files that an interaction began with, from what the agent read of them."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from openclaw_skill.mining.conversation import LoggedCall
from openclaw_skill.mining.interactions import Interaction, paths_written
from openclaw_skill.mining.shell import only_looks, targets
from openclaw_skill.sandboxes import WORKSPACE

_PATH = r"""(?P<path>'[^']+'|"[^"$]+"|[\w./][\w./+@-]*)"""
_RANGE = r"""sed -n ['"]?(?P<first>\d+),[\d$]+p['"]?"""
_READS = [
    re.compile(rf"(?:cd (?P<folder>\S+) && )?{form}")
    for form in (
        rf"(?:cat|head(?: -n)?(?: ?-?\d+)?) {_PATH}",
        rf"{_RANGE} {_PATH}",
        rf"(?P<numbered>nl -ba|cat -n) {_PATH}(?: \| {_RANGE})?",
    )
]
_LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
_LAST_LINE = 100_000


@dataclass(frozen=True)
class Rebuilt:
    files: dict[str, str] = field(default_factory=dict)
    doubtful: dict[str, str] = field(
        default_factory=dict
    )  # read only after a command that may have made them
    setup: str = ""


def rebuild(interaction: Interaction, earlier: Mapping[str, str]) -> Rebuilt:
    """`earlier` has the files that the conversation left. Lines that were never read are empty."""
    root, actions = interaction.exchanges[0].folder, interaction.actions
    mentions = "\n".join([interaction.request, *(str(action.args) for action in actions)])
    files = {path: text for path, text in earlier.items() if posixpath.basename(path) in mentions}
    lines: dict[str, dict[int, str]] = {}
    written: set[str | None] = set()
    doubtful, commands = set(), ""
    for action in actions:
        for path, first, text in _sightings(action, root):
            if path in written or (path in commands and (path in lines or path in files)):
                continue
            if commands and path not in lines and path not in files:
                doubtful.add(path)
            lines[path] = dict(enumerate(text.removesuffix("\n").split("\n"), first)) | lines.get(path, {})
        if not action.failed:
            written.update(_inside(path, root, action) for path in paths_written(action))
        if not only_looks(action.command):
            commands += f"{action.command}\n"
    for path, seen in lines.items():
        if max(seen) <= _LAST_LINE:
            files[path] = "".join(f"{seen.get(number, '')}\n" for number in range(1, max(seen) + 1))
    late = {path: files.pop(path) for path in sorted(doubtful & files.keys())}
    return Rebuilt(files, late, _make_folders(actions, root, files))


def note_files(known: dict[str, str], interaction: Interaction) -> None:
    """Bring `known` up to the end of the interaction. A file that changed unseen is forgotten."""
    root = interaction.exchanges[0].folder
    for action in interaction.actions:
        known.update((path, text) for path, first, text in _sightings(action, root) if first == 1)
        for path in filter(None, (_inside(path, root, action) for path in paths_written(action))):
            known.pop(path, None)
            if action.name == "write" and not action.failed:
                known[path] = str(action.args.get("content"))


def _sightings(action: LoggedCall, root: str) -> Iterator[tuple[str, int, str]]:
    """The file that the action shows, the number of its first line, and the text."""
    path, first, text = str(action.args.get("path")), str(action.args.get("offset")), action.result
    if action.original is not None:
        text = action.original
    elif read := next(filter(None, (form.fullmatch(action.command.strip()) for form in _READS)), None):
        parts = read.groupdict()
        path, first = (
            posixpath.join(parts["folder"] or "", parts["path"].strip("'\"")),
            parts.get("first", ""),
        )
        text = _LINE_NUMBER.sub("", text) if parts.get("numbered") else text
    elif action.name != "read":
        return
    if not action.failed and (inside := _inside(path, root, action)):
        yield inside, max(1, int(first)) if first and first.isdecimal() else 1, text


def _inside(path: str, root: str, action: LoggedCall) -> str | None:
    """Relative to where the agent was started. Files elsewhere are no part of a task."""
    root = root or WORKSPACE
    whole = posixpath.normpath(posixpath.join(root, str(action.args.get("workdir") or ""), path))
    prefix = root.rstrip("/") + "/"
    return whole.removeprefix(prefix) if whole.startswith(prefix) and not path.startswith("~") else None


def _make_folders(actions: list[LoggedCall], root: str, files: Mapping[str, str]) -> str:
    """Those that commands wrote into, and so were there already."""
    commands = [action for action in actions if action.command and not action.failed]
    paths = (_inside(path, root, action) for action in commands for path in (*targets(action.command), "x"))
    made = "\n".join(action.command for action in commands if "mkdir" in action.command)
    folders = set(map(posixpath.dirname, filter(None, paths))) - {"", *map(posixpath.dirname, files)}
    missing = sorted(folder for folder in folders if folder not in made)
    return shlex.join(["mkdir", "-p", "--", *missing]) if missing else ""
