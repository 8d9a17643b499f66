"""`memory_search` and `memory_get`, over MEMORY.md and the Markdown files under memory/."""

import json
import math
import re
from collections import Counter, defaultdict

from langchain_core.tools import ToolException
from pydantic import Field

from openclaw_skill.tools.base import ToolUse, Workbench, clip, short
from openclaw_skill.tools.files import MAX_LINES, excerpt

_PASSAGE_LINES = 12
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_NUMBERED_LINES = "find MEMORY.md memory -type f -name '*.md' -exec grep -aHnZ '' {} + 2>/dev/null; true"


class MemorySearch(ToolUse):
    """Search MEMORY.md and memory/*.md by keywords. Returns the best passages with their paths and lines."""

    name = "memory_search"
    query: str
    max_results: int = Field(6, ge=1)
    min_score: float = Field(0, description="From 0 to 1")

    async def run(self, bench: Workbench) -> str:
        passages: dict[tuple[str, int], list[str]] = defaultdict(list)
        for path, number, line in re.findall(r"([^\0\n]+)\0(\d+):(.*)", await bench.shell(_NUMBERED_LINES)):
            passages[path, int(number) - (int(number) - 1) % _PASSAGE_LINES].append(line)
        wanted = _words(self.query)
        hits = {place: wanted & _words("\n".join(lines)) for place, lines in passages.items()}
        counts = Counter(word for words in hits.values() for word in words)
        # A passage scores the share of the query that it holds, with rare words weighing more.
        weight = {word: math.log(1 + len(passages) / (counts[word] or 1)) for word in wanted}
        scores = {
            place: round(sum(weight[word] for word in words) / sum(weight.values()), 3)
            for place, words in hits.items()
            if words
        }
        results = [
            {
                "path": path,
                "startLine": first,
                "endLine": first + len(passages[path, first]) - 1,
                "score": score,
                "snippet": clip("\n".join(passages[path, first]).strip(), 1400),
            }
            for (path, first), score in sorted(scores.items(), key=lambda item: (-item[1], item[0]))
            if score >= self.min_score
        ]
        return json.dumps({"results": results[: min(self.max_results, 30)]}, ensure_ascii=False)


class MemoryGet(ToolUse):
    """Read lines of MEMORY.md or of a file under memory/."""

    name = "memory_get"
    path: str
    first: int = Field(1, ge=0, alias="from", description="First line, from 1")
    lines: int = Field(MAX_LINES, ge=1)

    async def run(self, bench: Workbench) -> str:
        real = await bench.locate(self.path)
        if not re.fullmatch(r"MEMORY\.md|memory/.+\.md", short(real)):
            raise ToolException(f"{self.path} is not MEMORY.md or a Markdown file under memory/; use read")
        return excerpt(await bench.load(real), self.first, self.lines, "from")


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in _WORD.findall(text.casefold())}
