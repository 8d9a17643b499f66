from types import SimpleNamespace

import numpy as np

from openclaw_skill.models.local.generation import Decoding, Generation


def test_a_token_that_the_model_rules_out_is_never_sampled():
    logits = np.full((1, 2**18), -50, np.float32)
    logits[0, 7] = 0
    vocabulary = SimpleNamespace(encode=lambda _: [], decode=lambda _: "", end_tokens=set())
    generation = Generation([1], Decoding(max_tokens=200, temperature=1, seed=0), vocabulary, "")
    while not generation.finish_reason:
        generation.advance(logits, [])
    assert generation.reply == [7] * 200
