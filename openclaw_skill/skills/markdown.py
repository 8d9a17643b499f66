"""The text of a SKILL.md file. Reads what people write; writes what every agent's loader accepts."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import yaml

from openclaw_skill.errors import InputError
from openclaw_skill.skills.line_ends import plain_line_ends, with_line_ends_of
from openclaw_skill.skills.loose_yaml import quote, read_loosely
from openclaw_skill.skills.records import front_metadata
from openclaw_skill.skills.skill import MANUAL_ONLY, MAX_DESCRIPTION, Skill, skill_name

MAX_BYTES = 256_000  # OpenClaw skips a larger file
OPTIONAL_KEYS = ("license", "compatibility", "allowed-tools")
_SPECIFIED_KEYS = ("name", "description", "metadata", *OPTIONAL_KEYS)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r"\s*---[ \t]*$", re.MULTILINE)
_FIRST_LINE = re.compile(r"\w.{0,199}")


def parse_skill(text: str, name: str = "skill") -> Skill:
    return Skill(**skill_fields(text, name))


def skill_fields(text: str, name: str = "skill") -> dict[str, Any]:
    """Keys outside the Agent Skills specification can be read in `metadata`, as text.

    As in Claude Code, a missing name is `name`, the folder's, and a missing description is the first line.
    """
    _, front, _, body = _parts(plain_line_ends(text.removeprefix("\ufeff")))
    header, _ = _parse_header(front)
    if isinstance(meant := header.get("description"), dict):  # an indented "Use when: ..."
        header["description"] = [f"{key}: {_as_text(value)}" for key, value in meant.items()]
    written, description = (_as_text(header.pop(key, ""), " ").strip() for key in ("name", "description"))
    if not description:
        if not (first := _FIRST_LINE.search(body)):
            raise InputError("it has neither a description nor instructions")
        description = first[0]
    metadata = header.pop("metadata") if isinstance(header.get("metadata"), dict) else {}
    if not header.get("metadata"):
        header.pop("metadata", None)
    return {
        "name": skill_name(written or name),
        "description": description,
        "body": body,
        "optional_keys": {key: _as_text(header.pop(key), " ") for key in OPTIONAL_KEYS if header.get(key)},
        "metadata": {key: _as_text(value) for key, value in (header | metadata).items()},
        "document": text,
    }


def render_skill(skill: Skill, *, valid_name: bool = False) -> str:
    """The text that it was read from, with only what has changed since. Our records are left out.

    With `valid_name`, a name such as `Café Report` is written as `skill.name`, to match its folder.
    An author may pass the limits that some agents have, but no change of ours does.
    """
    if len(skill.description) > MAX_DESCRIPTION and not (
        skill.document and parse_skill(skill.document).description == skill.description
    ):
        raise InputError(f"skill {skill.name} needs a description of at most {MAX_DESCRIPTION} characters")
    text = _revised(skill, valid_name) if skill.document else _new_document(skill)
    if len(text.encode()) > MAX_BYTES >= len(skill.document.encode()):
        raise InputError(f"skill {skill.name} is over {MAX_BYTES:,} bytes: move detail to references/")
    return text


def _new_document(skill: Skill) -> str:
    fields = {"name": skill.name, "description": skill.description, **skill.optional_keys}
    lines = [f"{key}: {quote(value)}" for key, value in fields.items()]
    metadata = front_metadata(skill.metadata, {})
    if metadata.get(MANUAL_ONLY) == "true":  # agents look for it nowhere else
        lines.append(f"{MANUAL_ONLY}: {metadata.pop(MANUAL_ONLY)}")
    if metadata:
        lines += ["metadata:", *(f"  {quote(k)}: {quote(v)}" for k, v in sorted(metadata.items()))]
    return "\n".join(["---", *lines, "---", "", skill.body, ""])


def _revised(skill: Skill, valid_name: bool) -> str:
    unmarked = skill.document.removeprefix("\ufeff")
    opening, front, closing, rest = _parts(plain_line_ends(unmarked))
    written = parse_skill(skill.document, skill.name)
    wanted = replace(skill, metadata=front_metadata(skill.metadata, written.metadata))
    header, valid = _parse_header(front)
    changes = _changes(written, wanted, header)
    if valid_name and header.get("name", skill.name) != skill.name:
        changes["name",] = skill.name
    if skill.body != written.body:
        before = rest[: len(rest) - len(rest.lstrip("\n"))] if written.body else "\n\n"
        after = rest[len(rest.rstrip()) :].lstrip(" \t") if written.body else "\n"
        rest = before + skill.body + after
        if not header.get("description") and not skill.body.startswith(written.body):
            changes["description",] = skill.description  # it was the first line, which may be gone
    if changes:
        from openclaw_skill.skills.front_matter import with_changes  # slow to import, and seldom needed

        opening, front, closing = opening or "---\n", with_changes(front, valid, changes), closing or "---\n"
    text = opening + front + closing + rest
    if changes and _changes(parse_skill(text, skill.name), wanted, {}):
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


def _parts(text: str) -> tuple[str, str, str, str]:
    """The opening fence, the front matter, the closing fence and the body, which may be all there is."""
    if match := _FRONT_MATTER.fullmatch(text):
        return text[: match.start(1)], match[1], text[match.end(1) : match.start(2)], match[2]
    if _OPENING.match(text):
        raise InputError("its front matter has no closing '---' line")
    return "", "", "", text


def _parse_header(front: str) -> tuple[dict[str, Any], str]:
    header, valid = read_loosely(front)
    if header is None:
        raise InputError("its front matter must be 'key: value' lines")
    return header, valid


def _as_text(value: object, separator: str | None = None) -> str:
    if separator and isinstance(value, list):
        return separator.join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
