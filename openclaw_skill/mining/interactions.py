"""Cuts a conversation into interactions: a request, and the corrections that followed it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from posixpath import basename

from openclaw_skill.fingerprint import digest
from openclaw_skill.mining.conversation import Conversation, Exchange, LoggedCall
from openclaw_skill.mining.shell import only_looks, targets
from openclaw_skill.skills.words import excerpt, without_names, words

_THANKS = (
    r"thanks?(?: you)?|thx|perfect|great|good|nice|lgtm|looks (?:good|right)|(?:that'?s|that is) \w+|better"
)
_GO_ON = r"yes|yep|ok(?:ay)?|sure|go (?:ahead|on)|continue|proceed|do it|please"
_ASSENT = re.compile(
    rf"(?!.*(?:wrong|bad|incorrect))(?:(?:{_THANKS}|{_GO_ON}|now|much)\b\W*)+", re.IGNORECASE
)
_OBJECTION = re.compile(
    r"\W*(?:no|nope|wrong|incorrect|actually|but|still|stop|almost|close,|not|again,|remember)\b(?! problem)"
    r"|.*\b(?:you (?:forgot|missed|didn'?t|did not|keep)|(?:that|this|it)(?:'?s| is) (?:not|wrong|incorrect)"
    r"|I (?:said|meant|told you|asked)|(?:does|did)(?:n'?t| not) work)\b",
    re.IGNORECASE | re.DOTALL,
)
_RULE = re.compile(
    r"\b(?:always|never|must|should|instead|rather|don'?t|not|we (?:use|write|put)|convention|just|only)\b",
    re.IGNORECASE,
)
_MOVING_ON = re.compile(rf"(?:(?:{_THANKS}|{_GO_ON})\W+)*(?:now|next|also|then|and|another)\b", re.IGNORECASE)
# Only what is set off, or is no ordinary word: "it should be shorter" spells out nothing.
_SPELLED_OUT = re.compile(
    r"""\b(?:should (?:just )?(?:be|say|have been)|answer is"""
    r"""|(?:reply|answer) with(?: just| only| exactly)?)"""
    r"""(?::? *["`“]([^"`”<{\n]+)["`”]|: *([^<{\n]+?)| (\S*\d[^\s<{]*?))\.?\Z""",
    re.IGNORECASE,
)
_PATCHED = re.compile(r"^\*\*\* \w+ File: (.+)", re.MULTILINE)
_MOST_EXCHANGES = 6


@dataclass(frozen=True)
class Interaction:
    source: str
    exchanges: Sequence[Exchange]  # the request, and then each correction

    @property
    def request(self) -> str:
        return self.exchanges[0].said

    @property
    def corrections(self) -> list[str]:
        return [exchange.said for exchange in self.exchanges[1:]]

    @property
    def actions(self) -> list[LoggedCall]:
        return [action for exchange in self.exchanges for action in exchange.actions]

    @cached_property
    def id(self) -> str:
        """The same in every log that holds it, as a resumed or forked conversation does."""
        return digest(ascii((self.request, self.exchanges[0].time or self.source)))[:12]

    @property
    def spelled_out(self) -> str:
        """The reply that the last correction dictates, in an interaction that changed no file."""
        if not self.corrections or any(map(paths_written, self.actions)):
            return ""
        found = _SPELLED_OUT.search(self.corrections[-1])
        return next(filter(None, found.groups())) if found else ""

    @property
    def accepted_reply(self) -> str:
        """The user's own words count for more than their silence, which may mean that they gave up."""
        last = self.exchanges[-1]
        return last.reply if last.unsaid and last.reply else self.spelled_out or last.reply

    @cached_property
    def mend(self) -> tuple[LoggedCall, LoggedCall] | None:
        """A command that failed, and a later one like it that worked."""
        commands = [action for action in self.actions if action.command]
        for number, broken in enumerate(commands):
            if broken.failed and broken.result.strip():  # a search that finds nothing fails in silence
                parts = set(re.findall(r"\w{3,}", broken.command))
                for later in commands[number + 1 :]:
                    same_kind = only_looks(later.command) == only_looks(broken.command)
                    if not later.failed and same_kind and parts & set(re.findall(r"\w{3,}", later.command)):
                        return broken, later
        return None


def interactions_in(conversation: Conversation) -> Iterator[Interaction]:
    held: list[Exchange] = []
    start = 0
    for number, exchange in enumerate(conversation.exchanges(), 1):
        if exchange.said.startswith("/") and not (exchange.actions or exchange.reply):
            continue  # a command to the program itself, such as /model
        if held and len(exchange.said) < 80 and not exchange.unsaid and _ASSENT.fullmatch(exchange.said):
            if exchange.actions:  # "go ahead", so the work went on
                actions = [*held[-1].actions, *exchange.actions]
                held[-1] = replace(held[-1], actions=actions, reply=exchange.reply, liked=exchange.liked)
        elif held and _corrects(held, exchange):
            held.append(exchange)
        else:
            if held:
                yield Interaction(f"{conversation.source}#{start}", held)
            held, start = [exchange], number
    if held:
        yield Interaction(f"{conversation.source}#{start}", held)


def gist_of(request: str) -> frozenset[str]:
    """The words that requests of one kind share. What is quoted, or follows a colon, is usually data."""
    lead = re.sub(r'"[^"]*"|`[^`]*`', "", re.split(r":\s|\n", excerpt(request), maxsplit=1)[0])
    return frozenset(words(without_names(lead)) or words(excerpt(request)))


def likeness(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / (len(one | other) or 1)


def _corrects(held: Sequence[Exchange], exchange: Exchange) -> bool:
    """By its words, which are known only in English, or because the agent then redid its work."""
    said, last = exchange.said[:1000], held[-1]
    if last.liked:
        return False
    if exchange.unsaid or _OBJECTION.match(said):
        return True
    if _MOVING_ON.match(said) or len(held) >= _MOST_EXCHANGES:
        return False
    before, after = _written(held), _written([exchange])
    if before and after:
        redone = bool(before & after)
    else:
        replies = (frozenset(words(excerpt(one.reply))) for one in (last, exchange))
        redone = not (before or after) and likeness(*replies) >= 0.5
    states_a_rule = bool(_RULE.search(said)) and not said.endswith("?")
    # Work elsewhere is a correction only if it undoes the earlier work, as a renaming does.
    moved = any(name in action.command for name in before for action in exchange.actions)
    is_related = redone or (states_a_rule and (moved or not (before or after)))
    return is_related and likeness(gist_of(held[0].said), gist_of(said)) < 0.5


def paths_written(action: LoggedCall) -> list[str]:
    if action.name in ("write", "edit"):
        return [str(action.args.get("path"))]
    return _PATCHED.findall(str(action.args.get("input"))) or targets(action.command)


def _written(exchanges: Sequence[Exchange]) -> set[str]:
    actions = (action for exchange in exchanges for action in exchange.actions)
    return {basename(path) for action in actions for path in paths_written(action)}
