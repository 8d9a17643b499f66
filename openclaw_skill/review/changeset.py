"""Changes to files that are made together or not at all, and can be taken back byte for byte."""

import difflib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from openclaw_skill.errors import InputError
from openclaw_skill.skills.records import PREFIX, is_document
from openclaw_skill.skills.saving import ARCHIVE


class FileState(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    data: bytes  # of a link: where it leads
    mode: int

    @classmethod
    def at(cls, path: Path) -> Self | None:
        if path.is_symlink():
            return cls(data=os.fsencode(path.readlink()), mode=stat.S_IFLNK)
        return cls(data=path.read_bytes(), mode=path.stat().st_mode) if path.is_file() else None

    def write(self, path: Path) -> None:
        if stat.S_ISLNK(self.mode):
            path.symlink_to(os.fsdecode(self.data))
        else:
            path.write_bytes(self.data)
            path.chmod(stat.S_IMODE(self.mode))


class Changeset(BaseModel):
    """Each file's old and new state, by its path from a root. None stands for no file."""

    files: dict[str, tuple[FileState | None, FileState | None]] = {}

    @classmethod
    def towards(cls, wanted: Mapping[Path, FileState | None], root: Path) -> Self:
        states = {os.path.relpath(path, root): (FileState.at(path), new) for path, new in wanted.items()}
        return cls(files={path: (old, new) for path, (old, new) in states.items() if old != new})

    def reversed(self) -> Self:
        return type(self)(files={path: (new, old) for path, (old, new) in self.files.items()})

    def is_half_done(self, root: Path) -> bool:
        """As after a crash, or after git has restored the files that it tracks."""
        now = [(FileState.at(root / path), states) for path, states in self.files.items()]
        return {states.index(state) if state in states else None for state, states in now} == {0, 1}

    def remaining(self, root: Path) -> Self:
        """The changes that are still to make. Refuses a file that is in neither state."""
        left = {}
        for path, (old, new) in self.files.items():
            if (now := FileState.at(root / path)) not in (old, new):
                raise InputError(f"{root / path} has changed meanwhile, so nothing was written")
            if now == old:
                left[path] = (old, new)
        return type(self)(files=left)

    def write(self, root: Path) -> None:
        left = self.remaining(root)
        try:
            left._swap(root)
        except BaseException:
            left.reversed().remaining(root)._swap(root)
            raise

    def diff(self) -> str:
        """As git shows it, without our own records and archives."""
        shown = (path for path in sorted(self.files) if not _is_ours(Path(path)))
        return "".join(line for path in shown for line in _diff(path, *self.files[path]))

    def _swap(self, root: Path) -> None:
        """Every file is written before any is swapped in, so a full disk changes nothing."""
        # A running agent finds a skill by its SKILL.md, so that comes last.
        paths = sorted(self.files, key=lambda path: is_document(Path(path).name))
        drafts = {path: (root / path).with_name(f"{PREFIX}.{n}.new") for n, path in enumerate(paths)}
        try:
            for path, draft in drafts.items():
                if new := self.files[path][1]:
                    draft.parent.mkdir(parents=True, exist_ok=True)
                    new.write(draft)
            for path, draft in drafts.items():
                if self.files[path][1]:
                    draft.replace(root / path)
                else:
                    (root / path).unlink()
        finally:
            for path, draft in drafts.items():
                with suppress(OSError):
                    draft.unlink(missing_ok=True)
                    for parent in Path(path).parents[:-1]:
                        (root / parent).rmdir()
        with suppress(OSError):
            os.utime(root)  # a running agent looks at this on every call, and at each skill less often


def _is_ours(path: Path) -> bool:
    return path.name.startswith(PREFIX) or path.parent.name == ARCHIVE


def _diff(path: str, old: FileState | None, new: FileState | None) -> Iterator[str]:
    yield f"diff --git a/{path} b/{path}\n"
    if old and new and old.mode != new.mode:
        yield f"old mode {old.mode:o}\nnew mode {new.mode:o}\n"
    elif only := None if old and new else old or new:
        yield f"{'deleted' if old else 'new'} file mode {only.mode:o}\n"
    names = f"a/{path}" if old else "/dev/null", f"b/{path}" if new else "/dev/null"
    try:
        before, after = (re.findall(r".*\n|.+", side.data.decode()) if side else [] for side in (old, new))
    except UnicodeDecodeError:
        yield f"Binary files {names[0]} and {names[1]} differ\n"
        return
    for line in difflib.unified_diff(before, after, *names):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
