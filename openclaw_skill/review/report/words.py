"""What the page's words mean. A page links each one where it is used, and lists those at its end."""

from markupsafe import Markup

from openclaw_skill.graphs.method import StopReason

WORDS = {
    "baseline": "What you had before: the same agent with its earlier skills, or with none.",
    "candidate": "A version of a skill that was tried.",
    "criterion": "One of the several things that a task's check scores.",
    "epoch": "One pass through the train tasks.",
    "family": "A group of tasks of the same kind.",
    "gate": "The rule that keeps a change only if it scores higher on the selection tasks.",
    "held-out": "Kept apart from all learning, so a score on them shows what to expect on new ones.",
    "interval": "The range in which the true gain probably lies. More tasks make it narrower.",
    "judge": "A model that grades what no program can check.",
    "loss": "How far the model is from what it is being taught. Lower is better.",
    "optimizer": "The model that reads failures and writes edits to a skill.",
    "points": "Percentage points: from 40% to 50% is +10 points.",
    "precision": "Of the times that a skill was chosen, the share that were right.",
    "rating": "What the judges think of a skill's text, from 0 to 1. The paper calls it Q.",
    "recall": "Of the times that a skill should have been chosen, the share in which it was.",
    "replayed": "Read back from the run folder, where earlier work stored it, and not paid for again.",
    "reward": "The score of one attempt at a task or subtask, from 0 to 1.",
    "rollout": "One attempt by the agent at one task, with its score.",
    "score": "What a task's check gives an attempt: 0 is wrong, 1 is right, and between is partly right."
    " Over many tasks it is the mean, in percent.",
    "screen": "A cheap first test of a proposal, on the train tasks that it should fix.",
    "selection tasks": "The tasks that decide which changes are kept, also called the val split. Since"
    " changes are picked for doing well on them, expect a lower held-out score.",
    "skill": "Instructions that are added to an agent's prompt when a request calls for them.",
    "subtask": "One step of a task.",
    "tokens": "The pieces of text that models read, write and charge for. One is about four letters.",
    "train tasks": "The tasks that skills are written from.",
    "transfer": "What a skill added to the reward of models that did not write it. The paper calls it Tran.",
    "trial": "One attempt by another model with a candidate skill, to measure its transfer.",
    "unscored": "Without a score because a server, sandbox or check failed, and not the agent.",
    "verified": "The task's own check passed what the chosen steps left behind.",
}
ROLES = {
    "target": "attempts the tasks",
    "optimizer": "writes edits and descriptions",
    "synthesizer": "writes skills from attempts",
    "decomposer": "splits tasks into subtasks",
    "judge": "grades skills or answers",
    "writer": "writes tasks",
    "user": "plays the user",
}
STYLES = {
    "failures": "advice drawn from failed tasks",
    "successes": "advice drawn from solved tasks",
    "contrast": "advice drawn from a failure beside a success",
    "facts": "facts from tool results and corrections",
    "script": "a script for commands that recur",
    "rule": "one rule on the form of the reply",
    "corrections": "failed requests with their right answers",
    "repairs": "errors with the calls that mended them",
    "form": "what the right answers have in common",
    "examples": "train tasks as worked examples",
    "survey": "what the agent found when sent to look around",
    "slow": "lasting advice from comparing two epochs",
    "person": "text that a person wrote",
    "deletion": "one line taken out",
}
STOPS = {StopReason.STALLED: "several steps in a row brought no gain"}
PURPOSES = {
    "generate": "attempt to write a skill from",
    "baseline": "attempt without a skill",
    "transfer": "trial of a candidate",
    "reuse": "trial of an earlier skill",
    "verify": "check of a whole path",
    "train": "train task",
    "val": "selection task",
    "test": "held-out task",
}


class Glossary:
    def __init__(self) -> None:
        self._used: set[str] = set()

    def link(self, word: str, text: str = "") -> Markup:
        self._used.add(word)
        link = Markup('<a class="word" href="#word-{}" title="{}">{}</a>')
        return link.format(word.replace(" ", "-"), WORDS[word], text or word)

    def used(self) -> dict[str, str]:
        return {word: meaning for word, meaning in WORDS.items() if word in self._used}
