"""Before the gate, the optimizer may rewrite the learned prose as one document, if that loses nothing."""

from collections.abc import Sequence
from itertools import chain, combinations, zip_longest

from openclaw_skill.graphs.skillopt import spending
from openclaw_skill.graphs.skillopt.context import SkillOptJob, on_train, scores_of, write
from openclaw_skill.graphs.skillopt.repeats import is_prose, paragraphs_of
from openclaw_skill.graphs.skillopt.state import (
    Patch,
    SkillOptState,
    Update,
    analysis_of,
    edits_of,
    patch_of,
    single_edits,
)
from openclaw_skill.graphs.skillopt.updates import candidate
from openclaw_skill.graphs.skillopt.views import fit, section
from openclaw_skill.skills.edits import APPLIED, DOCUMENT, Edit
from openclaw_skill.skills.words import words

STYLE = "consolidate"
_MANY_NOTES = 8
_OVERLAP = 0.5  # the share of a note's words that another has too
_FEWEST_WORDS = 4  # below that, one shared word looks like an overlap
_WORDS_KEPT = 0.6
_EVIDENCE = 8  # train tasks
_HAND_WRITTEN_TOKENS = 1500


def is_untidy(job: SkillOptJob, state: SkillOptState) -> bool:
    """There are new notes, and they are many or overlap: two that repeat or contradict share words."""
    settings = job.method.settings
    if not (settings.consolidate and settings.mode == "patch" and spending.spare(job) >= _EVIDENCE):
        return False
    new = [set(words(_text(note))) for note in _notes(job, state, state["patches"])]
    old = [set(words(_text(note))) for note in _notes(job, state, state["kept"]["patches"])]
    pairs = chain(combinations(new, 2), ((one, other) for one in new for other in old))
    sizes = ((len(one & other), min(len(one), len(other))) for one, other in pairs)
    overlap = any(size >= _FEWEST_WORDS and shared >= _OVERLAP * size for shared, size in sizes)
    return overlap or len(new) >= _MANY_NOTES


async def consolidate(job: SkillOptJob, state: SkillOptState) -> SkillOptState:
    """Examples, code and what the user wrote are no part of it."""
    old, new = (_notes(job, state, patches) for patches in (state["kept"]["patches"], state["patches"]))
    notes = "\n\n".join(map(_text, [*old, *new]))
    given = section(
        "The guide already has this part, which stays:", fit(job.skills[0].body, _HAND_WRITTEN_TOKENS)
    )
    text = await write(job, "consolidate", given=given, notes=notes)
    had = set(words(notes))
    if (
        not text
        or len(had.intersection(words(text))) < _WORDS_KEPT * len(had)
        or len(text) > 1.3 * len(notes) + 40
    ):
        return {}
    removals = [Edit("delete", anchor=_text(note)) for note in old]
    fixed = list(
        dict.fromkeys(filter(None, chain(*zip_longest(*(n.get("fixed", ()) for n in (*new, *old))))))
    )
    rewrite = patch_of(STYLE, *removals, *(Edit("append", part) for part in _sections(text)))
    rewrite |= {
        "fixed": fixed,
        "analysis": analysis_of(*new),
        "seen": [t for n in new for t in n.get("seen", ())],
    }
    tidy = candidate(
        job, state, "step", [rewrite, *(p for p in single_edits(*state["patches"]) if p not in new)]
    )
    is_whole = all(edit["status"] == APPLIED for edit in tidy["update"]["edits"] if edit["op"] == "delete")
    if not is_whole or await _loses(job, state, Update(**tidy["update"]), fixed[: max(_EVIDENCE, len(new))]):
        job.run.say("The optimizer's tidier text loses something, so the edits stay as they are")
        return {}
    return tidy | {"joined": state["patches"]}


async def _loses(job: SkillOptJob, state: SkillOptState, tidy: Update, tasks: Sequence[str]) -> bool:
    """On the train tasks that the notes fixed. Without the rollouts to tell, it is taken to."""
    joined, rewritten = map(job.run.store.skill, (state["update"]["candidate"], tidy.candidate))
    if rewritten.content == joined.content:
        return False
    if not tasks or job.cost(trial := on_train(job, rewritten, tasks)) > spending.spare(job):
        return True
    after = await scores_of(job, trial)
    doubtful = on_train(job, joined, [task for task in after if after[task] < 1])
    if len(after) < len(tasks) or job.cost(doubtful) > spending.spare(job):
        return True
    return sum(score - after[task] for task, score in (await scores_of(job, doubtful)).items()) > 0


def _notes(job: SkillOptJob, state: SkillOptState, patches: Sequence[Patch]) -> list[Patch]:
    """The prose that the optimizer added, and that still stands as it wrote it."""
    body = job.run.store.skill(state["update"]["candidate"]).body
    model_free = {style.name for style in job.method.styles if not style.needs_model}
    return [
        patch
        for patch in single_edits(*patches)
        for edit in edits_of(patch)
        if patch["style"] not in model_free and edit.path == DOCUMENT and edit.op in ("append", "insert")
        if is_prose(edit.text) and "{baseDir}" not in edit.text and body.count(edit.text.strip()) == 1
    ]


def _text(note: Patch) -> str:
    return edits_of(note)[0].text.strip()


def _sections(text: str) -> list[str]:
    """Paragraphs, each with its heading, so that pruning can still weigh them one by one."""
    parts: list[str] = []
    for paragraph in paragraphs_of(text):
        if parts and parts[-1].rpartition("\n")[2].startswith("#"):
            parts[-1] += f"\n\n{paragraph}"
        else:
            parts.append(paragraph)
    return parts
