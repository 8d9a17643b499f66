"""A workspace as a value that can be stored, sent to another machine and started on any back end."""

import hashlib
import io
import tarfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self


@dataclass(frozen=True)
class Snapshot:
    archive: bytes = field(repr=False)  # an uncompressed tar file, with paths relative to the workspace

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.archive).hexdigest()[:32]

    @classmethod
    def of(cls, files: Mapping[str, str | bytes]) -> Self:
        """A workspace that holds just these files."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for path, content in files.items():
                data = content.encode() if isinstance(content, str) else content
                entry = tarfile.TarInfo(path)
                entry.size, entry.mtime = len(data), int(time.time())
                archive.addfile(entry, io.BytesIO(data))
        return cls(buffer.getvalue())

    def files(self) -> dict[str, bytes]:
        """The regular files, by path. Symbolic links are left out, and nothing touches the disk."""
        found: dict[str, bytes] = {}
        with tarfile.open(fileobj=io.BytesIO(self.archive), mode="r:") as archive:
            for entry in archive:
                if entry.islnk() and entry.linkname in found:
                    found[entry.name] = found[entry.linkname]
                elif entry.isfile() and (content := archive.extractfile(entry)):
                    found[entry.name] = content.read()
        return found
