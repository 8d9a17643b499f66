"""What a finished search gives to libraries, to SFT and to CSRL."""

from collections.abc import Iterable
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from openclaw_skill.agents.prompt import user_message
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.csts.decomposition import step_task, verifiers_of
from openclaw_skill.graphs.csts.examples import stitch
from openclaw_skill.models import ModelLike
from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Skill, SkillSet
from openclaw_skill.skills.links import link_learned
from openclaw_skill.skills.scope import calibrated_scope
from openclaw_skill.skills.tree import Tree
from openclaw_skill.tasks import Task, TasksLike, load_tasks
from openclaw_skill.tasks.generated import GENERATED, regenerate


@dataclass(frozen=True)
class Example:
    """(T, S*, tau*). The messages open with the task's prompt and hold no skill text."""

    task_id: str
    prompt: str
    skills: SkillSet
    messages: list[BaseMessage]
    tools: list[str]
    rollout: str  # the last step's; `store.conversation(rollout)` is the same work, step by step


@dataclass(frozen=True)
class TrainingLayer:
    """A subtask t_m with its reward, its candidates S_m and its start state."""

    id: str
    task: Task
    skills: SkillSet
    after: str | None


def load_trees(store: RunStore) -> list[Tree]:
    """The trees of the store's current job, by task id."""
    return [Tree.model_validate(data) for _, data in sorted(store.records("tree").items())]


def path_skills(store: RunStore, tree: Tree, requests: Iterable[str] = ()) -> SkillSet:
    """S*, marked so that a request like the tree's, or like one of `requests`, gets it whole and in order."""
    scope = calibrated_scope([tree.prompt, *requests])
    return link_learned([store.skill(version) for version in tree.skills], scope, store.job_id[:12])


def example_of(store: RunStore, tree: Tree) -> Example:
    messages = stitch(user_message(tree.prompt), [store.messages(link.rollout) for link in tree.path])
    last = store.rollout(tree.path[-1].rollout)
    return Example(
        tree.task, tree.prompt, SkillSet(map(store.skill, tree.skills)), messages, [*last.tools], last.key
    )


def sft_examples(store: RunStore) -> list[Example]:
    """D_SFT: one example for each tree whose stitched trajectory passed the task's real verifier."""
    return [example_of(store, tree) for tree in load_trees(store) if tree.status == "verified"]


def training_layers(
    store: RunStore, tasks: TasksLike | None = None, finisher: ModelLike | None = None
) -> list[TrainingLayer]:
    """The layers along each tree's path, and the one where it got stuck.

    Verifiers are code and are not stored, so `tasks` are loaded again: by default from where the search
    got them. `finisher` scores the steps that have no check, and is by default the search's synthesizer.
    """
    config = next(job.config for job in store.jobs() if job.id == store.job_id)
    source = config["tasks"] if tasks is None else tasks
    generated = isinstance(source, str) and source.startswith(GENERATED)
    loaded = regenerate(str(source)) if generated else load_tasks(source)
    known = {(task.id, task.prompt): task for task in loaded}
    layers = []
    for tree in load_trees(store):
        if (task := known.get((tree.task, tree.prompt))) is None:
            raise InputError(f"{loaded.name} does not hold task {tree.task} as it was searched")
        if tasks is None and tree.verifiers not in (None, verifiers_of(task)):
            raise InputError(
                f"task {task.id} was searched with another verifier than it loads with: pass the tasks"
            )
        starts = [None, *(link.rollout for link in tree.path)]
        for layer in (layer for layer in tree.layers if layer.after in starts):
            subtask = step_task(task, tree.steps, layer.depth, finisher or config["synthesizer"])
            skills: dict[str, Skill] = {n.skill: store.skill(n.skill) for n in layer.nodes if n.skill}
            if skills:
                layers.append(
                    TrainingLayer(f"{tree.task}/{layer.id}", subtask, SkillSet(skills.values()), layer.after)
                )
    return layers
