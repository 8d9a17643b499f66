"""A new description for a skill, from the requests that the old one got wrong."""

import re
from collections.abc import Sequence

from openclaw_skill.graphs.running import prompt
from openclaw_skill.models import Model
from openclaw_skill.models.structured import visible_text, was_cut_off
from openclaw_skill.skills import Skill
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.skills.words import spelled_words

_BODY_CHARACTERS, _REQUEST_CHARACTERS, _REQUESTS_SHOWN = 3000, 300, 6
_LONGEST = 500  # half of what the specification allows: every description is in every prompt of an agent
_BORROWED = 300
_TWO_SENTENCES = r"[A-Z][^.\n<>]{20,200}\. Use when [^.\n<>]{15,250}\."
_BROKEN_OFF = re.compile(r"^[^.]{201}\. Use when |\. Use when [^.]{250}\.$")  # at one of those limits
_LABEL = re.compile(r"""^[\s"'`*#]*((new |better )?description\W*:)?[\s"'`*]*|[\s"'`*]*$""", re.IGNORECASE)
_LIST_MARK = re.compile(r"[,;|/•、，]")  # noqa: RUF001


async def propose_description(
    model: Model, skill: Skill, missed: Sequence[str], caught: Sequence[str], *, sample: int = 0
) -> str | None:
    """One model call. `missed` should have selected the skill, and `caught` should not have.

    Gives None if the reply is not fit to publish. Whether it selects better is for the caller to measure.
    """
    text = prompt(
        __package__,
        "describe",
        body=opening(skill),
        description=skill.description,
        missed=_listed("missed", missed),
        caught=_listed("caught", caught),
    )
    reply = await model.reply(text, sample=sample, regex=_TWO_SENTENCES, max_tokens=128, temperature=0.7)
    description = " ".join(_LABEL.sub("", visible_text(reply)).split())
    scrub = scrubber_of(skill)
    for request in (*missed, *caught):
        scrub.read(request, request)
    is_private = scrub(description) != description
    is_fit = is_readable(description) and not (
        is_private or was_cut_off(reply) or _BROKEN_OFF.search(description)
    )
    return description if is_fit and description != skill.description else None


def from_body(skill: Skill) -> str | None:
    """The body's first whole sentences, which say what a skill is about when a small model cannot."""
    lines = (line.strip("-* ") for line in opening(skill).partition("```")[0].splitlines() if line[:1] != "#")
    start = " ".join(" ".join(lines).split())[:_BORROWED]
    description = start[: start.rfind(".") + 1]
    return (
        description if is_readable(description) and scrubber_of(skill)(description) == description else None
    )


def is_readable(description: str) -> bool:
    """Whether it is short prose, and neither markup nor a heap of keywords."""
    if not 20 <= len(description) <= _LONGEST or not description.isprintable():
        return False
    if re.search(r"[<>{}]|```", description) or not description.endswith((".", "。", "।", "!")):
        return False
    pieces, telling = description.split(), spelled_words(description)
    length = max(len(pieces), len(telling))  # scripts without spaces have few pieces
    is_list = len(_LIST_MARK.findall(description)) > length / 4
    is_repetitive = len(set(telling)) < 0.6 * len(telling)
    # Prose has short words that join the others, in most languages with a Latin alphabet.
    joining = [piece for piece in pieces if not spelled_words(piece) or len(piece) <= 2]
    is_heap = description.isascii() and len(joining) < len(pieces) // 6
    return not (is_list or is_repetitive or is_heap)


def opening(skill: Skill) -> str:
    """As much of the body as a small model can read."""
    return skill.body[:_BODY_CHARACTERS]


def scrubber_of(skill: Skill) -> Scrubber:
    """It spares nothing that the body holds: descriptions and requests are shown where the body is not."""
    scrub = Scrubber()
    scrub.read(opening(skill))
    return scrub


def _listed(name: str, requests: Sequence[str]) -> str:
    lines = [f"- {' '.join(one[:_REQUEST_CHARACTERS].split())}" for one in requests[:_REQUESTS_SHOWN]]
    return "\n" + prompt(__package__, name, requests="\n".join(lines)) + "\n" if lines else ""
