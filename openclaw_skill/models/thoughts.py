"""Taking out the reasoning that a server left in a reply's text."""

import re

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
_CLOSERS = {  # by the mark that opens the thought
    **{f"<{tag}>": f"</{tag}>" for tag in _TAGS},
    "[think]": "[/think]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel>thought": "<channel|>",  # Gemma
    "<|start_thinking|>": "<|end_thinking|>",  # Command
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
}
_OPENER, _CLOSER = ("|".join(map(re.escape, marks)) for marks in (_CLOSERS, _CLOSERS.values()))
_MARK = re.compile(
    rf"""```.*?```|`[^`\n]*`|"(?>(?:[^"\\\n]++|\\.)*)"|'(?:{_OPENER}|{_CLOSER})'"""  # these only name a mark
    rf"|(?P<opener>{_OPENER})|(?P<closer>{_CLOSER})",
    re.DOTALL | re.IGNORECASE,
)
_ANY_MARK = re.compile(f"(?P<opener>{_OPENER})|{_CLOSER}", re.IGNORECASE)
# What stays of gpt-oss's channels when the server drops the special tokens.
_BARE_CHANNELS = re.compile(r"\A\s*analysis.*assistantfinal", re.DOTALL)
_FRAMING = re.compile(r"<\|(?:return|(?:start|end)_response|(?:begin|end)_of_solution)\|>", re.IGNORECASE)
_MID_SENTENCE = re.compile(r"[^\W\d] \Z")


def without_thoughts(text: str) -> str:
    """A closing mark alone ends a thought that the chat template opened. One left open has no answer."""
    text = _FRAMING.sub("", _BARE_CHANNELS.sub("", text))
    if not (first := _ANY_MARK.search(text)):
        return text
    if not first["opener"] and text.startswith("\n", first.end()):  # whatever quotes the thought left open
        text = text[first.end() :]
    said, start, position = "", 0, 0
    while mark := _MARK.search(text, position):
        position = mark.end()
        if mark["closer"]:
            said, start = "", position
        elif mark["opener"]:
            end = re.compile(re.escape(_CLOSERS[mark[0].casefold()]), re.IGNORECASE).search(text, position)
            if not end and _MID_SENTENCE.search(text, max(0, mark.start() - 2), mark.start()):
                continue  # "the <think> tag"
            said += text[start : mark.start()]
            start = position = end.end() if end else len(text)
    return said + text[start:]
