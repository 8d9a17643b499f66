"""From a row's answer cell to the answers that are accepted."""

import re

from openclaw_skill.tasks.cells import LIST_OF_TEXT, as_json, as_text, unpacked
from openclaw_skill.tasks.chats import read_chat

PLAIN_NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_AFTER_HASHES = re.compile(rf"\s####\s*({PLAIN_NUMBER.pattern})\s*\Z")  # as GSM8K ends its solutions
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")


def accepted_answers(value: object) -> list[str]:
    """From one answer, a list of alternatives, or such a list written in a table's cell."""
    match value:
        case {"text": texts}:  # SQuAD
            return accepted_answers(texts)
        case {"value": first, "aliases": list(others)}:  # TriviaQA
            return list(dict.fromkeys(accepted_answers([first, *others])))
        case list():
            return [answer for item in value for answer in _alternative(item)]
        case str() if LIST_OF_TEXT.fullmatch(value) and isinstance(listed := unpacked(value), list):
            return [*accepted_answers(listed), value]  # it may also be the answer itself
    return [text] if (text := as_text(value)).strip() else []


def one_answer(value: object) -> list[str]:
    """A list is the answer as a whole. Only the objects of SQuAD and TriviaQA still give alternatives."""
    if chat := read_chat(value):
        return accepted_answers(chat[-1].text)
    match value:
        case [str(only)] if type(only) is str:
            return one_answer(only)
        case list():
            return [as_json(value)]
        case str():
            return [str(value)] if value.strip() else []
        case {"text": _} | {"value": _, "aliases": _}:
            return accepted_answers(value)
    return [] if value is None else [as_json(value)]


def result_of(solution: str) -> str | None:
    """What a worked solution marks as its result."""
    if marked := _AFTER_HASHES.search(solution):
        return marked[1]
    if not (boxes := list(_BOX.finditer(solution))):
        return None
    depth, rest = 1, solution[boxes[-1].end() :]
    for brace in re.finditer(r"\\.|[{}]", rest):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return rest[: brace.start()].strip()
    return None


def _alternative(item: object) -> list[str]:
    return one_answer(item) if isinstance(item, list) and item else accepted_answers(item)
