"""The text of a SKILL.md file. Reads what people write; writes what every agent's loader accepts."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import yaml

from openclaw_skill.errors import InputError
from openclaw_skill.skills.line_ends import plain_line_ends, with_line_ends_of
from openclaw_skill.skills.records import front_metadata
from openclaw_skill.skills.skill import MANUAL_ONLY, Skill, skill_name

MAX_BYTES = 256_000  # OpenClaw skips a larger file
OPTIONAL_KEYS = ("license", "compatibility", "allowed-tools")
_SPECIFIED_KEYS = ("name", "description", "metadata", *OPTIONAL_KEYS)
_DEEPEST = 50
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# `description: Use when: ...` is not YAML, but most agents accept it, so people write it.
_UNQUOTED_COLON = re.compile(r"""^(description:[ \t]+)([^"'|>\s].*:(?: .*)?)$(?!\n[ \t])""", re.MULTILINE)
# JSON writers escape an emoji as two surrogates, which YAML forbids.
_SURROGATES = re.compile(r"(?<!\\)(?:\\u[dD][89a-fA-F][0-9a-fA-F]{2})+")
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]|(?<=-)-(?=-)")


def parse_skill(text: str) -> Skill:
    return Skill(**skill_fields(text))


def skill_fields(text: str) -> dict[str, Any]:
    """Keys outside the Agent Skills specification can be read in `metadata`, as text."""
    front, body = split_front_matter(plain_line_ends(text.removeprefix("\ufeff")))
    header = _parse_header(front)
    for key in ("name", "description"):
        if not isinstance(header.get(key), str) or not header[key].strip():
            raise InputError(f"its front matter needs a {key}, as text")
    metadata = header.pop("metadata", None) or {}
    if not isinstance(metadata, dict):
        raise InputError("its metadata must be a mapping of names to values")
    return {
        "name": skill_name(header.pop("name")),
        "description": header.pop("description"),
        "body": body,
        "optional_keys": {key: _as_text(header.pop(key), " ") for key in OPTIONAL_KEYS if header.get(key)},
        "metadata": {key: _as_text(value) for key, value in (header | metadata).items()},
        "document": text,
    }


def render_skill(skill: Skill, *, valid_name: bool = False) -> str:
    """The text that it was read from, with only what has changed since. Our records are left out.

    With `valid_name`, a name such as `Café Report` is written as `skill.name`, to match its folder.
    """
    text = _revised(skill, valid_name) if skill.document else _new_document(skill)
    if len(text.encode()) > MAX_BYTES:
        raise InputError(f"skill {skill.name} is over {MAX_BYTES:,} bytes: move detail to references/")
    return text


def _new_document(skill: Skill) -> str:
    fields = {"name": skill.name, "description": skill.description, **skill.optional_keys}
    lines = [f"{key}: {_quote(value)}" for key, value in fields.items()]
    metadata = front_metadata(skill.metadata, {})
    if metadata.get(MANUAL_ONLY) == "true":  # agents look for it nowhere else
        lines.append(f"{MANUAL_ONLY}: {metadata.pop(MANUAL_ONLY)}")
    if metadata:
        lines += ["metadata:", *(f"  {_quote(k)}: {_quote(v)}" for k, v in sorted(metadata.items()))]
    return "\n".join(["---", *lines, "---", "", skill.body, ""])


def _revised(skill: Skill, valid_name: bool) -> str:
    written = parse_skill(skill.document)
    wanted = replace(skill, metadata=front_metadata(skill.metadata, written.metadata))
    unmarked = skill.document.removeprefix("\ufeff")
    text = plain_line_ends(unmarked)
    parts = _FRONT_MATTER.fullmatch(text)
    assert parts is not None
    front, rest = parts[1], parts[2]
    changes = _changes(written, wanted, header := _parse_header(front))
    if valid_name and header["name"] != skill.name:
        changes["name",] = skill.name
    if changes:
        from openclaw_skill.skills.front_matter import with_changes  # slow to import, and seldom needed

        front = with_changes(front, _repaired(front), changes)
    if skill.body != written.body:
        before = rest[: len(rest) - len(rest.lstrip("\n"))] if written.body else "\n\n"
        after = rest[len(rest.rstrip()) :].lstrip(" \t") if written.body else "\n"
        rest = before + skill.body + after
    text = text[: parts.start(1)] + front + text[parts.end(1) : parts.start(2)] + rest
    if changes and _changes(parse_skill(text), wanted, {}):
        raise InputError(f"cannot change the front matter of {skill.name} as it is written: edit it by hand")
    return skill.document.removesuffix(unmarked) + with_line_ends_of(unmarked, text)


def _changes(old: Skill, new: Skill, header: Mapping[str, Any]) -> dict[tuple[str, ...], str | None]:
    def entries(skill: Skill) -> dict[tuple[str, ...], str]:
        fields = {"name": skill.name, "description": skill.description, **skill.optional_keys}
        return {(key,): value for key, value in fields.items()} | {
            place_of(key): value for key, value in skill.metadata.items()
        }

    def place_of(key: str) -> tuple[str, ...]:
        is_outside = key == MANUAL_ONLY or (key in header and key not in _SPECIFIED_KEYS)
        return (key,) if is_outside and key not in (header.get("metadata") or ()) else ("metadata", key)

    before, after = entries(old), entries(new)
    return {place: after.get(place) for place in before | after if before.get(place) != after.get(place)}


def split_front_matter(text: str) -> tuple[str, str]:
    """The YAML, on the lines that it has in the file, and the text after it."""
    if not (match := _FRONT_MATTER.fullmatch(text)):
        raise InputError("it must start with front matter between two '---' lines")
    return "\n" * text.count("\n", 0, match.start(1)) + match[1], match[2]


def yaml_problem(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.context_mark or error.problem_mark):
        return f"{error.problem} (from line {mark.line + 1})"
    return str(error).partition("\n")[0]


def _repaired(front: str) -> str:
    """Valid YAML for what people write, on the same lines."""
    quoted = _UNQUOTED_COLON.sub(lambda match: match[1] + _quote(match[2].strip()), front)
    return _SURROGATES.sub(lambda m: json.loads(f'"{m[0]}"').encode(errors="replace").decode(), quoted)


def _parse_header(text: str) -> dict[str, Any]:
    quoted = _repaired(text)
    try:
        # An alias needs a star, and each level of nesting needs one of the others.
        if "*" in quoted or sum(map(quoted.count, "[{-?:")) > _DEEPEST:
            _refuse_unsafe(quoted)
        header = yaml.load(quoted, yaml.CBaseLoader)  # keeps `1.10` and `no` as typed
    except (yaml.YAMLError, UnicodeEncodeError) as error:
        raise InputError(f"its front matter is not valid YAML: {yaml_problem(error)}") from None
    if not isinstance(header, dict):
        raise InputError("its front matter must be 'key: value' lines")
    return header


def _refuse_unsafe(front: str) -> None:
    depth = 0
    for event in yaml.parse(front, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif isinstance(event, yaml.AliasEvent):
            raise InputError("its front matter uses a YAML alias: write the value out")
        if depth > _DEEPEST:  # loading it would overflow the C stack
            raise yaml.YAMLError("it is nested too deeply")


def _as_text(value: object, separator: str | None = None) -> str:
    if separator and isinstance(value, list):
        return separator.join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _quote(value: str) -> str:
    # Some loaders cut the front matter at the first "---", even inside a quoted value.
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
