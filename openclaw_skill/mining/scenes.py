"""An interaction with all that its task needs, scrubbed. Nothing unscrubbed gets past this module."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from openclaw_skill.mining.interactions import Interaction, interactions_in
from openclaw_skill.mining.survey import Lead
from openclaw_skill.mining.workspace import Rebuilt, note_files, rebuild
from openclaw_skill.rollouts import Json
from openclaw_skill.sandboxes import WORKSPACE
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.skills.words import spelled_words, stem
from openclaw_skill.tools.base import printable

_REFERS_BACK = re.compile(
    r"\b(?:same|again|too|as before|that one|those|likewise|what about)\b", re.IGNORECASE
)
_HOME = re.compile(r"(?<![\w.])/(?:home|Users)/[\w.-]+")
_EARLIER_REQUESTS, _EARLIER_FILES, _NAME_WORDS = 3, 200, 3


@dataclass(frozen=True)
class Scene:
    interaction: Interaction
    workspace: Rebuilt
    history: list[Json]
    fixtures: list[Json] | None


def scenes_of(leads: Sequence[Lead], scrubber: Scrubber) -> dict[str, Scene]:
    """By id, as they were logged. The scrubber reads them all, before it is used on any."""
    wanted: dict[int, list[Lead]] = defaultdict(list)
    for lead in leads:
        wanted[id(lead.conversation)].append(lead)
    scenes = {scene.interaction.id: scene for together in wanted.values() for scene in _reread(together)}
    for scene in scenes.values():
        scrubber.read_files(scene.workspace.files | scene.workspace.doubtful)
        scrubber.read(json.dumps([scene.history, scene.fixtures], ensure_ascii=False))
        for exchange in scene.interaction.exchanges:
            scrubber.read(f"{exchange.said}\n{exchange.reply}")
            for action in exchange.actions:
                scrubber.read(call := json.dumps(action.args, ensure_ascii=False))
                scrubber.read(action.result, call)
    return scenes


def _reread(leads: Sequence[Lead]) -> Iterator[Scene]:
    conversation, left = leads[0].conversation, {lead.source for lead in leads}
    known: dict[str, str] = {}
    earlier: list[Json] = []
    for one in interactions_in(conversation):
        if one.source in left:
            left.remove(one.source)
            if conversation.fixtures is None:
                yield Scene(
                    one, rebuild(one, known), earlier if _REFERS_BACK.search(one.request) else [], None
                )
            else:
                yield Scene(one, Rebuilt(), earlier, [_as_of(tool, one) for tool in conversation.fixtures])
        if not left:
            return
        note_files(known, one)
        known = dict(list(known.items())[-_EARLIER_FILES:])
        # Without the corrections, which would give away what the task is there to test.
        said = {"user": one.request, "assistant": one.exchanges[-1].reply or "Done."}
        earlier = [*earlier, *({"role": role, "content": text} for role, text in said.items())]
        earlier = earlier[-2 * _EARLIER_REQUESTS :]


def _as_of(fixture: Json, one: Interaction) -> Json:
    """The same call may have given another result elsewhere in the conversation."""
    own = [{"args": a.args, "result": a.result} for a in one.actions if a.name == fixture["name"]]
    others = [call for call in fixture["calls"] if all(call["args"] != mine["args"] for mine in own)]
    return fixture | {"calls": [*own, *others]}


def scrubbed(scene: Scene, scrubber: Scrubber) -> Scene:
    """Also moved from the user's folder to the sandbox's."""
    scrub, root = scrubber.numbering(), scene.interaction.exchanges[0].folder.rstrip("/")
    old_place = re.compile(rf"(?<![\w./-]){re.escape(root)}(?![\w-]|\.\w)")

    def clean(text: str) -> str:
        moved = old_place.sub(WORKSPACE, text) if root else text
        return scrub(printable(_HOME.sub("~", moved)))

    return _mapped(scene, clean)


def _mapped(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean(key): _mapped(item, clean) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, clean) for item in value]
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: _mapped(getattr(value, f.name), clean) for f in fields(value)})
    # A card's or a phone's number may be a number in JSON.
    return text if isinstance(value, int) and (text := clean(str(value))) != str(value) else value


def name_family(lead: Lead, request: str) -> None:
    """From a scrubbed request, so that no secret becomes a name."""
    group = lead.group
    if not group.name:
        shared = [word for word in spelled_words(request) if stem(word) in (group.shared or group.gist)]
        group.name = "-".join(list(dict.fromkeys(shared))[:_NAME_WORDS]) or "other"
