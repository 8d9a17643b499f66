"""Finding the JSON objects in a reply, and mending the slips that leave no doubt about what was meant."""

import contextlib
import json
import re
from collections.abc import Iterator

_STRING = r""""(?>(?:[^"\\]++|\\.)*)"|'(?>(?:[^'\\]++|\\.)*)'"""
_COMMENT = r"//[^\n]*+|/\*[^*]*+\*/"
_LITERAL = r"-?\.?\d[\d.eE+-]*+|(?:true|false|null|True|False|None)\b"
# A brace with no key after it is prose.
_START = re.compile(
    rf"""\{{(?>(?:\s++|{_COMMENT})*)(?:\}}|(?:"[^"\n]*"|'[^'\n]*')\s*:|\w+\s*:\s*(?:["'\[{{]|{_LITERAL}))"""
)
_TOKEN = re.compile(
    rf"(?P<string>{_STRING})|(?P<comment>{_COMMENT})|{_LITERAL}|\w++(?=\s*:)|[\s,:\[\]{{}}]|(?P<stray>.)",
    re.DOTALL,
)
_ESCAPE = re.compile(r"""(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\'|["\\]""")


def json_objects(text: str) -> Iterator[dict[str, object] | ValueError]:
    """Each outermost object, or why it cannot be read: a piece of a broken one must not pass for a reply.

    Raises `ValueError` at an object that never ends, which is not repaired.
    """
    decoder, end = json.JSONDecoder(strict=False), 0
    while start := _START.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except RecursionError:
            raise ValueError("its JSON object is nested too deeply") from None
        except json.JSONDecodeError as error:
            fault = f"its JSON object is not valid: {error.msg} at {text[error.pos : error.pos + 30]!r}"
            if tokens := _clean_tokens(text, start.start()):
                value, end = _repaired(tokens), tokens[-1].end()
            else:
                value, end = None, _closing_brace(text, start.start())
            yield ValueError(fault) if value is None else value
        else:
            yield value


def _clean_tokens(text: str, start: int) -> list[re.Match[str]]:
    """The tokens of a closed object, or none if it has text outside strings, as after an unescaped quote."""
    tokens, closers = [], []
    for token in _TOKEN.finditer(text, start):
        tokens.append(token)
        if token[0] in "{[":
            closers.append("}" if token[0] == "{" else "]")
        elif token["stray"] or (token[0] in "}]" and token[0] != closers.pop()):
            break
        elif not closers:
            return tokens
    return []


def _closing_brace(text: str, start: int) -> int:
    depth = 0
    for brace in re.compile(r"[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    raise ValueError("it ends before its JSON object does")


def _repaired(tokens: list[re.Match[str]]) -> dict[str, object] | None:
    from json_repair import repair_json

    # json-repair also trims strings and takes code fences out of them, so it sees only their numbers.
    outline = "".join(
        f'"#{number}"' if token["string"] else token[0]
        for number, token in enumerate(tokens)
        if not token["comment"]
    )
    with contextlib.suppress(ValueError, RecursionError):
        pieces = re.split(r'"#(\d+)"', repair_json(outline))
        strings = [token[0] for token in tokens if token["string"]]
        pieces[1::2] = map(_as_json_string, strings)  # raises if the repair lost a string
        value = json.loads("".join(pieces), strict=False)
        return value if isinstance(value, dict) else None
    return None


def _as_json_string(quoted: str) -> str:
    inside = _ESCAPE.sub(lambda found: found[1] or json.dumps(found[0][-1])[1:-1], quoted[1:-1])
    return f'"{inside}"'
