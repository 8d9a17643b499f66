import json


async def search(agent, query, **options):
    results = json.loads(await agent.use("memory_search", query=query, **options))["results"]
    return [(each["path"], each["startLine"], each["endLine"]) for each in results]


async def test_search_ranks_passages_and_get_reads_them(agent, sandbox):
    assert await search(agent, "anything") == []
    await sandbox.write("MEMORY.md", b"the filler\n" * 12 + b"The launch deadline is 1 June.\n")
    await sandbox.write("memory/2026/a:b.md", "The launch moved.\n发布日期是六月\n".encode())
    await sandbox.write("notes.md", b"launch deadline")
    best, other = ("MEMORY.md", 13, 13), ("memory/2026/a:b.md", 1, 2)
    assert await search(agent, "the Launch deadlines", maxResults=2) == [best, other]
    assert await search(agent, "the launch deadline", minScore=0.9) == [best]
    assert await search(agent, "发布") == [other]
    assert (
        await agent.use("memory_get", path="MEMORY.md", **{"from": 13}) == "The launch deadline is 1 June.\n"
    )
    assert "use read" in await agent.refused("memory_get", path="notes.md")
