"""Tasks and a scripted model in every role, for tests that need any run that learns something."""

import json

from tests.support.models import Scripted, text_of

_SCHEMA_FOLLOWS = "matches this schema:\n"
_ADVICE = "Reply with just the word."


def write_tasks(path, numbers=range(60)):
    path.write_text("question,answer\n" + "".join(f"Say word{n},word{n}\n" for n in numbers))
    return path


def reply(text):
    """Wordy until it is shown anything besides its question. Asked for JSON, it gives the plainest."""
    if _SCHEMA_FOLLOWS in text:
        schema, _ = json.JSONDecoder().raw_decode(text.partition(_SCHEMA_FOLLOWS)[2])
        return json.dumps(_plainest(schema, schema.get("$defs", {})))
    if "\nReply as {" in text or "\nReply in JSON" in text:
        return json.dumps({"edits": [{"op": "append", "text": _ADVICE}], "best": [1], "text": _ADVICE})
    word = text.split()[-1]
    return word if len(text.split()) > 2 else f"Certainly, here it is: {word}"


def learner(name="learner"):
    return Scripted(model=name, script=lambda messages: reply(text_of(messages)))


def _plainest(schema, definitions):
    match schema:
        case {"$ref": reference}:
            return _plainest(definitions[reference.rpartition("/")[2]], definitions)
        case {"anyOf": [first, *_]}:
            return _plainest(first, definitions)
        case {"enum": [first, *_]}:
            return first
        case {"type": "object"}:
            return {name: _plainest(part, definitions) for name, part in schema.get("properties", {}).items()}
        case {"type": "array"}:
            return [_plainest(schema["items"], definitions)] * schema.get("minItems", 1)
        case {"type": "integer" | "number"}:
            return schema.get("maximum", 1)
        case {"type": "boolean"}:
            return True
    return _ADVICE
