"""Does a logged interaction's work again in the sandbox, to learn what the user rejected and accepted."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from posixpath import basename
from typing import Any

from openclaw_skill.graphs.method import Job
from openclaw_skill.mining.checks import Accepted, Product, required_calls
from openclaw_skill.mining.conversation import LoggedCall
from openclaw_skill.mining.expectations import Grounds, added_lines, unreachable
from openclaw_skill.mining.proof import REPLAYED, Effect, Playback, Unproven, changed, play, valid_task
from openclaw_skill.mining.scenes import Scene
from openclaw_skill.mining.shell import only_looks, runs_tests
from openclaw_skill.rollouts import Json
from openclaw_skill.sandboxes import WORKSPACE
from openclaw_skill.tasks.transcript import shorten

_FROM_ELSEWHERE = re.compile(
    r"web|mcp|browser|message|cron|automations|spawn|^(?:agent|task)$", re.IGNORECASE
)
_COMMAND_SECONDS, _ERROR_CHARACTERS, _LARGEST_RESULT = 60, 300, 100_000


@dataclass(frozen=True)
class Replayed:
    row: Json  # all but the check
    work: Accepted
    good: Playback
    rejected: Playback | None


async def replay(job: Job[Any], scene: Scene) -> Replayed:
    one = scene.interaction
    row: Json = {
        "question": one.request.replace(f"{WORKSPACE}/", ""),
        "history": scene.history,
        "files": scene.workspace.files,
        "setup": scene.workspace.setup,
        "fixtures": scene.fixtures,
        "correction": "\n".join(one.corrections) or _repair(scene),
    }
    if scene.fixtures is None:
        return await _in_workspace(job, scene, row)
    first, reply = one.exchanges[0], one.accepted_reply
    grounds = _grounds(scene, [action.result for action in one.actions])
    calls = [(action.name, action.args) for action in one.actions]
    final = next((exchange.actions for exchange in reversed(one.exchanges) if exchange.actions), [])
    row["tool_calls"] = required_calls([(a.name, a.args) for a in final if not a.failed], grounds)
    rejected = Playback(calls[: len(first.actions)], first.reply) if one.corrections else None
    before = Product({}, (), first.reply) if rejected else None
    work = Accepted({}, Product({}, (), reply), before, grounds, (), ())
    return Replayed(row, work, Playback(calls, reply), rejected)


async def _in_workspace(job: Job[Any], scene: Scene, row: Json) -> Replayed:
    one = scene.interaction
    if outside := [action.name for action in one.actions if _FROM_ELSEWHERE.search(action.name)]:
        raise Unproven("it needs tools that a sandbox lacks", outside[0])

    async def redo(playback: Playback) -> Effect:
        return await play(job, valid_task(row | {"answer": "-"}), playback)

    good = _playback(one.actions, one.accepted_reply)
    steps = [action for action in one.actions if _is_replayed(action)]
    done = await redo(good)
    if inputs := {path: text for path, text in scene.workspace.doubtful.items() if path not in done.files}:
        row["files"] = row["files"] | inputs
        done = await redo(good)
    pairs = list(zip(steps, done.results, strict=True))
    for step, result in pairs:
        if result.status == "error" and not step.failed and not _is_aside(step):
            raise Unproven("its work cannot be done again from the log", f"{step.name}: {result.text}")
    start, first = row["files"], one.exchanges[0]
    rejected = _playback(first.actions, first.reply) if one.corrections else None
    product = _product(start, done, good.reply)
    grounds = _traced(scene, start, product, [(step.command, result.text) for step, result in pairs])
    worked = [step.command for step, result in pairs if step.command and result.status != "error"]
    once_failed = {step.command for step in steps if step.failed}
    tests = [command for command in worked if runs_tests(command) or command in once_failed]
    before = _product(start, await redo(rejected), rejected.reply) if rejected else None
    work = Accepted(start, product, before, grounds, worked, tests)
    if work.unnamed:
        row["question"] += f"\n\nSave the result as {' and '.join(work.unnamed)}."
    return Replayed(row, work, good, rejected)


def _traced(
    scene: Scene, start: Mapping[str, str], product: Product, outputs: Sequence[tuple[str, str]]
) -> Grounds:
    """Raises `Unproven` if the result holds something that no rollout could find."""
    own = [basename(path) for path in product.files if path not in start]

    def is_input(call: str) -> bool:
        """What the agent printed of its own files says nothing of where their contents came from."""
        return bool(call) and not any(name in call for name in own)

    grounds = _grounds(scene, [*start, *start.values(), *(text for call, text in outputs if is_input(call))])
    actions = scene.interaction.actions
    recorded = "\n".join(one.result for one in actions if not one.failed and is_input(str(one.args)))
    written = "\n".join(added_lines(start.get(path, ""), text) for path, text in product.files.items())
    if lost := unreachable(written if product.files else product.reply, recorded, grounds):
        raise Unproven("it draws on files that the log does not hold", lost[0])
    return grounds


def _is_replayed(action: LoggedCall) -> bool:
    """A command that failed may have done part of its work."""
    return action.name in REPLAYED and bool(action.command or not action.failed)


def _is_aside(step: LoggedCall) -> bool:
    """Such steps often need the rest of the project, and the result does not depend on them."""
    if step.command:
        return only_looks(step.command) or runs_tests(step.command)
    path = str(step.args.get("path"))
    return path.startswith(("/", "~")) and not path.startswith(WORKSPACE)


def _playback(actions: Sequence[LoggedCall], reply: str) -> Playback:
    def arguments(step: LoggedCall) -> Json:
        return step.args | ({"timeoutSeconds": _COMMAND_SECONDS} if step.command else {})

    steps = list(filter(_is_replayed, actions))
    return Playback([(step.name, arguments(step)) for step in steps], reply, bool(steps))


def _product(start: Mapping[str, str], effect: Effect, reply: str) -> Product:
    paths = changed({path: text.encode() for path, text in start.items()}, effect.files)
    texts = {path: effect.files[path].decode(errors="replace") for path in paths}
    files = {path: text for path, text in texts.items() if "\0" not in text and len(text) <= _LARGEST_RESULT}
    return Product(files, sorted(start.keys() - effect.files.keys()), reply)


def _grounds(scene: Scene, seen: Sequence[str]) -> Grounds:
    one = scene.interaction
    asked = "\n".join([*(message["content"] for message in scene.history), one.request])
    dates = [day for day in (one.exchanges[0].time[:10], date.today().isoformat()) if day]
    return Grounds(asked, "\n".join(one.corrections), "\n".join(seen).strip(), dates)


def _repair(scene: Scene) -> str:
    if not (mend := scene.interaction.mend):
        return ""
    broken, mended = (shorten(action.command, _ERROR_CHARACTERS) for action in mend)
    return f"`{broken}` failed ({shorten(mend[0].result.strip(), _ERROR_CHARACTERS)}), and `{mended}` worked."
