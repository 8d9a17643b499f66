import difflib
import random
from contextlib import suppress

import pytest
from langchain_core.tools import ToolException

from openclaw_skill.tools.patch_format import parse, update


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def patched(text, *lines):
    return update(text, *parse(patch("*** Update File: f", *lines)))


async def test_add_update_move_and_delete(agent, sandbox):
    await sandbox.exec("echo old > run.sh; chmod 750 run.sh; echo kept > target; ln -s target link")
    steps = ["*** Add File: d/new", "+1", "*** Update File: d/new", "@@", " 1", "+2", "*** Delete File: link"]
    steps += ["*** Update File: run.sh", "*** Move to: bin/run", "-old", "+new"]
    assert await agent.use("apply_patch", input=patch(*steps)) == "A d/new\nM d/new\nD link\nM bin/run"
    assert (await sandbox.snapshot()).files() == {
        "d/new": b"1\n2\n",
        "bin/run": b"new\n",
        "target": b"kept\n",
    }
    assert (await sandbox.exec("ls; stat -c %a bin/run")).stdout == "bin\nd\ntarget\n750\n"


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        (["*** Update File: f", "-missing"], "not in the file"),
        (["*** Delete File: missing"], "No such file"),
        (["*** Add File: f", "+x"], "already exists"),
        (["*** Update File: f", "*** Move to: first"], "already exists"),
        (["*** Add File: f/inside", "+x"], "Not a directory"),
        (["*** Add File: first/inside", "+x"], "both a file and a folder"),
        (["*** Add File: g", "no plus"], "starts with +"),
        (["*** Update File: f"], "empty"),
    ],
)
async def test_a_patch_that_does_not_fit_changes_nothing(agent, sandbox, lines, problem):
    await sandbox.write("f", b"text\n")
    assert problem in await agent.refused("apply_patch", input=patch("*** Add File: first", "+x", *lines))
    assert (await sandbox.snapshot()).files() == {"f": b"text\n"}


def test_anchors_the_end_marker_and_loose_white_space():
    text = "def a():\n    pass\ndef b():\n    pass\n"
    second = "def a():\n    pass\ndef b():\n    return\n"
    assert patched(text, "@@ def b():", "-    pass", "+    return") == second
    assert patched(text, "@@ def b():", " def b():", "-    pass", "+    return") == second
    assert patched(text, "-    pass", "+    return", "*** End of File") == second
    assert patched(text, "   def b():  ", "-pass", "+    return") == second
    assert patched(text, "@@ def a():", "+    1") == text.replace("a():\n", "a():\n    1\n")
    assert patched(text, "@@", "+end") == text + "end\n"


def test_any_diff_of_two_files_turns_one_into_the_other():
    chance = random.Random(0)
    odd = ["*** End Patch", "*** Add File: x", "@@", "+", "-", " é", "\tx", "a\x0cb\u2028"]
    for _ in range(500):
        before = [f"{chance.choice(odd)}{n}" for n in range(chance.randint(1, 30))]
        after = [
            line for old in before for line in chance.choice([[old]] * 5 + [[], [old, chance.choice(odd)]])
        ]
        if after in ([], before):
            continue
        newline, mark = chance.choice(["\n", "\r\n"]), chance.choice(["", "\ufeff"])
        end = chance.choice(["", newline]) if len(before) > 1 else newline
        hunks = list(difflib.unified_diff(before, after, n=chance.randint(1, 3), lineterm=""))[2:]
        assert patched(mark + newline.join(before) + end, *hunks) == mark + newline.join(after) + end


def test_any_text_is_a_patch_or_a_clear_error():
    chance = random.Random(1)
    pieces = ["*** Update File: f", "*** Add File: g", "*** Delete File: f", "*** Move to: h", "*** Move to:"]
    pieces += ["*** End of File", "*** End Patch", "@@", "@@ a", " a", "-a", "-b", "+c", "", " ", "?", "\r"]
    applied = 0
    for _ in range(5000):
        with suppress(ToolException):
            for change in parse(patch(pieces[0], *chance.choices(pieces, k=chance.randint(0, 6)))):
                text = chance.choice(["", "a\nb\n", "a\n\nb\na\n"])
                lines = [line[0] for hunk in change.hunks for line in hunk.lines]
                assert update(text, change).count("\n") == text.count("\n") + lines.count("+") - lines.count(
                    "-"
                )
                applied += 1
    assert applied > 200
