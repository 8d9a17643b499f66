"""A comparison as Markdown for a pull request, and as JUnit XML for a CI system."""

import re
from xml.etree.ElementTree import Element, SubElement, tostring

from openclaw_skill.graphs.compare.outcome import CompareResult, FailIf
from openclaw_skill.tasks.transcript import shorten

_TASKS_NAMED, _ID_CHARACTERS, _CHARACTERS = 20, 200, 20_000  # a comment on GitHub holds 65,536


def as_markdown(result: CompareResult) -> str:
    gain, low, high = (100 * value for value in (result.score - result.baseline, *result.interval))
    details = _details(result)
    # Names and ids stay inside a fence that they cannot close, where nothing is a link, a tag or a mention.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", details))])
    return f"""\
### Skills: {result.verdict}{", but incomplete" if result.incomplete else ""}

| Before | After | Gain | Interval | Tasks |
|---|---|---|---|---|
| {result.baseline:.1%} | {result.score:.1%} | {gain:+.1f} | {low:+.1f} to {high:+.1f} | {result.tasks:,} |

{fence}text
{details}
{fence}
"""


def as_junit(result: CompareResult, fail_if: FailIf) -> str:
    """One test case, the verdict. A single task that fails is too often chance to be a failed test."""
    outcome = "error" if result.incomplete else "failure" if result.fails(fail_if) else ""
    counts = {f"{kind}s": str(int(outcome == kind)) for kind in ("failure", "error")}
    totals = {"name": "openclaw-skill", "tests": "1", "time": str(result.usage["seconds"]), **counts}
    suites = Element("testsuites", totals)
    name = "not worse" if fail_if == "worse" else "improved"
    suite = SubElement(suites, "testsuite", totals)
    case = SubElement(suite, "testcase", classname="compare", name=name, time=totals["time"])
    details = _details(result)
    if outcome:
        SubElement(case, outcome, message=details.partition("\n")[0]).text = details
    SubElement(case, "system-out").text = details
    return tostring(suites, encoding="unicode") + "\n"


def _details(result: CompareResult) -> str:
    lines = shorten(str(result), _CHARACTERS).splitlines()
    for title, ids in {"scored lower": result.broken, "scored higher": result.fixed}.items():
        named = [f"  {shorten(task, _ID_CHARACTERS)}" for task in ids[:_TASKS_NAMED]]
        more = [f"  and {len(ids) - len(named):,} more"] if len(ids) > len(named) else []
        lines += [f"{len(ids):,} tasks {title}:", *named, *more] if ids else []
    return "\n".join("".join(char if char.isprintable() else " " for char in line) for line in lines)
