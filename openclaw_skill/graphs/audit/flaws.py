"""Faults that need no rollout: skills that do not load, overlapping descriptions, broken references."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from markdown_it import MarkdownIt

from openclaw_skill.graphs.audit.findings import Flaw
from openclaw_skill.skills import Skill, SkillIndex, SkillsLike
from openclaw_skill.skills.loading import read_folder
from openclaw_skill.skills.skill import DOCUMENT

_USUAL_FOLDERS = {"scripts", "references", "assets"}
_OWN_FOLDER = r"\{baseDir\}/|\$\{?CLAUDE_SKILL_DIR\}?/"
_FILE = r"(?:[\w.-]+/)*[\w.-]*\w\.[a-zA-Z]\w{0,7}"
_MENTION = re.compile(rf"""(?<![^\s`"'(*])({_OWN_FOLDER})?({_FILE})(?![\w/{{<\[-]|\.\w)""")
_RELATIVE_LINK = re.compile(r"(?=.*[./])[\w.][\w./ -]*")
# What comes just before a path that is made up as an example, or that the agent is to write.
_NOT_A_REFERENCE = re.compile(
    r"""( \b(e\.g\.|examples?|such\ as|like|an?|create|write) | \b(save|write|put)\b[\w ]{0,30}\ (to|as|in)
    | \s(>|-o|--out\w*) ) [\s`"'*:,]* $
    | \*\*examples\W .* $""",
    re.IGNORECASE | re.VERBOSE,
)


def unreadable_in(source: SkillsLike) -> list[Flaw]:
    if not isinstance(source, str | Path):
        return []
    broken = read_folder(Path(source).expanduser()).broken
    return [Flaw(kind="unreadable", skills=[str(path)], detail=cause) for path, cause in broken.items()]


def flaws_in(skills: Sequence[Skill]) -> list[Flaw]:
    paths = {skill.name: _paths(skill) for skill in skills}
    overlaps = [
        Flaw(
            kind="overlap", skills=[one.name, other.name], detail=f"the descriptions are {likeness:.0%} alike"
        )
        for one, other, likeness in SkillIndex(skills).overlaps()
    ]
    return overlaps + [
        Flaw(kind="broken reference", skills=[skill.name], detail=path)
        for skill in skills
        for path in dict.fromkeys(_references(skill.body, paths[skill.name]))
        if _is_missing(path, skill.name, paths)
    ]


def _paths(skill: Skill) -> set[str]:
    files = map(PurePosixPath, (DOCUMENT, *skill.files, *skill.withheld))
    return {str(path) for file in files for path in (file, *file.parents)}


def _is_missing(path: str, skill: str, paths: Mapping[str, Set[str]]) -> bool:
    match path.split("/", 2):
        case ["..", neighbour, inside] if neighbour in paths:
            return inside not in paths[neighbour]
        case ["..", _, inside]:  # of other places we know only which skills there are
            return inside == DOCUMENT
        case ["..", *_]:
            return False
    return path not in paths[skill]


def _references(body: str, has: Set[str]) -> Iterator[str]:
    """Relative links, and paths into the skill's folders. Other paths are usually the user's own files."""
    folders = _USUAL_FOLDERS | {path.partition("/")[0] for path in has if "/" in path}
    in_any_case = {path.lower() for path in has}
    for block in MarkdownIt().enable("table").parse(body):
        for part in block.children or ():
            link = unquote(re.split("[#?]", str(part.attrs.get("href") or part.attrs.get("src") or ""))[0])
            if _RELATIVE_LINK.fullmatch(link := re.sub(_OWN_FOLDER, "", link)):
                yield posixpath.normpath(link)
        if block.info.strip() in ("md", "markdown"):  # a sample of another document
            continue
        for found in _MENTION.finditer(block.content):
            path, start = posixpath.normpath(found[2]), found.start()
            is_own = found[1] or path.lower() in in_any_case or path.partition("/")[0] in folders
            if is_own and not _NOT_A_REFERENCE.search(block.content, max(0, start - 300), start):
                yield path
