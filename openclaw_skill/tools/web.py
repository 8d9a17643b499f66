"""`web_fetch` and `web_search`."""

import asyncio
import base64
import json
import re
from pathlib import Path
from shlex import join
from typing import Literal

from langchain_core.tools import ToolException
from pydantic import Field

from openclaw_skill.errors import Unscorable
from openclaw_skill.tools.base import MAX_CHARACTERS, ToolUse, Workbench, clip

_FETCHER = Path(__file__).with_name("fetcher.py").read_text()


class WebFetch(ToolUse):
    """Fetch a web page as Markdown or plain text."""

    name = "web_fetch"
    url: str = Field(pattern=r"^https?://")
    extract_mode: Literal["markdown", "text"] = "markdown"
    max_chars: int = Field(20_000, ge=1)

    async def run(self, bench: Workbench) -> str:
        kind, charset, body = json.loads(await bench.shell(join(["python3", "-I", "-c", _FETCHER, self.url])))
        text = await asyncio.to_thread(self._text, base64.b64decode(body), kind, charset)
        limit = min(self.max_chars, MAX_CHARACTERS)
        if len(text) > limit:
            return f"{text[:limit]}\n[{len(text) - limit} more characters]"
        return text or "(empty page)"

    def _text(self, body: bytes, kind: str, charset: str | None) -> str:
        from bs4 import BeautifulSoup  # slow to import, and most runs have no network
        from bs4.dammit import EncodingDetector
        from markdownify import MarkdownConverter

        charset = charset or EncodingDetector.find_declared_encoding(body, is_html="html" in kind)
        try:
            text = body.decode(charset or "utf-8", "replace")
        except LookupError:
            text = body.decode(errors="replace")
        if "\0" in text:
            raise ToolException(f"{self.url} is not text but {kind}; download it with exec")
        if "html" not in kind:
            return text
        page = BeautifulSoup(text, "html.parser")
        for tag in page(["script", "style", "noscript", "template", "svg"]):
            tag.decompose()
        if self.extract_mode == "text":
            return page.get_text("\n", strip=True)
        try:
            markdown = MarkdownConverter(heading_style="ATX").convert_soup(page)
        except RecursionError:  # thousands of tags that were never closed
            return page.get_text("\n", strip=True)
        return re.sub(r"\n{3,}", "\n\n", markdown).strip()


class WebSearch(ToolUse):
    """Search the web."""

    name = "web_search"
    query: str = Field(min_length=1)
    count: int = Field(5, ge=1, description="Number of results")

    async def run(self, bench: Workbench) -> str:
        assert bench.search is not None
        argument = "query" if "query" in bench.search.args else next(iter(bench.search.args))
        try:
            # On the host, so that the search service's key never enters the sandbox.
            found = await bench.search.ainvoke({argument: self.query})
            if isinstance(found, dict) and isinstance(found.get("error"), Exception):
                raise found["error"]  # Tavily's tool returns a 429 or a bad key in place of raising it
        except ToolException:
            raise
        except Exception as error:
            raise Unscorable(
                f"the search tool {bench.search.name} failed ({type(error).__name__})"
            ) from error
        if isinstance(found, dict) and isinstance(found.get("results"), list):
            found = found["results"]
        if isinstance(found, list):
            found = found[: self.count]
        return clip(found if isinstance(found, str) else json.dumps(found, ensure_ascii=False, default=str))
