"""What a logged command does, as far as its text tells."""

import re

_LOOKS = re.compile(
    r"\s*(?:cd|ls|pwd|cat|head|tail|nl|wc|grep|rg|find|tree|file|stat|which|diff|sort|uniq|cut|echo|true"
    r"|sed -n|git (?:status|diff|log|show|branch|ls-files|rev-parse))(?:\s|$)"
)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|\d?>\s*(?:/dev/null|&\d)")
_WRITES = re.compile(r">|\s-(?:o|delete|exec)\s")
_TESTS = re.compile(
    r"\b(?:pytest|unittest|tox|jest|vitest|rspec|(?:npm|pnpm|yarn|cargo|go|make|mvn|gradle)(?: run)? test)\b"
    r"|\b(?:python3?|bash|sh|node) \S*(?:test|check)\S*|\./\S*(?:test|check)"
)
_TARGET = re.compile(r"(?:>|\btee(?: -a)? )\s*[\"']?([\w./-]*\w)")


def only_looks(command: str) -> bool:
    bare = _QUOTED.sub("", command)
    parts = filter(str.strip, re.split(r"[;&|\n]+", bare))
    return not _WRITES.search(bare) and all(map(_LOOKS.match, parts))


def runs_tests(command: str) -> bool:
    return bool(_TESTS.search(command)) and not only_looks(command) and not targets(command)


def targets(command: str) -> list[str]:
    """The files that its output is sent to."""
    return [path for path in _TARGET.findall(command) if not path.startswith("/dev/")]
