"""The `paper` preset against a direct transcription of section 3.1."""

import random
from fractions import Fraction

import pytest

from openclaw_skill.errors import InputError
from openclaw_skill.rollouts import RunStore
from tests.support.models import text_of
from tests.support.search import judge, players, stepped


@pytest.mark.parametrize("seed", range(15))
async def test_q_tran_winner_and_rollouts_equal_the_equations(grow, seed):
    draw = random.Random(seed)
    models, depths, panel = (
        "abcde"[: draw.randint(2, 5)],
        range(draw.randint(1, 4)),
        range(draw.randint(1, 3)),
    )
    # r[m, n, k]: model k with the skill of model n, or with none. Few values, so that ties are common.
    r = {(m, n, k): Fraction(draw.randint(0, 2), 2) for m in depths for n in [None, *models] for k in models}
    marks = {(m, n, j): [draw.choice([1, 5])] * 2 + [3, 4] for m in depths for n in models for j in panel}
    agents = players(lambda move: r[move.depth, move.skill, move.agent], models)
    judges = [judge(f"j{j}", lambda n, _, m, j=j: marks[m, n, j]) for j in panel]

    result = await grow([stepped(steps=len(depths))], agents, judges=judges, preset="paper")

    [tree], path = result.trees, []
    for m, layer in zip(depths, tree.layers, strict=True):
        q = {n: sum((Fraction(sum(marks[m, n, j]), 4) - 1) / 4 for j in panel) / len(panel) for n in models}
        tran = {n: sum(r[m, n, k] for k in models if k != n) / (len(models) - 1) for n in models}
        nodes = {node.author: node for node in layer.nodes}
        assert list(nodes) == list(models)
        for n, node in nodes.items():
            assert (node.quality, node.transfer, node.score) == pytest.approx((q[n], tran[n], q[n] + tran[n]))
        best = max(models, key=lambda n: (q[n] + tran[n], tran[n], r[m, None, n], nodes[n].skill))
        assert (tree.path[m].node, tree.path[m].rollout) == (nodes[best].id, nodes[best].rollout)
        starts = {move.history for agent in agents for move in agent.moves if move.depth == m}
        assert starts == {tuple(path)}
        path.append(best)

    n = len(models)
    assert sum(len(agent.moves) for agent in agents) == len(depths) * (n + n * (n - 1))
    path_check = len(depths) > 1  # it calls no model
    assert result.usage["rollouts"] == len(depths) * n * n + path_check
    assert [len(each.calls) for each in judges] == [len(depths) * n] * len(panel)


async def test_a_skill_has_the_six_parts_and_judges_do_not_see_its_author(grow):
    panel = judge()
    agents = players(lambda move: 1)
    result = await grow([stepped(steps=1)], agents, judges=[panel], preset="paper")
    [skill] = result.skills
    headings = [line for line in skill.body.splitlines() if line.startswith("## ")]
    assert headings == [
        f"## {t}" for t in ("Context", "Inputs", "Actions", "Outputs", "Verification", "Recovery")
    ]
    # The requests differ only in the skill's own text.
    assert len({text_of(call).replace("<b>", "<a>").replace("<c>", "<a>") for call in panel.calls}) == 1
    with RunStore(result.out) as store:
        assert all(store.skill(node.skill) for node in result.trees[0].layers[0].nodes)


async def test_without_assessment_nothing_is_judged_or_transferred(grow):
    panel, agents = judge(), players(lambda move: move.agent == "b")
    result = await grow([stepped()], agents, judges=[panel], preset="paper", settings={"assess": "false"})
    [tree] = result.trees
    assert [tree.node(link.node).author for link in tree.path] == ["b", "b"]
    assert not panel.calls and not any(move.skill for agent in agents for move in agent.moves)


async def test_one_model_is_refused(grow):
    with pytest.raises(InputError, match="at least two models"):
        await grow([stepped()], players(lambda move: 1, "a"), preset="paper")
