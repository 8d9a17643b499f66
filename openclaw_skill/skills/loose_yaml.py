"""Front matter as people write it. Agents accept much that is not YAML, so such an entry becomes text."""

import json
import re
import textwrap

import yaml

_DEEPEST = 50
_MOST_ALIASES = 10  # each can multiply the size of what is read
_ENTRY = re.compile(r"^(?=[\w.-]+[ \t]*:(?:\s|$))", re.MULTILINE)
_TRAILING_COMMENTS = re.compile(r"(?:\n(?:#.*)?)*\Z")
_UNQUOTED_COLON = re.compile(r"""^(description:[ \t]+)([^"'|>\s].*:(?: .*)?)$(?!\n[ \t])""", re.MULTILINE)
# JSON writers escape an emoji as two surrogates, which YAML forbids.
_SURROGATES = re.compile(r"(?<!\\)(?:\\u[dD][89a-fA-F][0-9a-fA-F]{2})+")
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]|(?<=-)-(?=-)")


def read_loosely(front: str) -> tuple[dict[str, object] | None, str]:
    """The entries, or None if there are none to be made out, and the same lines as valid YAML."""
    front = _UNQUOTED_COLON.sub(lambda match: match[1] + quote(match[2].strip()), front)
    front = _SURROGATES.sub(lambda m: json.loads(f'"{m[0]}"').encode(errors="replace").decode(), front)
    if (entries := _mapping(front)) is None and _ENTRY.search(front):
        entries = _mapping(front := _repaired(front, levels=2))
    return entries, front


def quote(value: str) -> str:
    # Some loaders cut the front matter at the first "---", even inside a quoted value.
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))


def _repaired(block: str, levels: int) -> str:
    before, *entries = _ENTRY.split(block)
    mended = (entry if _mapping(entry) else _repaired_entry(entry, levels) for entry in entries)
    return "\n" * before.count("\n") + "".join(mended)


def _repaired_entry(entry: str, levels: int) -> str:
    key, _, value = entry.partition(":")
    first, _, below = value.partition("\n")
    is_block = not first.strip() and key != "description" and _ENTRY.match(textwrap.dedent(below))
    if is_block and levels > 1:
        return f"{key}:\n" + textwrap.indent(_repaired(textwrap.dedent(below), levels - 1), "  ")
    text = " ".join(_TRAILING_COMMENTS.sub("", value).split())
    text = re.sub(r"""^[|>][+-]? |^(["'])(.*)\1$""", r"\2", text)
    return f"{key}: {quote(text)}" + "\n" * entry.count("\n")


def _mapping(text: str) -> dict[str, object] | None:
    try:
        # An alias needs a star, and each level of nesting needs one of the others.
        if ("*" in text or sum(map(text.count, "[{-?:")) > _DEEPEST) and not _is_safe(text):
            return None
        entries = yaml.load(text, yaml.CBaseLoader) or {}  # keeps `1.10` and `no` as typed
    except (yaml.YAMLError, UnicodeEncodeError):
        return None
    return entries if isinstance(entries, dict) else None


def _is_safe(text: str) -> bool:
    depth = aliases = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent):
            aliases += 1
        if depth > _DEEPEST or aliases > _MOST_ALIASES:  # more depth would overflow the C stack
            return False
    return True
