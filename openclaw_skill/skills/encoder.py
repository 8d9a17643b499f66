"""The small English embedding model that ranks skills, and what its vocabulary says about words."""

import functools
import math
import os
import re
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from openclaw_skill.errors import FatalError
from openclaw_skill.skills.words import spelled_words

MODEL, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
DIMENSIONS = 384
_MOST_TOKENS = 256
# From this id on, the vocabulary lists words from the commonest to the rarest.
_FIRST_WORD, _COMMON_WORDS, _LEAST_RARITY = 1990, 100, 0.1
_ONLY_ENGLISH = re.compile(r"\b(?:the|and|with|this|these|that|what|which|how|from|your?)\b", re.IGNORECASE)
_loading = threading.Lock()

Vectors = NDArray[np.float32]


class Encoder:
    def __init__(self) -> None:
        # Else it reports usage to its maker from the moment of import, and it has no other switch for that.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # it runs in the caller's thread, and lets go of the GIL
        vocabulary, weights = download()
        try:
            self._tokenizer = Tokenizer.from_file(vocabulary)
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # these libraries' errors have no other base
            folder = Path(vocabulary).parents[2]
            raise FatalError(f"the model {MODEL} is damaged: delete {folder} to download it again") from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._vocabulary_size = self._tokenizer.get_vocab_size()

    def vector(self, text: str) -> Vectors:
        """One text at a time: in a batch, this 8-bit model would make each vector depend on the others."""
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return unit(self._session.run(None, inputs)[0][0].mean(axis=0))

    def rarity(self, word: str) -> float:
        """In English at large, up to 1. Rarity among the skills would tie each skill to its neighbours."""
        if (number := self._tokenizer.token_to_id(word)) is None:
            return 1
        rank = max(1, number - _FIRST_WORD) / _COMMON_WORDS
        return max(_LEAST_RARITY, math.log(rank, self._vocabulary_size / _COMMON_WORDS))

    def can_read(self, text: str) -> bool:
        """Whether it is English. The model finds any two texts in another language alike."""
        telling = [word for word in spelled_words(text) if len(word) > 3 or not word.isascii()]
        known = sum(self._tokenizer.token_to_id(word) is not None and word.isascii() for word in telling)
        # Technical English is full of unknown words too, but has small words that other languages lack.
        return known + 2 * len(_ONLY_ENGLISH.findall(text)) >= len(telling) / 2


def encoder() -> Encoder:
    with _loading:
        return _loaded()


def unit(vectors: NDArray[np.floating]) -> Vectors:
    lengths = np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return np.asarray(vectors / lengths, np.float32)


def dots(rows: Vectors, vector: Vectors) -> Vectors:
    """Not `@`, which wakes BLAS's threads. They then spin for many times as long as the product took."""
    return np.asarray(np.einsum("ij,j->i", rows, vector))


@functools.cache
def _loaded() -> Encoder:
    return Encoder()


def download() -> list[str]:
    """The paths of the model's two files. Once they are here, the network is not asked."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def path_of(name: str) -> str:
        cached = try_to_load_from_cache(MODEL, name, revision=REVISION)
        return cached if isinstance(cached, str) else hf_hub_download(MODEL, name, revision=REVISION)

    try:
        return [path_of("tokenizer.json"), path_of("onnx/model_quantized.onnx")]
    except Exception as error:  # of the disk, the hub or its HTTP client
        cause = str(error).strip().partition("\n")[0]
        raise FatalError(
            f"choosing among skills needs the model {MODEL} (23 MB): run once with access to Hugging Face,"
            f" or set HF_HOME to a folder that has it ({cause})"
        ) from error
