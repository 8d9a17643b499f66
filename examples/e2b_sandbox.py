"""Try three commands on forks of one E2B workspace.

Needs `pip install 'openclaw-skill[e2b]'` and E2B_API_KEY. To learn skills on E2B, pass this provider, or
just "e2b", as `sandbox=` to `learn`, `optimize`, `search` or `evaluate`.
"""

import asyncio

from openclaw_skill.sandboxes import E2BProvider, Snapshot
from openclaw_skill.tools import sandbox_tools

COMMANDS = ("sort -o names.txt names.txt", "sort -u -o names.txt names.txt", "rm names.txt")


async def main():
    provider = E2BProvider()  # on the Pro plan: E2BProvider(max_sandboxes=100, starts_per_second=5)
    start = Snapshot.of({"names.txt": "bo\nana\nbo\n"})

    async def attempt(command):
        # Opens of one snapshot that overlap share one upload, and get forks of it.
        async with provider.open(start) as sandbox:
            [shell] = sandbox_tools(sandbox, ["exec"])
            await shell.ainvoke({"command": command})
            return (await sandbox.snapshot()).files()

    try:
        for command, files in zip(COMMANDS, await asyncio.gather(*map(attempt, COMMANDS)), strict=True):
            print(f"{command}: {files}")
    finally:
        await provider.aclose()


if __name__ == "__main__":
    asyncio.run(main())
