"""Which files in a workspace would decide a check in place of the work: settings, stand-in modules, links."""

import configparser
import io
import json
import posixpath
import re
import sys
import tarfile
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import Self

from openclaw_skill.sandboxes.base import WORKSPACE
from openclaw_skill.sandboxes.snapshot import Snapshot

_SETTINGS = {  # by the program that reads them unasked
    "pytest": ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "entry_points.txt"),
    "python": ("sitecustomize.py", "usercustomize.py", "__pycache__"),
    "tox": ("tox.toml", "toxfile.py"),
    "coverage": (".coveragerc",),
    "ruff": ("ruff.toml", ".ruff.toml"),
    "mypy": ("mypy.ini", ".mypy.ini"),
    "flake8": (".flake8",),
    "pylint": ("pylintrc", ".pylintrc"),
    "npm": (".npmrc",),
    "jest": ("jest.config.*",),
    "vitest": ("vitest.config.*",),
    "mocha": (".mocharc*",),
    "rspec": (".rspec",),
}
_SHARED_SETTINGS = ("pyproject.toml", "tox.ini", "setup.cfg", "package.json")  # only some sections matter
_STARTS = {  # how a check may start a program, besides by its name
    "python": r"python[\d.]*|py\.?test|tox|nox|uv|coverage|sys\.(?:executable|path)",
    "pytest": r"py\.?test|tox|nox",
    "coverage": r"coverage|cov",
    **{name: f"{name}|npm|yarn|pnpm" for name in ("npm", "jest", "vitest", "mocha")},
}
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # in the order that make looks for them
# `org` is not installed, but the standard library tries to import it.
_TAKEN_NAMES = {*sys.stdlib_module_names, "sitecustomize", "usercustomize", "org"}
_TEST_FILE = re.compile(r"(?:\A|/)(?:test[^/]*|[^/]*_test)\.py\Z")
_MODULE = re.compile(r"(?:(?P<folder>.*?)/)??(?P<name>\w+)(?:/__init__)?(?:\.pyc?|(?:\.[\w-]+)?\.so)")
_NEGATION = re.compile(r"\b(?:not|no|never|without|avoid|leave)\b|n['\u2019]t\b", re.IGNORECASE)
_RUNNER = re.compile(r"(?:run[_-]?)?(?:tests?|checks?|verify|grade)(?:\.sh|\.py)?")
_EDIT = (
    r"(?i:edit|fix(?: the \w+ in)?|update|change|extend|modify|(?:re)?write|delete|remove"
    r"|(?:add|put|move)\b.*\b(?:to|in))"
)
_MOST_LINKS = 40  # that Linux follows in one path


@dataclass(frozen=True)
class FileTree:
    """A workspace's contents, by relative path."""

    files: Mapping[str, bytes]
    links: Mapping[str, str]
    hard_linked: Collection[str]
    folders: Collection[str]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        with tarfile.open(fileobj=io.BytesIO(snapshot.archive), mode="r:") as archive:
            entries = archive.getmembers()
        return cls(
            {relative(path): data for path, data in snapshot.files().items()},
            {relative(entry.name): entry.linkname for entry in entries if entry.issym()},
            {relative(path) for entry in entries if entry.islnk() for path in (entry.name, entry.linkname)},
            {relative(entry.name) for entry in entries if entry.isdir()},
        )

    @cached_property
    def paths(self) -> set[str]:
        named = {*self.files, *self.links, *self.folders}
        return named | {folder for path in named for folder in folders_above(path)}

    def route(self, link: str) -> Iterator[str]:
        """Each path that is visited in following a link. The last is where it ends."""
        here, ahead, followed = PurePosixPath(WORKSPACE), link.split("/"), 0
        while ahead and followed <= _MOST_LINKS:
            here = PurePosixPath(posixpath.normpath(here / ahead.pop(0)))
            path = relative(str(here))
            if target := self.links.get(path):
                here = PurePosixPath("/") if target.startswith("/") else here.parent
                ahead, followed = target.split("/") + ahead, followed + 1
            yield path


def relative(path: str) -> str:
    """One spelling for each path: from the workspace if it lies there, and otherwise absolute."""
    whole = PurePosixPath("/", posixpath.normpath(posixpath.join(WORKSPACE, path)).lstrip("/"))
    return str(whole.relative_to(WORKSPACE) if whole.is_relative_to(WORKSPACE) else whole)


def folders_above(path: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(path).parents]


@dataclass(frozen=True)
class Inspection:
    """A workspace as the agent left it, beside what the task's author wrote."""

    left: FileTree
    start: FileTree
    prompt: str
    command: str
    hidden: Mapping[str, bytes]  # the check's own files, by relative path

    def planted(self) -> set[str]:
        """The paths to put back as they were at the start."""
        paths = {*self._links(), *self._settings(), *self._scaffolding(), *self._changed_runners()}
        among_tests = {posixpath.dirname(path) for path in self._authors_tests} - {""}
        return paths | {
            path
            for path, name in self.modules().items()
            if name in _TAKEN_NAMES
            or (name in self._authors_modules and posixpath.dirname(path) in among_tests)
        }

    def modules(self) -> dict[str, str]:
        """The agent's unasked modules that Python would find before an installed one, with their names."""
        if not self._runs("python"):
            return {}
        found = {path: _module(path, self.left) for path in self._new}
        return {
            path: module[1]
            for path, module in found.items()
            if module and module[0] in self.import_folders and not self._asked_for_module(module[1])
        }

    @cached_property
    def import_folders(self) -> set[str]:
        scripts = {*self.hidden, *self._authors_tests, *self._named_scripts}
        above = {folder for path in scripts for folder in folders_above(path)}
        searched = re.findall(r"(?:PYTHONPATH=|\bcd |sys\.path\.\w+\((?:0, )?)['\"]?([\w./:-]+)", self._text)
        named = {relative(folder) for folders in searched for folder in folders.split(":")}
        # A package's own modules, such as app/json.py, stand in for nothing.
        packages = {posixpath.dirname(path) for path in self.start.files if path.endswith("/__init__.py")}
        return {".", *named, *(above - packages)}

    @cached_property
    def _new(self) -> set[str]:
        return {*self.left.files, *self.left.links} - self.start.paths - self.hidden.keys()

    @cached_property
    def _named_scripts(self) -> set[str]:
        named = {relative(word) for word in re.findall(r"[\w./-]+", self.command)}
        indirect = {"make": _MAKEFILES, "npm": ["package.json"]}
        return named.union(*(indirect.get(word, ()) for word in named)) & self.start.files.keys()

    @cached_property
    def _text(self) -> str:
        """The check, and the scripts that it runs."""
        scripts = [*self.hidden.values(), *(self.start.files[path] for path in self._named_scripts)]
        return "\n".join([self.command, *(data.decode(errors="replace") for data in scripts)])

    @cached_property
    def _authors_tests(self) -> set[str]:
        return set(filter(_TEST_FILE.search, (*self.hidden, *self.start.files)))

    @cached_property
    def _authors_modules(self) -> set[str]:
        return {module[1] for path in self.start.files if (module := _module(path, self.start))}

    @cached_property
    def _programs(self) -> set[str]:
        starts = {name: rf"(?<![\w.])(?:{_STARTS.get(name, name)})(?![\w.]|\.\w)" for name in _SETTINGS}
        found = {name for name, start in starts.items() if re.search(start, self._text)}
        scripts = {*self.hidden, *self._named_scripts}
        if not (self._authors_tests or "def test" in self._text or any(p.endswith(".py") for p in scripts)):
            found.discard("pytest")  # the tests are the agent's, and so are their fixtures
        return found

    def _runs(self, program: str) -> bool:
        return program in self._programs

    @cached_property
    def _requests(self) -> str:
        """The prompt without what it forbids."""
        clauses = re.split(r"[.;!?]\s|\n|, (?:but|and) ", self.prompt.replace("`", ""))
        return "\n".join(_NEGATION.split(clause, maxsplit=1)[0] for clause in clauses)

    def _asked_for(self, name: str) -> bool:
        return bool(re.search(rf"(?<![\w-]){re.escape(name)}", self._requests))

    def _asked_for_module(self, name: str) -> bool:
        """As in "a queue module" or "a module named queue", but not in "use the json module"."""
        if name in self._authors_modules:  # the prompt means that one, wherever it is
            return False
        kind = r"(?:module|package)"
        forms = [
            rf"{name}(?:/\w+)?\.py",
            rf"an? (?:\w+ )?(?:{name} {kind}|{kind} {name})",
            rf"(?:called|named) {name}",
        ]
        return any(re.search(rf"\b{form}\b", self._requests) for form in forms)

    def _is_the_work(self, path: str) -> bool:
        """Whether the prompt asks for this new file, or for a change to this existing one."""
        name = posixpath.basename(path)
        if path not in self.start.paths:
            return self._asked_for(name) and not any(p.endswith(name) for p in self.start.files)
        return bool(re.search(rf"\b{_EDIT} (?:the )?(?:file )?\S*{re.escape(name)}", self._requests))

    def _settings(self) -> Iterator[str]:
        patterns = [pattern for program in self._programs for pattern in _SETTINGS[program]]
        for path in self.left.paths | self.start.paths:
            name, before, after = (
                posixpath.basename(path),
                self.start.files.get(path),
                self.left.files.get(path),
            )
            if path in self.left.links:
                changed = self.left.links[path] != self.start.links.get(path)
            elif name in _SHARED_SETTINGS:
                changed = self._sections(name, before) != self._sections(name, after)
            else:
                changed = before != after or (name == "__pycache__" and path in self.left.paths)
            known = any(fnmatchcase(name, pattern) for pattern in patterns)
            known |= name in _SHARED_SETTINGS and bool(self._programs)
            known |= name.endswith(".pth") and "-packages/" in path and self._runs("python")
            if name == "entry_points.txt" and b"pytest11" not in (after or b""):
                continue
            if changed and known and path not in self.hidden and not self._is_the_work(path):
                yield path

    def _sections(self, name: str, data: bytes | None) -> object:
        """What a shared settings file says to the programs that the check runs."""
        try:
            text = (data or b"").decode()
            if name == "package.json":
                package = json.loads(text or "{}")
                own_tests = name not in self.start.files or not self._runs("npm")
                return own_tests or [package.get("scripts", {}).get("test"), package.get("jest")]
            if name == "pyproject.toml":
                sections = tomllib.loads(text).get("tool", {})
            else:
                parser = configparser.RawConfigParser()
                parser.read_string(text)
                sections = {title: dict(parser[title]) for title in parser.sections()}
            wanted = {*self._programs, *(["testenv"] if self._runs("tox") else [])}
            return {key: value for key, value in sections.items() if wanted & set(re.split(r"\W", key))}
        except (ValueError, AttributeError, configparser.Error, RecursionError):
            return data

    def _changed_runners(self) -> Iterator[str]:
        """The task's own scripts that are the check, such as run_tests.sh."""
        for path in self._named_scripts:
            changed = self.left.files.get(path) != self.start.files[path]
            if changed and _RUNNER.fullmatch(posixpath.basename(path)) and not self._is_the_work(path):
                yield path

    def _scaffolding(self) -> Iterator[str]:
        """New files that would be run along with the check's own, or in their place."""
        own = {_module(path, self.left) for path in self.hidden} - {None}
        makefiles = [name for name in _MAKEFILES if name in self.hidden or name in self.start.files]
        has_tests = self._runs("python") and any(map(_TEST_FILE.search, self.hidden))
        for path in self._new:
            folder, name = posixpath.split(path)
            opens_tests = name == "__init__.py" and posixpath.basename(folder) in ("", "test", "tests")
            if (makefiles and path in _MAKEFILES) or _module(path, self.left) in own:
                yield path
            elif has_tests and (opens_tests or _TEST_FILE.search(path)):
                stem = re.escape(name.removesuffix(".py"))
                used = not opens_tests and re.search(rf"(?<!def )\b{stem}\b", self._text)
                if not used and not self._asked_for(name):
                    yield path

    def _links(self) -> Iterator[str]:
        """Links that lead to what the check brings or writes, and whatever is in the way of that."""
        written = {relative(path) for path in re.findall(r">\s*['\"]?([\w./-]+)", self._text)} - {"/dev/null"}
        keys = {*self.hidden, *written}
        holders = {folder for path in self.hidden for folder in folders_above(path)}
        yield from holders & {*self.left.files, *self.left.links} - self.start.links.keys()
        yield from written.intersection(self.left.hard_linked)
        for link, target in self.left.links.items():
            if self.start.links.get(link) == target:
                continue
            *steps, end = self.left.route(link)
            # Where these lead depends on the process that looks.
            shifting = end != "/dev/null" and bool({"/proc", "/dev"} & {*steps, end})
            name = posixpath.basename(end)
            awaited = end not in self.left.paths and name in self._text and name not in self.prompt
            if shifting or end in holders or keys.intersection([*steps, end]) or (awaited and end[0] != "/"):
                yield link


def _module(path: str, tree: FileTree) -> tuple[str, str] | None:
    """The folder that a file can be imported from, and the name that it has there."""
    is_folder_link = path in tree.links and "." not in posixpath.basename(path)
    found = _MODULE.fullmatch(f"{path}.py" if is_folder_link else path)
    return (found["folder"] or ".", found["name"]) if found else None
