import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from langchain_core.tools import tool

from openclaw_skill.errors import Unscorable
from openclaw_skill.sandboxes import LocalProvider
from openclaw_skill.tools import NETWORK_TOOLS, sandbox_tools

PAGES = {
    "/page": (
        "text/html; charset=latin-1",
        b'<script>x()</script><h1>Caf\xe9</h1><p><a href="/m">Menu</a></p>',
    ),
    "/%D0%A0%D0%B8%D0%BC%20a?q=%C3%A9": ("text/html", '<meta charset="windows-1251">Рим'.encode("cp1251")),
    "/odd": ("text/plain; charset=utf8mb4", "é".encode()),
    "/data": ("application/json", b'{"a": "<b>"}'),
    "/deep": ("text/html", b"<div>" * 3000 + b"bottom"),
    "/image": ("image/png", b"\x89PNG\0"),
}


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in PAGES:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", PAGES[self.path][0])
        self.end_headers()
        return self.wfile.write(PAGES[self.path][1])


@pytest.fixture
def site():
    with HTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_web_fetch(site, caller):
    async with LocalProvider(network=True).open() as sandbox:
        agent = caller(sandbox_tools(sandbox, NETWORK_TOOLS, network=True))
        assert await agent.use("web_fetch", url=f"{site}/page") == "# Café\n\n[Menu](/m)"
        assert await agent.use("web_fetch", url=f"{site}/page", extractMode="text") == "Café\nMenu"
        assert (
            await agent.use("web_fetch", url=f"{site}/data", maxChars=10) == '{"a": "<b>\n[2 more characters]'
        )
        for path in ("Рим a?q=é#top", "Рим%20a?q=%C3%A9"):
            assert await agent.use("web_fetch", url=f"{site}/{path}") == "Рим"
        assert await agent.use("web_fetch", url=f"{site}/odd") == "é"
        assert await agent.use("web_fetch", url=f"{site}/deep") == "bottom"
        assert "image/png" in await agent.refused("web_fetch", url=f"{site}/image")
        assert "404" in await agent.refused("web_fetch", url=f"{site}/missing")
        assert "url" in await agent.refused("web_fetch", url="file:///workspace/a")


async def test_web_fetch_has_only_the_sandboxs_network(site, sandbox, caller):
    agent = caller(sandbox_tools(sandbox, NETWORK_TOOLS, network=True))
    assert "Connection refused" in await agent.refused("web_fetch", url=f"{site}/page")


async def test_web_search_uses_any_langchain_tool_and_its_outage_is_no_score(sandbox, caller):
    @tool
    def library(terms: str) -> list:
        """Search."""
        if terms == "outage":
            raise ConnectionError("503 for ?key=secret")
        return [f"{terms} {number}" for number in range(9)]

    agent = caller(sandbox_tools(sandbox, NETWORK_TOOLS, network=True, search=library))
    assert await agent.use("web_search", query="é", count=2) == '["é 0", "é 1"]'
    with pytest.raises(Unscorable, match=r"^the search tool library failed \(ConnectionError\)$"):
        await agent.message("web_search", query="outage")


async def test_an_outage_that_the_search_tool_returns_is_no_score_either(sandbox, caller):
    @tool
    def library(query: str) -> dict:
        """Search."""
        return {"error": ValueError("Error 429")}

    agent = caller(sandbox_tools(sandbox, NETWORK_TOOLS, network=True, search=library))
    with pytest.raises(Unscorable, match=r"library failed \(ValueError\)"):
        await agent.message("web_search", query="anything")
