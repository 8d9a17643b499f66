import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from openclaw_skill.graphs.skillopt.gate import decide, run_gate


def gate(before, after, **options):
    waves = []

    async def score_wave(tasks):
        waves.append(tasks)
        return [after[task] for task in tasks]

    return asyncio.run(run_gate(before, score_wave, **options)), waves


scores = st.sampled_from([0.0, 1.0, 1.0, 1.0, None, 0.1, 0.2, 0.3]) | st.floats(0, 1)


@settings(max_examples=500)
@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=60), st.integers(0, 40), st.booleans())
def test_the_early_gate_decides_exactly_as_the_full_one(pairs, solved, ties):
    pairs = pairs + [(1.0, 1.0)] * solved
    before, after = (dict(enumerate(side)) for side in zip(*pairs, strict=True))
    early, waves = gate(before, after, ties=ties)
    full = decide(before, after, ties=ties)
    assert early.passed == full.passed
    assert gate(before, after, ties=ties, early=False)[0].passed == full.passed
    if early.passed:
        assert early.compared == full.compared and sum(map(len, waves)) == len(pairs)


def test_a_candidate_that_fixes_nothing_is_scored_on_the_failures_alone():
    before = {n: float(n % 4 > 0) for n in range(40)}
    decision, waves = gate(before, before)
    assert not decision.passed
    assert waves == [list(range(0, 40, 4))]


def test_ties_lose_even_when_rounding_favours_them():
    assert not decide({1: 0.3, 2: 0.0}, {1: 0.1, 2: 0.2}).passed
    assert decide({1: 0.1, 2: 0.2}, {1: 0.3, 2: 0.0}, ties=True).passed


def test_an_error_is_not_a_zero_on_either_side():
    assert not decide({1: None, 2: 1.0, 3: 0.0}, {1: 1.0, 2: 1.0, 3: 0.0}).passed
    assert decide({1: 1.0, 2: 1.0, 3: 0.0}, {1: None, 2: 1.0, 3: 1.0}).passed


def test_a_win_on_the_few_tasks_that_survived_an_outage_does_not_count():
    decision = decide({1: 0.0, 2: 1.0, 3: 1.0}, {1: 1.0, 2: None, 3: None})
    assert decision.unscored and not decision.passed


def test_a_perfect_incumbent_costs_no_rollout():
    decision, waves = gate({1: 1.0}, {1: 1.0})
    assert (decision.passed, decision.unscored, waves) == (False, False, [])
