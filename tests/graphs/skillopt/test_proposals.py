"""Settings, styles, merging and views: the pure parts."""

from collections import Counter

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from openclaw_skill.errors import InputError
from openclaw_skill.graphs.skillopt import OptimizeSettings
from openclaw_skill.graphs.skillopt.cases import Case, deal, memorised
from openclaw_skill.graphs.skillopt.combining import ByEvidence
from openclaw_skill.graphs.skillopt.proposers import BUILT_IN
from openclaw_skill.graphs.skillopt.proposers.answers import answer_form, worked_examples
from openclaw_skill.graphs.skillopt.reflection import share_out
from openclaw_skill.graphs.skillopt.state import edits_of, patch_of
from openclaw_skill.graphs.skillopt.views import show_cases
from openclaw_skill.skills.edits import Edit
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks import Task
from openclaw_skill.tasks.transcript import count_tokens
from tests.support.models import tool_call

STYLES = OptimizeSettings().styles


def shares(slots, wins, tries):
    return [style.name for style in share_out(slots, BUILT_IN, wins, tries)]


@pytest.mark.parametrize(
    ("schedule", "budgets"),
    [
        ("cosine", [4, 4, 3, 3, 3, 2, 2, 2]),
        ("linear", [4, 4, 3, 3, 3, 2, 2, 2]),
        ("constant", [4] * 8),
        ("autonomous", [None] * 8),
    ],
)
def test_schedules(schedule, budgets):
    settings = OptimizeSettings.of("paper", {"schedule": schedule})
    assert [settings.edits_allowed(step, 8) for step in range(1, 9)] == budgets


def test_cosine_falls_later_than_linear():
    cosine, linear = (
        OptimizeSettings(edit_budget=20, min_edit_budget=4, schedule=name) for name in ("cosine", "linear")
    )
    assert (cosine.edits_allowed(1, 4), linear.edits_allowed(1, 4)) == (18, 16)


def test_settings_read_as_typed_and_override_a_preset():
    settings = OptimizeSettings.of("paper", {"epochs": "2", "styles": "rule,form", "edit_budget": "none"})
    assert (settings.epochs, settings.styles, settings.edit_budget) == (2, ("rule", "form"), None)
    assert OptimizeSettings.of("paper", OptimizeSettings(epochs=2)).minibatch_size == 8
    with pytest.raises(InputError, match="batch_size"):
        OptimizeSettings.of("default", {"batch_size": "eight"})


def test_an_epoch_deals_each_task_once_and_the_next_deals_them_differently():
    first, second = ([deal(range(10), 3, step, 0) for step in steps] for steps in ((1, 2, 3), (4, 5, 6)))
    assert sorted(task for hand in first for task in hand) == list(range(10))
    assert first != second


def test_effort_shifts_to_the_styles_that_win():
    start = Counter(shares(16, {}, {}))
    later = Counter(shares(6, {"rule": 2, "examples": 1}, start))
    assert start.keys() == set(STYLES) and start["failures"] == 2
    assert later["rule"] >= 2 and later["examples"] == 1 and later["failures"] <= 1


def test_any_optimizer_keeps_its_free_form_reflections_only_if_one_wins():
    assert shares(24, {}, {"failures": 4}).count("failures") == 1
    assert shares(24, {"failures": 0.5}, {"failures": 4}).count("failures") > 2


def test_the_form_of_the_answers_is_read_from_the_train_split():
    labels = [Task(f"Ticket {n}", ["refund", "delay"][n % 2]) for n in range(8)]
    spans = [Task(f"Ann met person{n} Lee. Whom did she meet?", f"person{n} Lee") for n in range(8)]
    sums = [Task(f"What is {n} squared?", str(n * n)) for n in range(2, 10)]
    essays = [Task(f"Explain {n}", f"word{n} " * 20) for n in range(8)]
    assert "delay, refund" in answer_form(labels)[0].text
    assert "no more than 2), copied" in answer_form(spans)[0].text
    assert "copied" not in answer_form(sums)[0].text
    assert answer_form(essays) == answer_form([Task("Tidy up")]) == []


def test_examples_cover_each_answer_before_repeating_one_and_are_never_added_twice():
    tasks = [Task(f"Ticket {n}", "delay" if n == 99 else "refund") for n in range(100)]
    [first] = worked_examples(tasks, [], "", Scrubber())
    assert "Request: Ticket 99\nReply: delay" in first.text and count_tokens(first.text) < 550
    assert "Ticket 99" not in worked_examples(tasks, [], first.text, Scrubber())[0].text


def test_a_tool_task_is_shown_by_its_working_commands_and_never_by_its_answer():
    task, bad = Task("Count a.txt", "3", files={"a.txt": ""}), tool_call("exec", command="cuont")
    error = ToolMessage("not found", tool_call_id=bad.tool_calls[0]["id"], status="error")
    solved = Case([HumanMessage(task.prompt), bad, error, tool_call("exec", command="wc -l a.txt")], 1.0)
    assert worked_examples([task], [solved], "", Scrubber())[0].text.endswith(
        "Count a.txt\n```bash\nwc -l a.txt\n```"
    )
    assert worked_examples([task], [], "", Scrubber()) == []


def test_only_an_answer_that_belongs_to_one_task_counts_as_memorised():
    tasks = [Task("a", "Paris", id="a"), Task("b", "yes"), Task("c", "yes"), Task("d", "Par")]
    assert memorised([Edit("append", 'Say "Paris", or yes.')], tasks) == {"a"}


def patch(*texts, **screen):
    return patch_of("failures", *(Edit("append", text) for text in texts)) | screen


async def test_the_screen_ranks_by_gain_and_drops_repeats():
    patches = [
        patch("unscreened"),
        patch("weaker", gain=0.5, fixed=["a"]),
        patch("best", gain=1, fixed=["a", "b"]),
        patch("best", gain=0.5, fixed=["c"]),
        patch("other", gain=0.5, fixed=["d"]),
    ]
    merged = await ByEvidence().merge(None, {"patches": patches, "round": {"drafted": []}})
    assert [edit.text for edit in edits_of(*merged)] == ["best", "other", "unscreened"]


async def test_a_patch_for_the_whole_batch_is_kept_though_its_small_screen_overlaps():
    patches = [patch("best", gain=2, fixed=["a", "b"]), patch("form", gain=1, fixed=["a"], reads="batch")]
    assert await ByEvidence().merge(None, {"patches": patches, "round": {"drafted": []}}) == patches


async def test_clipping_keeps_patches_whole():
    def clip(patches, budget):
        return ByEvidence().rank(None, {"patches": patches}, budget)

    assert await clip([patch("a", "b"), patch("c", "d"), patch("e")], 3) == [patch("a", "b"), patch("e")]
    assert await clip([patch("a", "b")], 1) == [patch("a")]


def test_reflection_input_is_capped_and_keeps_each_call_with_its_result():
    messages = [HumanMessage("Start")]
    for n in range(300):
        messages += [
            tool_call("exec", command=f"call-{n}"),
            ToolMessage(f"out-{n} " + "x" * 9000, tool_call_id="c"),
        ]
    text = show_cases([Case([*messages, AIMessage("Done")], 0, "y" * 50_000)] * 3, 3000)
    assert count_tokens(text) <= 3000
    shown = [n for n in range(300) if f'call-{n}"' in text]
    assert shown and shown == [n for n in range(300) if f"out-{n} " in text]
