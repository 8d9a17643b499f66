import pytest

from openclaw_skill.sandboxes import SKILLS_DIR


async def test_write_then_read(agent):
    assert await agent.use("write", path="/workspace/a/é.txt", content="1\n2\n3\n") == "Wrote a/é.txt"
    assert await agent.use("read", path="a/é.txt") == "1\n2\n3\n"
    assert (
        await agent.use("read", path="a/é.txt", offset="2", limit=1)
        == "2\n[Lines 2-2 of 3. Use offset=3 for more.]"
    )
    assert "the last is 3" in await agent.refused("read", path="a/é.txt", offset=4)
    assert await agent.refused("read", path="b") == "Error: b: No such file or directory"
    assert await agent.refused("read", path="a") == "Error: a: Is a directory"


async def test_read_is_bounded_and_always_text(agent, sandbox):
    files = {"lines": b"x\n" * 3000, "wide": (b"x" * 999 + b"\n") * 99, "one": b"x" * 99_999, "empty": b""}
    for path, data in {**files, "latin": b"\xef\xbb\xbfcaf\xe9", "binary": b"\0"}.items():
        await sandbox.write(path, data)
    assert (await agent.use("read", path="lines")).endswith("Use offset=2001 for more.]")
    assert (await agent.use("read", path="wide")).endswith("x\n[Lines 1-50 of 99. Use offset=51 for more.]")
    assert (await agent.use("read", path="one"))[50_000:] == " [line cut; use exec for the rest]"
    assert await agent.use("read", path="empty") == "(empty file)"
    assert await agent.use("read", path="latin") == "caf?"
    assert "not a text file" in await agent.refused("read", path="binary")


async def test_edit_keeps_line_endings_odd_bytes_and_mode(agent, sandbox):
    await sandbox.write("f", b"\xef\xbb\xbfa\r\nb\r\ncaf\xe9\r\n", executable=True)
    await agent.use(
        "edit", path="f", edits=[{"oldText": "caf", "newText": "a"}, {"oldText": "a\nb", "newText": "1\n2"}]
    )
    assert await sandbox.read("f") == b"\xef\xbb\xbf1\r\n2\r\na\xe9\r\n"
    assert (await sandbox.exec("test -x f")).exit_code == 0


@pytest.mark.parametrize(
    ("old", "problem"),
    [("z", "not in the file"), ("aa", "more than once"), ("bc", "overlap"), ("", "oldText")],
)
async def test_a_bad_edit_changes_nothing(agent, sandbox, old, problem):
    await sandbox.write("f", b"aaa bcd")
    edits = [{"oldText": "cd", "newText": "!"}, {"oldText": old, "newText": "!"}]
    assert problem in await agent.refused("edit", path="f", edits=edits)
    assert await sandbox.read("f") == b"aaa bcd"


async def test_ls(agent, sandbox):
    assert await agent.use("ls") == "(empty folder)"
    await sandbox.exec("mkdir b; touch c .a")
    assert await agent.use("ls", limit=2) == ".a\nb/\n[1 more. Use after='b/' for them.]"
    assert await agent.use("ls", after="b/") == "c"
    assert await agent.refused("ls", path="c") == "Error: c: No such folder"


@pytest.mark.parametrize(
    "path",
    ["../tmp/out/f.md", "/tmp/out/f.md", "link", "memory/f.md", "new/../../tmp/out/f.md", "/workspace2/f"],
)
async def test_file_tools_stay_in_the_workspace(agent, sandbox, path):
    await sandbox.exec(
        "mkdir /tmp/out; echo secret > /tmp/out/f.md; ln -s /tmp/out/f.md link; ln -s /tmp/out memory"
    )
    patches = (f"Add File: {path}\n+x", f"Update File: {path}\n-secret", f"Delete File: {path}")
    refusals = [
        await agent.refused("read", path=path),
        await agent.refused("ls", path=path),
        await agent.refused("memory_get", path=path),
        await agent.refused("write", path=path, content="x"),
        await agent.refused("edit", path=path, oldText="secret", newText="x"),
        *[
            await agent.refused("apply_patch", input=f"*** Begin Patch\n*** {each}\n*** End Patch")
            for each in patches
        ],
    ]
    assert all("outside the workspace" in refusal for refusal in refusals)
    assert await agent.use("memory_search", query="secret") == '{"results": []}'
    assert await sandbox.read("/tmp/out/f.md") == b"secret\n"


async def test_skills_can_be_read_but_not_written(agent, sandbox):
    await sandbox.write(f"{SKILLS_DIR}/a/SKILL.md", b"skill")
    assert await agent.use("read", path=f"{SKILLS_DIR}/a/SKILL.md") == "skill"
    assert "outside" in await agent.refused("write", path=f"{SKILLS_DIR}/a/SKILL.md", content="x")


async def test_a_tilde_is_the_home_folder_and_not_a_name(agent, sandbox):
    assert "outside the workspace" in await agent.refused("write", path="~/a b.txt", content="x")
    await agent.use("write", path="~draft.txt", content="x")
    assert (await sandbox.snapshot()).files() == {"~draft.txt": b"x"}
