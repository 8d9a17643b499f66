"""One reply in progress: choosing its tokens, keeping it to a grammar, and knowing when it ends."""

import re
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from openclaw_skill.errors import ModelError
from openclaw_skill.models.local.vocabulary import Vocabulary

Logits = NDArray[np.float32]

LONGEST_GUESS = 24
SURE_MATCH = 12


@dataclass
class Decoding:
    """How a reply is written. A `grammar` holds from the start, or from the first `trigger` in the text."""

    max_tokens: int
    temperature: float = 0.0
    seed: int | None = None
    stop: list[str] = field(default_factory=list)
    until: re.Pattern[str] | None = None
    opening: str = ""
    grammar: LLMatcher | None = None
    trigger: str = ""
    logprobs: bool = False


class Generation:
    """`future` is resolved when the reply has ended, and cancelling it abandons the reply."""

    def __init__(
        self,
        prompt: list[int],
        rules: Decoding,
        vocabulary: Vocabulary,
        weights: str,
        on_text: Callable[[str], object] | None = None,
    ) -> None:
        self.rules, self.vocabulary, self.weights, self.on_text = rules, vocabulary, weights, on_text
        self.tokens = list(prompt)
        self.prompt_length = len(prompt)
        self.cached_tokens = 0
        self.text = ""
        self.logprobs: list[float] = []
        self.finish_reason = ""
        self.refused: list[int] = []  # what another engine has offered in vain as the next token
        self.future: Future[None] = Future()
        self._trigger = rules.trigger
        self._matcher = None if rules.trigger else rules.grammar
        self._forced = vocabulary.encode(rules.opening)
        prompt_hash = zlib.crc32(np.array(prompt).tobytes())
        self._random = np.random.default_rng(
            None if rules.seed is None else [rules.seed % 2**64, prompt_hash]
        )
        self._skip_forced()
        self._report()

    @property
    def reply(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    def guess(self, cheap: int) -> list[int]:
        """What followed the last tokens when they occurred before. Replies often copy from their prompt.

        Guesses are checked against the logits, so they change the speed of a reply and never its text.
        """
        tokens = np.array(self.tokens)
        ends = np.flatnonzero(tokens[:-1] == tokens[-1])
        matched = end = 0
        while ends.size and matched < LONGEST_GUESS:
            matched, end = matched + 1, int(ends[-1])
            ends = ends[ends >= matched]
            ends = ends[tokens[ends - matched] == tokens[-1 - matched]]
        if not matched or not self.reply:
            return []
        count = matched // 2 if matched >= SURE_MATCH else 0
        count = min(max(count, min(cheap, matched + 1)), self.rules.max_tokens - len(self.reply) - 1)
        return [int(token) for token in np.resize(tokens[end + 1 :], count)]

    def advance(self, logits: Logits, guesses: list[int]) -> int:
        """Choose a token from each row for as long as the guesses hold. Returns how many to keep."""
        start = len(self.tokens)
        kept = 0
        try:
            self._choose(logits[0])
            while (
                kept < len(guesses) and not self.finish_reason and self.tokens[start + kept] == guesses[kept]
            ):
                kept += 1
                if len(self.tokens) == start + kept:
                    self._choose(logits[kept])
        except ModelError as error:
            self.fail(error)
        self._report()
        return kept

    def take(self, tokens: Sequence[int], logprobs: Sequence[float]) -> bool:
        """Tokens that another engine sampled. Returns whether it should go on from the last of them."""
        expected = len(self.tokens) + len(tokens)
        try:
            for place, token in enumerate(tokens):
                if (self._forced or self._matcher) and not self._mask()[token]:
                    self.refused.append(token)
                    break
                self.refused, self._forced = [], self._forced[1:]
                self.logprobs += logprobs[place : place + 1]
                self._append(token)
                sampled = len(self.tokens)
                self._skip_forced()
                if self.finish_reason or len(self.tokens) > sampled:
                    expected = -1
                    break
        except ModelError as error:
            self.fail(error)
        self._report()
        return len(self.tokens) == expected and not self.future.done()

    def allowed(self) -> list[int]:
        """The tokens that may come next."""
        return [int(token) for token in np.flatnonzero(self._mask())]

    def next_seed(self) -> int | None:
        """For another engine's next request."""
        return None if self.rules.seed is None else int(self._random.integers(2**63))

    def _mask(self) -> NDArray[np.uint8]:
        if self._matcher and not self._forced:
            return np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)
        return (np.arange(self.vocabulary.size) == self._forced[0]).view(np.uint8)

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)

    def _report(self) -> None:
        if self.finish_reason:
            with suppress(InvalidStateError):
                self.future.set_result(None)
        elif self.on_text:
            self.on_text(self.text)

    def _choose(self, logits: Logits) -> None:
        scores = logits = logits / (self.rules.temperature or 1.0)
        if np.isnan(logits.max()):
            raise ModelError("the embedded model computed NaN: its weights are broken")
        if self._matcher:
            allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)
            scores = np.where(allowed[: len(scores)], scores, -np.inf)
        if self._forced:
            token = self._forced.pop(0)
        elif self.rules.temperature:
            # Gumbel-max: unlike a cumulative sum, it rarely changes its pick when logits are rounded.
            # In float32 one draw in eight million is 0, which would make any token win.
            noise = self._random.standard_exponential(len(scores))
            token = int((scores - np.log(noise)).argmax())
        else:
            token = int(scores.argmax())
        if self.rules.logprobs:
            shifted = logits - logits.max()
            self.logprobs.append(float(shifted[token] - np.log(np.exp(shifted).sum())))
        self._append(token)
        self._skip_forced()

    def _skip_forced(self) -> None:
        """Append the tokens that leave no choice. They get a step each only if their logprobs are wanted."""
        while not self.finish_reason:
            if self._matcher and not self._forced:
                self._forced = self._matcher.compute_ff_tokens()
            if not self._forced or self.rules.logprobs:
                return
            self._append(self._forced.pop(0))

    def _append(self, token: int) -> None:
        self.tokens.append(token)
        if self._matcher and not self._matcher.consume_token(token):
            raise ModelError(f"the reply's grammar failed: {self._matcher.get_error().splitlines()[0]}")
        if token in self.vocabulary.end_tokens:
            self.finish_reason = "stop"
            return
        self.text = self.vocabulary.decode(self.reply)
        if self._trigger and self._trigger in self.text and self.rules.grammar:
            # The token that completes the trigger may already reach into the grammar.
            written = self.vocabulary.encode(self.text.partition(self._trigger)[2])
            self._matcher = self.rules.grammar if self.rules.grammar.consume_tokens(written) else None
            self._trigger = ""
        if stops := [self.text.index(stop) for stop in self.rules.stop if stop in self.text]:
            self.text, self.finish_reason = self.text[: min(stops)], "stop"
        elif self._complete():
            self.finish_reason = "stop"
        elif len(self.reply) >= self.rules.max_tokens:
            self.finish_reason = "length"

    def _complete(self) -> bool:
        if self._matcher:
            return self._matcher.is_stopped()
        return bool(self.rules.until and self.rules.until.search(self.text))
