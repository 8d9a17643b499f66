"""What the gate decided about edits, sets of skills and remedies, each with a sentence of why."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from openclaw_skill.rollouts import Json

_STAGES = {
    "start": "Start",
    "slow": "Look back over the epoch",
    "prune": "Take an edit out",
    "retry": "Best proposal alone",
    "change": "A person's change",
}
_FORMS = {
    "path": "The skills along a tree's path",
    "whole example": "A tree's path as one worked example",
    "refined": "The skills after editing",
    "all skills": "All the skills together",
}
_REMEDIES = {
    "new description": "A new description for {}",
    "edit": "An edit to {}",
    "removal": "Removing {}",
    "new skill": "A new skill",
    None: "A remedy for {}",
}


class Ruling(NamedTuple):
    subject: str
    label: str
    tone: str
    why: str


def by_series(updates: dict[str, Json]) -> list[dict[int, Json]]:
    """The updates of each skill that was trained, by their number on the page.

    An id's prefix tells apart skills that share a name, as those of two families may.
    """
    series: dict[str, dict[int, Json]] = defaultdict(dict)
    for number, (key, update) in enumerate(updates.items()):
        own = series[key.rpartition("/")[0]]
        if not own or update["stage"] != "start":  # a second pass starts where the first ended
            own[number] = update
    return list(series.values())


def on_update(update: Json) -> Ruling:
    stage, decision, reason = (str(update[name]) for name in ("stage", "decision", "reason"))
    subject = _STAGES.get(stage) or f"Step {update['step']}"
    if stage == "start":
        score = "" if update["score"] is None else f" It scored {update['score']:.1%} on the selection tasks."
        return Ruling(subject, "start", "plain", f"The skill before any edit.{score}")
    if decision not in ("accepted", "rejected"):
        label = {"empty": "no change", "unscored": "not measured"}.get(decision, decision)
        return Ruling(subject, label, "plain", reason)
    found = reason.removesuffix(".").replace("A second look", "More attempts")
    if stage == "prune":
        without = f"Without the text, {found[:1].lower()}{found[1:]}"
        if decision == "accepted":
            return Ruling(subject, "taken out", "good", f"{without}, so the text is not needed.")
        return Ruling(subject, "text stays", "plain", f"{without}, so the text stays.")
    if decision == "accepted":
        return Ruling(subject, "kept", "good", f"{found}, so it replaced the skill before it.")
    is_tie = update["after"] is not None and update["after"] == update["before"] == update["score"]
    ending = "and a tie is not enough" if is_tie else "so the skill stayed as it was"
    return Ruling(subject, "rejected", "bad", f"{found}, {ending}.")


def on_admission(record: Json) -> Ruling:
    form, passed = str(record["form"]), record["passed"]
    if record["stage"] == "admit" and form.startswith("without "):
        name = form.removeprefix("without ")
        if passed:
            return Ruling(
                name, "left out", "plain", f"It is not needed: without it the score {_went(record)}."
            )
        why = f"It is needed: without it the score {_went(record)}." if record["compared"] else ""
        return Ruling(name, "kept", "good", _outage(record) or why)
    subject = _FORMS.get(form, form)
    return Ruling(subject, *(("kept", "good") if passed else ("rejected", "bad")), _why(record))


def on_remedy(remedy: Json, admission: Json | None) -> Ruling:
    subject = _REMEDIES.get(remedy["remedy"], "{}").format(blamed(remedy) or "a gap")
    if admission is None:
        why = "No change was found that could be put to the selection tasks."
        return Ruling(subject, "none found", "plain", why)
    if admission["passed"] and not remedy["kept"]:
        return Ruling(
            subject, "refused", "plain", f"A person refused it, though the score {_went(admission)}."
        )
    return on_admission(admission)._replace(subject=subject)


def blamed(remedy: Json) -> str:
    name, comma, _ = remedy["laid_to"].partition(",")
    return name if comma else ""


def admission_of(remedy: Json, admissions: Sequence[Json]) -> Json | None:
    wanted = f"{remedy['remedy']} {blamed(remedy)}".strip(), remedy["before"], remedy["after"]
    return next((one for one in admissions if (one["form"], one["before"], one["after"]) == wanted), None)


def _why(record: Json) -> str:
    if outage := _outage(record):
        return outage
    if not record["compared"]:
        return "It was not run, since the skills before it already solve every selection task."
    enough = (
        ", and a tie is not enough" if record["before"] == record["after"] and not record["passed"] else ""
    )
    return f"The score {_went(record)}{enough}."


def _outage(record: Json) -> str:
    return "Outages left most selection tasks unscored, so nothing changed." if record.get("unscored") else ""


def _went(record: Json) -> str:
    before, after, count = record["before"], record["after"], record["compared"]
    tasks = f"on {count:,} selection task{'' if count == 1 else 's'}"
    if before is None or after is None:
        return "could not be compared"
    if before == after:
        return f"stayed at {after:.1%} {tasks}"
    return f"{'rose' if after > before else 'fell'} from {before:.1%} to {after:.1%} {tasks}"
