"""What ranking needs to know of a skill. It is slow to work out, so it is kept on disk, by content."""

import logging
import re
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np

from openclaw_skill.fingerprint import digest
from openclaw_skill.skills.encoder import REVISION, encoder, unit
from openclaw_skill.skills.skill import Skill
from openclaw_skill.skills.words import words

logger = logging.getLogger(__name__)

THREADS = 4
_FILE = f"profiles-1-{REVISION[:8]}.db"  # a change to `_profile` needs a new number
_OPENING_CHARACTERS, _BODY_CHARACTERS, _SENTENCES = 1000, 20_000, 5
_DESCRIPTION_WEIGHT, _BODY_WEIGHT = 0.09, 0.18
_K1, _B, _USUAL_WORDS = 1.2, 0.75, 600  # BM25's, with a fixed length in place of the neighbours' mean
_BATCH, _REMEMBERED = 200, 20_000
_MARKUP = re.compile(r"```.*?```|[#*`|>_-]+", re.DOTALL)


class Profile(NamedTuple):
    """Arrays as bytes. All are empty for a skill that the model cannot read."""

    vectors: bytes = b""  # float32: the whole skill, its description, then each sentence of that
    word_ids: bytes = b""  # uint32
    word_weights: bytes = b""  # float32


_remembered: dict[str, Profile] = {}


def profiles_of(skills: Sequence[Skill]) -> list[Profile]:
    keys = [digest(f"{skill.name}\0{skill.description}\0{skill.body[:_BODY_CHARACTERS]}") for skill in skills]
    known = {key: profile for key in keys if (profile := _remembered.get(key))}
    if wanted := [key for key in keys if key not in known]:
        with _database() as db:
            for key in wanted:
                rows = db.execute("SELECT vectors, ids, weights FROM profiles WHERE key = ?", [key])
                known.update((key, Profile(*row)) for row in rows)
    missing = [(key, skill) for key, skill in zip(keys, skills, strict=True) if key not in known]
    for start in range(0, len(missing), _BATCH):  # so that an interruption loses little
        batch = dict(missing[start : start + _BATCH])
        with ThreadPoolExecutor(THREADS) as pool:
            made = dict(zip(batch, pool.map(_profile, batch.values()), strict=True))
        known |= made
        with _database() as db:
            db.executemany("REPLACE INTO profiles VALUES (?, ?, ?, ?)", [(k, *p) for k, p in made.items()])
    if len(_remembered) > _REMEMBERED:
        _remembered.clear()
    _remembered.update(known)
    return [known[key] for key in keys]


def word_id(root: str) -> int:
    return zlib.crc32(root.encode())


def _profile(skill: Skill) -> Profile:
    model, body = encoder(), skill.body[:_BODY_CHARACTERS]
    about = f"{skill.name.replace('-', ' ')}: {' '.join(skill.description.split())}"
    opening = " ".join(_MARKUP.sub(" ", body).split())[:_OPENING_CHARACTERS]
    # A terse description can be all jargon, and then the body tells its language.
    if not (model.can_read(about) or (about.isascii() and opening and model.can_read(opening))):
        return Profile()
    described = model.vector(about)
    # A body of a few words says less than the description does.
    whole = unit(described + min(1, len(opening) / len(about)) * model.vector(opening))
    sentences = map(model.vector, re.split(r"(?<=[.!?])\s+", skill.description)[:_SENTENCES])

    named, counts = set(words(about)), Counter(words(f"{about} {body}"))
    damping = _K1 * (1 - _B + _B * counts.total() / _USUAL_WORDS)
    weights = {root: _BODY_WEIGHT * count / (count + damping) for root, count in counts.items()}
    weights |= {root: weights[root] + _DESCRIPTION_WEIGHT for root in named}
    return Profile(
        np.array([whole, described, *sentences], "<f4").tobytes(),
        np.array(list(map(word_id, weights)), "<u4").tobytes(),
        np.array(list(weights.values()), "<f4").tobytes(),
    )


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """A cache that is read-only, damaged or busy costs time, and changes no result."""
    from huggingface_hub import cached_assets_path

    table = "CREATE TABLE IF NOT EXISTS profiles (key TEXT PRIMARY KEY, vectors BLOB, ids BLOB, weights BLOB)"
    try:
        db = sqlite3.connect(cached_assets_path("openclaw-skill") / _FILE)
        db.execute(table)
    except (OSError, ValueError, sqlite3.Error) as error:
        logger.info("Skills' vectors are not kept on disk: %s", error)
        (db := sqlite3.connect(":memory:")).execute(table)
    try:
        with closing(db), db:
            yield db
    except sqlite3.Error as error:
        logger.info("Skills' vectors are not kept on disk: %s", error)
