"""The text of a SKILL.md file. Reads what people write; writes what every agent's loader accepts."""

import json
import re
from typing import Any

import yaml

from openclaw_skill.errors import InputError
from openclaw_skill.skills.skill import Skill, skill_name

MAX_BYTES = 256_000  # OpenClaw skips a larger file
OPTIONAL_KEYS = ("license", "compatibility", "allowed-tools")
_DEEPEST = 50
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
# `description: Use when: ...` is not YAML, but most agents accept it, so people write it.
_UNQUOTED_COLON = re.compile(r"""^(description:[ \t]+)([^"'|>\s].*:(?: .*)?)$(?!\n[ \t])""", re.MULTILINE)
# JSON writers escape an emoji as two surrogates, which YAML forbids.
_SURROGATES = re.compile(r"(?<!\\)(?:\\u[dD][89a-fA-F][0-9a-fA-F]{2})+")
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]|(?<=-)-(?=-)")


def parse_skill(text: str) -> Skill:
    """Keys outside the Agent Skills specification are kept in `metadata`."""
    front, body = split_front_matter(text)
    header = _parse_header(front)
    for key in ("name", "description"):
        if not isinstance(header.get(key), str) or not header[key].strip():
            raise InputError(f"its front matter needs a {key}, as text")
    metadata = header.pop("metadata", None) or {}
    if not isinstance(metadata, dict):
        raise InputError("its metadata must be a mapping of names to values")
    name, description = skill_name(header.pop("name")), header.pop("description")
    optional = {key: _as_text(header.pop(key), " ") for key in OPTIONAL_KEYS if header.get(key)}
    metadata = {key: _as_text(value) for key, value in (header | metadata).items()}
    return Skill(name, description, body, metadata=metadata, optional_keys=optional)


def render_skill(skill: Skill) -> str:
    fields = {"name": skill.name, "description": skill.description, **skill.optional_keys}
    lines = [f"{key}: {_quote(value)}" for key, value in fields.items()]
    if skill.metadata:
        lines += ["metadata:", *(f"  {_quote(k)}: {_quote(v)}" for k, v in sorted(skill.metadata.items()))]
    text = "\n".join(["---", *lines, "---", "", skill.body, ""])
    if len(text.encode()) > MAX_BYTES:
        raise InputError(f"skill {skill.name} is over {MAX_BYTES:,} bytes: move detail to references/")
    return text


def split_front_matter(text: str) -> tuple[str, str]:
    """The YAML, on the lines that it has in the file, and the text after it."""
    if not (match := _FRONT_MATTER.fullmatch(text)):
        raise InputError("it must start with front matter between two '---' lines")
    return "\n" * text.count("\n", 0, match.start(1)) + match[1], match[2]


def yaml_problem(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.context_mark or error.problem_mark):
        return f"{error.problem} (from line {mark.line + 1})"
    return str(error).partition("\n")[0]


def _parse_header(text: str) -> dict[str, Any]:
    quoted = _UNQUOTED_COLON.sub(lambda match: match[1] + _quote(match[2].strip()), text)
    quoted = _SURROGATES.sub(lambda m: json.loads(f'"{m[0]}"').encode(errors="replace").decode(), quoted)
    try:
        depth = 0
        for event in yaml.parse(quoted, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if isinstance(event, yaml.AliasEvent):
                raise InputError("its front matter uses a YAML alias: write the value out")
            if depth > _DEEPEST:  # loading it would overflow the C stack
                raise yaml.YAMLError("it is nested too deeply")
        header = yaml.load(quoted, yaml.CBaseLoader)  # keeps `1.10` and `no` as typed
    except (yaml.YAMLError, UnicodeEncodeError) as error:
        raise InputError(f"its front matter is not valid YAML: {yaml_problem(error)}") from None
    if not isinstance(header, dict):
        raise InputError("its front matter must be 'key: value' lines")
    return header


def _as_text(value: object, separator: str | None = None) -> str:
    if separator and isinstance(value, list):
        return separator.join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _quote(value: str) -> str:
    # Some loaders cut the front matter at the first "---", even inside a quoted value.
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
