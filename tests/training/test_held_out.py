"""Training from any run and on any agent, validation, and the verdict."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from typer.testing import CliRunner

from openclaw_skill import Skill, SkillSet, Task, TaskSet, evaluate, optimize
from openclaw_skill.cli.train import app
from openclaw_skill.errors import FatalError, InputError
from openclaw_skill.rollouts import RunStore
from openclaw_skill.training import TrainResult, load_examples, train_csrl, train_sft
from openclaw_skill.training.material import Material
from openclaw_skill.training.sft import SkillSFTTrainer
from tests.support.models import Scripted, tool_call
from tests.training.demonstrations import QUICK, scored
from tests.training.groups import interrupted

WORDS = "apple bridge candle desert engine forest garden harbor island jungle kettle lamp meadow nest oak"
ASKED = [Task(f"{word}?", ["y"], id=word) for word in WORDS.split()]
SPLIT = TaskSet(ASKED[:4], ASKED[4:7], ASKED[7:])
YES = [{"messages": [("user", task.prompt), ("assistant", "y")]} for task in SPLIT.train]
LEARNS = {"learning_rate": 0.02, "bf16": False, "max_reply_tokens": 2}


def prompts(examples):
    return {
        message["content"] for one in examples for message in one["messages"] if message["role"] == "user"
    }


def task_file(path):
    path.write_text("\n".join(json.dumps({"id": t.id, "text": t.prompt, "answer": "y"}) for t in ASKED))
    return path


def test_a_model_that_learned_is_proven_against_its_base(base, out):
    result = train_sft(YES, base, out=out, tasks=SPLIT, epochs=40, **LEARNS)
    assert (result.verdict, result.test["baseline"], result.test["tasks"]) == ("improved", 0, 8)
    assert str(result).startswith("improved: 0.0% -> ") and result.to_json()["verdict"] == "improved"
    assert TrainResult.load(out) == result
    assert evaluate(SPLIT, result.model, out=out / "eval").score == result.test["score"]


@pytest.mark.parametrize("stop", [None, 3])
def test_the_best_weights_in_validation_are_saved(base, tmp_path, monkeypatch, stop):
    scores = {0: 0.9, 1: 0.2, 2: 0.8, 3: 0.1, 4: 0.3}
    monkeypatch.setattr(
        "openclaw_skill.training.validation.Validation._validate",
        lambda self: scores[self.trainer.state.global_step],
    )
    settings = LEARNS | {
        "trainer_args": {"lr_scheduler_type": "constant", "save_steps": 1},
        "final_test": False,
    }
    train = partial(train_sft, YES, base, tasks=SPLIT, validate_every=1, **settings)
    if stop:
        with interrupted(SkillSFTTrainer, stop):
            train(out=tmp_path / "best", epochs=4)
    best, short = train(out=tmp_path / "best", epochs=4), train(out=tmp_path / "short", epochs=2)
    assert (best.step, [logged["validation"] for logged in best.history]) == (2, [0.2, 0.8, 0.1, 0.3])
    assert len({(one.folder / "model.safetensors").read_bytes() for one in (best, short)}) == 1


def test_rollouts_are_kept_by_split_without_their_token_ids(base, out):
    tasks = TaskSet(*([scored(t.prompt) for t in split] for split in (ASKED[:4], ASKED[4:7], ASKED[7:])))
    train_csrl(
        tasks, base, out=out, skills=[[Skill("a", "A.", "Be brief.")], []], **QUICK | {"final_test": True}
    )
    with RunStore(out / "rollouts") as store:
        rollouts = list(store.rollouts())
        for split in ("train", "val", "test"):
            kept = {one.task_id for one in rollouts if one.tags["split"] == split}
            assert kept == {task.id for task in getattr(tasks, split)}
        assert all(
            old.skills == new.skills
            for pair in store.record("test", "test")["pairs"]
            for old, new in [map(store.rollout, pair)]
        )
        assert list(store.records("validation")) == ["0", str(store.jobs()[0].result["step"])]
        assert not any(
            "token_ids" in m.response_metadata for one in rollouts for m in store.messages(one.key)
        )


def test_an_evaluation_of_all_tasks_gives_only_its_train_split(tmp_path, out):
    evaluate(ASKED, Scripted(script=lambda _: "y"), out=out)
    splits = TaskSet(unsplit=ASKED).for_learning()
    assert prompts(load_examples(out, tasks=ASKED)) == {task.prompt for task in splits.train}
    assert Material(out, ASKED).held_out().tasks.test == splits.test
    with pytest.raises(InputError, match="pass the tasks"):
        load_examples(out)


def test_an_evaluation_of_the_test_split_gives_nothing_even_if_ids_repeat(out):
    tasks = TaskSet(*([replace(t, id=str(n)) for n, t in enumerate(ASKED[start::3])] for start in range(3)))
    evaluate(tasks, Scripted(script=lambda _: "y"), out=out)
    with pytest.raises(InputError, match="Test tasks are never trained on"):
        load_examples(out, tasks=tasks)


def test_an_optimization_gives_its_own_train_split_with_or_without_the_tasks(out):
    model = Scripted(script=lambda messages: "n" if len(messages[-1].text) % 3 == 0 else "y")
    optimize(ASKED, model, skill=Skill("say", "Any.", "Say y."), seed=3, max_rollouts=60, out=out)
    splits = TaskSet(unsplit=ASKED).for_learning(3)
    solved = {task.prompt for task in splits.train if len(task.prompt) % 3}
    assert prompts(load_examples(out)) == prompts(load_examples(out, tasks=ASKED)) == solved
    assert [one.task for one in Material(out, ASKED).exercises()] == splits.train


def test_rows_that_ask_what_is_held_out_are_left_out():
    rows = [{"messages": [("user", task.prompt.upper()), ("assistant", "y")]} for task in SPLIT]
    assert prompts(load_examples(rows, tasks=SPLIT)) == {task.prompt.upper() for task in SPLIT.train}


def test_tools_come_from_a_tasks_environment(out):
    @tool
    def look_up(word: str) -> str:
        """Find a word."""
        return "y"

    @asynccontextmanager
    async def dictionary():
        yield SimpleNamespace(tools=[look_up])

    tasks = [
        replace(task, environment=dictionary, history=[("user", "Hi"), ("ai", "Hello")]) for task in ASKED
    ]
    model = Scripted(
        script=lambda messages: "y" if messages[-1].type == "tool" else tool_call("look_up", word="a")
    )
    evaluate(tasks, model, out=out)
    example, *_ = load_examples(out, tasks=tasks)
    assert [schema["function"]["name"] for schema in example["tools"]] == ["look_up"]
    assert [m.get("weight") for m in example["messages"] if m["role"] == "assistant"] == [0, None, None]


def planner(model):
    """Its plan never reaches the state."""

    def answer(state):
        plan = model.invoke([*state["messages"], ("user", "Plan.")])
        return {"messages": [model.invoke([*state["messages"], ("user", f"Follow {len(plan.text)}.")])]}

    return StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile()


def test_every_call_of_a_users_graph_is_trained_on(base, out, monkeypatch):
    from openclaw_skill.training import objective

    seen, usual = [], objective.weighted_rows
    monkeypatch.setattr(
        objective, "weighted_rows", lambda batch, **how: usual(seen.extend(batch) or batch, **how)
    )
    tasks = TaskSet([scored(task.prompt) for task in ASKED[:2]])
    result = train_csrl(tasks, base, out=out, agent=planner, epochs=2, **QUICK | {"refills": 0})
    assert [sum(len(row.actions) for row in one.rows) for one in seen] == [2] * 8
    assert all(step["sampling/mismatch"] < 1e-3 and step["grad_norm"] > 0 for step in result.history)


def test_an_agent_that_ignores_its_model_is_refused(base, out):
    with pytest.raises(FatalError, match="never called the model"):
        train_csrl(TaskSet(ASKED), base, out=out, agent=lambda _: lambda prompt: "y", **QUICK)


def test_the_command_trains_on_a_task_file_and_prints_the_verdict(base, out, tmp_path):
    SkillSet([Skill("brief", "Any.", "Be brief.")]).save(tmp_path / "brief")
    arguments = [
        "csrl",
        task_file(tmp_path / "t.jsonl"),
        "--question-column",
        "text",
        "--model",
        base,
        "--out",
        out,
    ]
    arguments += [
        "--skill",
        tmp_path / "brief",
        "--agent",
        f"{__file__}:planner",
        "--set",
        "max_reply_tokens=2",
    ]
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    printed = json.loads(result.stdout)
    assert (printed["verdict"], printed["baseline"], printed["score"]) == ("unproven", 0, 0)
