"""The templates, and how they write numbers."""

import base64
import functools
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.resources import files

from jinja2 import Environment, PackageLoader

from openclaw_skill.models.usage import dollars
from openclaw_skill.review.report import charts, choices, decisions, diffs, tasks, transcripts, trees, words
from openclaw_skill.rollouts.causes import CAUSES, describe_failures
from openclaw_skill.rollouts.statistics import confidence
from openclaw_skill.tasks.transcript import shorten

_MISSING = "\N{EN DASH}"


def render(template: str, **values: object) -> str:
    glossary = words.Glossary()
    return _templates().get_template(template).render(**values, glossary=glossary, word=glossary.link)


def _figure(pattern: str, factor: float = 1) -> Callable[[object], str]:
    return lambda value: (
        pattern.format(value * factor).replace("-", "\N{MINUS SIGN}")
        if isinstance(value, int | float)
        else _MISSING
    )


def _score(value: float | None) -> str:
    """Never rounded to a pass or to nothing."""
    if value is None:
        return _MISSING
    return f"{value:g}" if value in (0, 1) else f"{min(max(value, 0.01), 0.99):.2f}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@functools.cache
def _templates() -> Environment:
    # Autoescaping is what keeps the text of models and users from becoming markup.
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    modules = charts, choices, decisions, diffs, tasks, transcripts, trees, words
    templates.globals |= {module.__name__.rpartition(".")[2]: module for module in modules}
    templates.globals |= {"causes": CAUSES, "failures": describe_failures, "confidence": confidence}
    # The page's policy lets this one script run, and no other.
    script = (files(__package__) / "templates" / "filter.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    templates.globals |= {"script": script, "script_hash": script_hash}
    templates.filters |= {
        "percent": _figure("{:.1f}%", 100),
        "points": _figure("{:+.1f}", 100),
        "decimal": _figure("{:.2f}"),
        "signed": _figure("{:+.2f}"),
        "whole": _figure("{:,.0f}"),
        "score": _score,
        "dollars": dollars,
        "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        "duration": _duration,
        "date": lambda time: f"{datetime.fromtimestamp(time, UTC):%d %b %Y, %H:%M} UTC",
        "shorten": shorten,
    }
    return templates
