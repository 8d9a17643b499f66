"""Each decision's sentence, and the chart of them, against the records."""

import pytest

from openclaw_skill import RunStore, learn, report
from openclaw_skill.review.report import charts, decisions
from openclaw_skill.review.report.choices import Contest
from openclaw_skill.skills.tree import Ending, Layer, Link, Node, Trajectory, Tree, Trial
from tests.support.small_jobs import optimized, searched

_HEIGHTS = """() => {
    const middle = part => { const box = part.getBoundingClientRect(); return box.y + box.height / 2 };
    const [low, high] = [0, -1].map(at => middle([...document.querySelectorAll(".curve .grid")].at(at)));
    const labels = [...document.querySelectorAll(".scale text")].map(label => parseInt(label.textContent));
    const [least, most] = [labels[0], labels.at(-1)];
    return [...document.querySelectorAll(".curve circle")]
        .map(point => least + (most - least) * (middle(point) - low) / (high - low));
}"""


def test_each_point_stands_at_its_own_score_and_opens_its_edit(read, out):
    optimized(out)
    with RunStore(out, write=True) as store:
        for number in range(30):  # of one cost and one score
            store.add_record("update", f"again-{number}", store.record("update", "update-2"))
    page = read(report(out))
    assert page.evaluate(_HEIGHTS) == pytest.approx([25, 75, *[0] * 32], abs=0.5)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = false)")
    for number, words in enumerate(["It scored 25.0%", "so it replaced the skill", "so the skill stayed"]):
        page.locator(".curve circle").nth(number).click()
        assert words in page.inner_text("details[open]:target summary")


def update(decision, before, after, stage="step", reason="It scored."):
    score = after if decision == "accepted" else 0.5
    return {**locals(), "step": 1}


def test_a_candidate_that_was_not_scored_in_full_is_marked_or_left_out():
    updates = [update("accepted", None, 0.5, "start"), update("empty", None, None), update("rejected", 0, 0)]
    marks = charts.selection_curve(dict(enumerate(updates)))["marks"]
    assert [(m.number, m.score, m.is_partial) for m in marks] == [(0, 0.5, False), (2, 0, True)]


@pytest.mark.parametrize(
    ("record", "label", "ending"),
    [
        (update("rejected", 0.5, 0.5), "rejected", "a tie is not enough."),
        (update("accepted", 0.5, 0.5, "prune"), "taken out", "the text is not needed."),
        (update("rejected", 0.5, 0.2, "prune"), "text stays", "the text stays."),
        (update("refused", 0.5, 0.9, reason="A person refused it."), "refused", "refused it."),
    ],
)
def test_an_edits_ruling(record, label, ending):
    ruling = decisions.on_update(record)
    assert ruling.label == label and ruling.why.endswith(ending)


def test_admission_says_which_skill_was_kept(read, out):
    result = searched(out, job=learn, count=4, search={"assess": True})
    page = read(report(out))
    rows = [" ".join(row.split()) for row in page.locator("#admission .row").all_inner_texts()]
    assert [skill.name for skill in result.skills] == ["shut"]
    assert rows[-2:] == [
        "left out open It is not needed: without it the score stayed at 100.0% on 8 selection tasks.",
        "kept shut It is needed: without it the score fell from 100.0% to 50.0% on 8 selection tasks.",
    ]
    assert "Without a skill, strong earned 1.00, weak earned 0.00." in page.inner_text(".layer")
    explained = set(page.locator(".words dt").all_inner_texts())
    assert {"Reward", "Score", "Rollout", "Rating", "Transfer", "Trial", "Selection tasks"} <= explained


def candidate(name, quality, *trials, **fields):
    """Each trial is a baseline and a reward, which is None if it did not run."""
    own = [
        Trial(agent="m", task="t", baseline=b, reward=r, rollout=None if r is None else "k")
        for b, r in trials
    ]
    is_whole = own and all(trial.rollout for trial in own)
    transfer = sum(trial.reward - trial.baseline for trial in own) / len(own) if is_whole else None
    return Node(
        id=f"0.{name}",
        origin="synthesized",
        skill=name,
        quality=quality,
        trials=own,
        transfer=transfer,
        **fields,
    )


NOTHING = Node(id="0.none", origin="none", transfer=0)


@pytest.mark.parametrize(
    ("nodes", "winner", "sentences"),
    [
        (
            [candidate("a", 0.94, (1, None), reward=1), NOTHING],
            1,
            [
                "could not help, since the models score 1.00 without it",
                "already solve this subtask without one",
            ],
        ),
        (
            [candidate("a", 0.94, (1, 0), (0, 0)), NOTHING],
            1,
            ["scored 0.00 with it and 0.50 without", "no candidate made the models do better"],
        ),
        (
            [
                candidate("a", 0.9, (0, 1)),
                candidate("b", 0.5, (0, None)),
                candidate("c", 1, (0, 0.5)),
                NOTHING,
            ],
            0,
            [
                "highest score, 1.90 (rating 0.90, transfer +1.00); no other could reach more than 1.50",
                "stopped, since it could score at most 1.50 against 1.90",
                "It scored 1.50, against the winner's 1.90",
                "a skill did better than none",
            ],
        ),
        (
            [candidate("a", 0.5, (0, 1), wins=1), candidate("b", 0.5, (0, 1), wins=0)],
            0,
            ["won the tie since the judges preferred it", "tied with the winner at 1.50"],
        ),
        (
            [candidate("a", 0.2, (0, 1)), candidate("b", 1, error="it gives away the answer"), NOTHING],
            0,
            ["the only candidate that helped", "Ruled out: it gives away the answer", "Not needed"],
        ),
        (
            [candidate("a", None, length=5), candidate("b", None, length=9)],
            0,
            ["won since it is shorter", "not tried on other models"],
        ),
    ],
)
def test_why_a_candidate_won_or_lost(nodes, winner, sentences):
    layer = Layer(id="0", depth=0, nodes=nodes)
    path = [Link(node=nodes[winner].id, skill=nodes[winner].skill, rollout="k")]
    contest = Contest(Tree(task="t", family="", prompt="", layers=[layer], path=path), layer)
    for node, sentence in zip(nodes, sentences, strict=True):
        assert sentence in contest.why_of(node)


def test_a_higher_score_loses_to_a_path_that_ends_better():
    layer = Layer(id="0", depth=0, nodes=[candidate("a", 1, (0, 1)), candidate("b", 0.1, (0, 1)), NOTHING])
    first, second = ([Link(node=f"0.{name}", skill=name, rollout=name)] for name in "ab")
    endings = [Ending(path=first, score=0), Ending(path=second, score=1)]
    tree = Tree(task="t", family="", prompt="", layers=[layer], path=second, endings=endings)
    assert "its path ended best" in Contest(tree, layer).why()
    assert "did not end best" in Contest(tree, layer).why_of(layer.nodes[0])


def test_a_subtask_that_no_model_solved_has_no_winner():
    layer = Layer(id="0", depth=0, attempts=[Trajectory(agent="m", rollout="k", reward=0)], nodes=[NOTHING])
    tree = Tree(task="t", family="", prompt="", layers=[layer], status="incomplete")
    assert "no model solved this subtask" in Contest(tree, layer).why()
