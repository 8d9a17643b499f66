"""`apply_patch`."""

import posixpath
from contextlib import suppress
from pathlib import PurePosixPath
from shlex import quote

from langchain_core.tools import ToolException

from openclaw_skill.tools.base import ToolUse, Workbench, short
from openclaw_skill.tools.patch_format import parse, update


class ApplyPatch(ToolUse):
    """Add, change, move or delete files. The input has this form:
    *** Begin Patch
    *** Add File: new.txt
    +a line
    *** Update File: old.txt
    *** Move to: renamed.txt
    @@
     an unchanged line
    -a removed line
    +an added line
    *** Delete File: gone.txt
    *** End Patch"""

    name = "apply_patch"
    input: str

    async def run(self, bench: Workbench) -> str:
        # Everything is worked out first, so that a patch that does not fit changes nothing.
        planned: dict[str, str | None] = {}  # None deletes
        origins: dict[str, str] = {}
        summary = []

        async def existing(real: str) -> str:
            text = planned[real] if real in planned else await bench.load(real)
            if text is None:
                raise ToolException(f"{short(real)}: No such file or directory")
            return text

        async def create(path: str, text: str) -> str:
            real = await bench.locate(path)
            with suppress(FileNotFoundError):
                if (planned[real] if real in planned else await bench.load(real)) is not None:
                    raise ToolException(f"{path} already exists; use *** Update File:")
            planned[real] = text
            return real

        async def delete(path: str) -> None:
            folder, name = posixpath.split(path)  # a symbolic link goes, and not the file that it leads to
            planned[posixpath.join(await bench.locate(folder), name)] = None

        for change in parse(self.input):
            if change.kind == "Add":
                await create(change.path, change.content)
            else:
                real = await bench.locate(change.path)
                text = update(await existing(real), change)
                if change.kind == "Delete":
                    await delete(change.path)
                elif change.move_to and await bench.locate(change.move_to) != real:
                    origins[await create(change.move_to, text)] = real
                    await delete(change.path)
                else:
                    planned[real] = text
            summary.append(f"{change.kind[0].replace('U', 'M')} {change.move_to or change.path}")

        kept = {real: content for real, content in planned.items() if content is not None}
        if clash := next(
            (up for real in kept for up in PurePosixPath(real).parents if str(up) in kept), None
        ):
            raise ToolException(f"{short(str(clash))} cannot be both a file and a folder")
        for real, content in kept.items():
            await bench.save(real, content)
        steps = [f"chmod --reference={quote(old)} {quote(new)} 2>/dev/null" for new, old in origins.items()]
        if gone := [quote(real) for real in planned if real not in kept]:
            await bench.shell("; ".join([*steps, f"rm -f {' '.join(gone)}"]))
        return "\n".join(summary)
