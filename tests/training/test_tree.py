from hypothesis import given
from hypothesis import strategies as st

from openclaw_skill.training.rows import Action, TokenRow, join_turns
from openclaw_skill.training.tree import pack

rows = st.lists(
    st.lists(st.integers(1, 3), min_size=2, max_size=9).map(
        lambda t: TokenRow(t, [Action(len(t) // 2, len(t))])
    ),
    max_size=12,
)


def context(tree, place):
    chain = next(chain for chain in tree.chains if chain.start <= place < chain.end)
    path = [*chain.before, *range(chain.start, place + 1)]
    assert [tree.positions[token] for token in path] == list(range(len(path)))
    return [tree.tokens[token] for token in path]


@given(rows, st.integers(0, 30), st.integers(1, 4), st.integers(0, 30))
def test_each_trained_token_is_predicted_once_from_its_own_context(rows, budget, processes, enough):
    shares = pack(rows, budget, processes, enough)
    trees = [tree for share in shares for tree in share if not tree.idle]
    predictions = [
        [*context(tree, place), target]
        for tree in trees
        for place, target in zip(tree.predicted_at, tree.targets, strict=True)
    ]
    wanted = [row.tokens[: end + 1] for row in rows for end in range(row.actions[0].start, len(row.tokens))]
    assert sorted(predictions) == sorted(wanted)
    assert len(shares) == processes
    assert len({len(share) for share in shares}) == 1
    assert all(len(tree.tokens) <= budget or len(tree.rows) == 1 for tree in trees)


@given(rows.filter(bool))
def test_no_prefix_is_computed_twice(rows):
    ((tree,),) = pack(rows, 1000)
    prefixes = {tuple(row.tokens[:end]) for row in rows for end in range(1, len(row.tokens))}
    assert len(tree.tokens) == len(prefixes)


def test_turns_are_joined_only_when_the_prompt_extends_the_last():
    first, second = join_turns([([1], [2], ()), ([1, 2, 3], [4], ()), ([1, 9, 3, 4], [5, 6], ())])
    assert first == TokenRow([1, 2, 3, 4], [Action(1, 2), Action(3, 4)])
    assert second == TokenRow([1, 9, 3, 4, 5, 6], [Action(4, 6)])
