"""Text to tokens and back, for any number of threads."""

import re
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from openclaw_skill.errors import InputError

# A Unicode noncharacter. Text is tokenised separately on either side of it.
BREAK = "\ufdd0"


class Vocabulary:
    def __init__(self, tokenizer: Any, size: int, end_tokens: set[int]) -> None:
        self._backend = deepcopy(tokenizer.backend_tokenizer)
        self._backend.no_truncation()
        self._backend.no_padding()
        self.size = max(size, len(tokenizer))
        self.end_tokens = end_tokens
        special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")

    def encode(self, text: str) -> list[int]:
        pieces = text.encode(errors="replace").decode().split(BREAK)
        return [
            token for piece in pieces for token in self._backend.encode(piece, add_special_tokens=False).ids
        ]

    def decode(self, tokens: list[int]) -> str:
        return str(self._backend.decode(tokens, skip_special_tokens=False))

    def escape(self, value: Any) -> Any:
        """Keep text that spells a control token, in a tool's output say, from becoming one."""
        if isinstance(value, str):
            return self._special.sub(lambda match: match[0][0] + BREAK + match[0][1:], value)
        if isinstance(value, list):
            return [self.escape(item) for item in value]
        if isinstance(value, dict):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        return value

    def matcher(self, grammar: str) -> LLMatcher:
        matcher = LLMatcher(self._for_grammars, grammar, log_level=0)
        if matcher.is_error():
            reason = " ".join(matcher.get_error().split())[:300]
            raise InputError(f"the embedded model cannot enforce this schema or regex: {reason}")
        return matcher

    @cached_property
    def _for_grammars(self) -> LLTokenizer:
        ends = sorted(self.end_tokens)
        own = LLTokenizer(self._backend.to_str(), n_vocab=self.size, eos_token=ends)
        added = self._backend.get_added_tokens_decoder()
        # llguidance takes any added token in angle brackets, such as `<tool_call>`, for a control token.
        texts = {i: token.content for i, token in added.items() if not token.special and i not in ends}
        if not any(map(own.is_special_token, texts)):
            return own
        tokens = [texts[i].encode() if i in texts else own.decode_bytes([i]) for i in range(self.size)]
        controls = [i for i in range(self.size) if i not in texts and own.is_special_token(i)]
        return LLTokenizer(TokenizerWrapper(_Spelled(self, tokens, controls, ends[0])), eos_token=ends)


@dataclass
class _Spelled:
    """A vocabulary in the form that llguidance wraps."""

    vocabulary: Vocabulary
    tokens: list[bytes]
    special_token_ids: list[int]
    eos_token_id: int
    bos_token_id: None = None

    def __call__(self, text: bytes) -> list[int]:
        return self.vocabulary.encode(self.vocabulary.escape(text.decode(errors="replace")))
