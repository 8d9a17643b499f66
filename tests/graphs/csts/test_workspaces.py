"""Searches in the real sandbox: start states, subtask rewards, and what training gets."""

import json
from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from skills_ref import validate

from openclaw_skill.agents import ModelAgent
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.csts import search, sft_examples, training_layers
from openclaw_skill.graphs.csts.examples import stitch, worked_example
from openclaw_skill.graphs.csts.naming import pattern_of
from openclaw_skill.rollouts import Request, Run, RunStore
from openclaw_skill.skills import load_skills
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks import Command, Subtask, Task, load_tasks
from openclaw_skill.tasks.generated import generate_tasks
from tests.support.learnable import learner, write_tasks
from tests.support.models import IMPATIENT, Scripted, text_of, tool_call
from tests.support.search import shell_model, staff

PLAN = [
    {"name": "Make draft", "instruction": "Write the draft.", "done_when": "the draft is written"},
    {"name": "Publish", "instruction": "Publish the draft.", "done_when": "it is published"},
]
PUBLISH = Task(
    "Get a greeting published.", id="greet", verifier=Command("grep -qx hello final"), tools=["exec"]
)
QUICK = {"retries": 0, "backtracks": 0}


def writer(name, greeting):
    def script(messages):
        if isinstance(messages[-1], ToolMessage):
            return "Done."
        publish = "Publish the draft" in messages[-1].text
        return tool_call("exec", command="cp draft final" if publish else f"echo {greeting} > draft")

    return Scripted(script=script, model=name)


def planner(plan=PLAN):
    """The synthesizer in all of its roles: it also decomposes, finishes and grades."""
    others, finisher = staff().script, writer("finisher", "unused").script

    def script(messages):
        text = text_of(messages)
        if text.startswith("Split the task"):
            return json.dumps({"steps": plan})
        if text.startswith("Grade an agent"):
            return json.dumps({"reason": "read it", "scores": [float("echo hello" in text)]})
        return finisher(messages) if "Finish the task" in text else others(messages)

    return Scripted(script=script, model="planner")


@pytest.mark.parametrize("reward", ["finisher", "judge"])
async def test_a_model_decomposes_and_unchecked_steps_get_a_reward(grow, reward):
    models, settings = [writer("wrong", "bye"), writer("right", "hello")], {"finisher": reward == "finisher"}
    result = await grow([PUBLISH], models, synthesizer=planner(), judges=[staff()], settings=settings)
    [tree] = result.trees
    assert [(step.prompt, step.reward) for step in tree.steps] == [
        ("Write the draft.", reward),
        ("Publish the draft.", "checker"),
    ]
    assert [attempt.reward for attempt in tree.layers[0].attempts] == [0, 1]
    assert tree.status == "verified"
    with RunStore(result.out) as store:
        start = store.snapshot(store.rollout(tree.layers[1].after).snapshot)
        assert start.files() == {"draft": b"hello\n"}  # nothing of the finisher's
        assert PUBLISH.prompt in store.messages(tree.path[0].rollout)[0].text


async def test_a_task_that_cannot_be_decomposed_is_one_step(grow):
    models = [writer("a", "hello > final; echo"), writer("b", "bye")]
    [tree] = (await grow([PUBLISH], models, synthesizer=planner([]), judges=[staff()])).trees
    assert ([step.prompt for step in tree.steps], tree.status) == ([PUBLISH.prompt], "verified")


async def test_each_model_gets_its_own_fork_with_the_winners_modes_and_times(grow):
    def model(name):
        def script(messages):
            if isinstance(messages[-1], ToolMessage):
                return "Done."
            first = f"echo {name} > f; chmod 750 f; touch -d @86400 f"
            return tool_call("exec", command=f"touch {name}.mark" if "Mark" in messages[-1].text else first)

        return Scripted(script=script, model=name)

    intact = Command("test \"$(stat -c '%a %Y' f) $(ls *.mark | wc -l)\" = '750 86400 1'")
    steps = [Subtask("Make f.", Command("test -x f")), Subtask("Mark it.")]
    task = Task("Make f. Mark it.", subtasks=steps, verifier=intact, tools=["exec"])
    [tree] = (
        await grow([task], [model("a"), model("b")], synthesizer=staff(), judges=[staff()], preset="paper")
    ).trees
    assert [attempt.reward for attempt in tree.layers[1].attempts] == [1, 1]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    tasks = generate_tasks(["logs", "git"], train=2, val=0, test=0)
    models = [
        shell_model("learner", tasks),
        shell_model("teacher", tasks, knows={"filter-lines", "count-lines"}),
    ]
    out = tmp_path_factory.mktemp("search")
    search(tasks, models, synthesizer=staff(), judges=[staff()], settings=QUICK, out=out, patience=IMPATIENT)
    return tasks, models, out


def test_only_verified_paths_become_sft_examples(searched):
    tasks, _, out = searched
    with RunStore(out) as store:
        examples = sft_examples(store)
    assert [example.task_id for example in examples] == ["logs-train-0", "logs-train-1"]
    example = examples[0]
    assert [skill.name for skill in example.skills] == ["filter-lines", "count-lines"]
    assert [message.type for message in example.messages] == ["human", "ai", "tool", "ai", "tool", "ai"]
    assert (example.messages[0].text, example.tools) == (tasks.train[0].prompt, ["exec"])
    assert "Example request" not in text_of(example.messages)


async def test_csrl_can_run_any_layer_of_a_stored_search(searched):
    _, (student, _), out = searched
    async with Run(out) as run:
        layer = next(layer for layer in training_layers(run.store) if layer.id == "logs-train-0/1")
        agent = ModelAgent(student)
        rollouts = await run.rollouts(Request(layer.task, agent, [s], 5, layer.after) for s in layer.skills)
    # The losers are there too, and only the worked example helps this model.
    assert [rollout.score for rollout in rollouts] == [s.body.startswith("Example") for s in layer.skills]
    assert len(layer.skills) > 1 and any(rollout.score for rollout in rollouts)


def test_csrl_refuses_tasks_that_have_changed(searched):
    tasks, _, out = searched
    with RunStore(out) as store, pytest.raises(InputError, match="as it was searched"):
        training_layers(store, [replace(task, prompt="Something else.") for task in tasks])


async def test_csrl_never_reloads_tasks_with_another_verifier(grow, tmp_path):
    tasks = load_tasks(write_tasks(tmp_path / "tasks.csv", range(2)), verifier="f1")
    result = await grow(tasks, [learner()], synthesizer=staff(), judges=[staff()])
    with RunStore(result.out) as store:
        with pytest.raises(InputError, match="another verifier"):
            training_layers(store)
        assert [layer.task for layer in training_layers(store, tasks)] == list(tasks)


def test_every_exported_folder_is_a_valid_agent_skill(searched):
    folders = list((searched[2] / "skills").iterdir())
    assert len(folders) == 4
    assert [validate(folder) for folder in folders] == [[]] * 4


def test_a_worked_example_says_what_it_is_for_without_its_own_values(searched):
    described = {skill.name: skill.description for skill in load_skills(searched[2] / "skills")}
    occasion = "Use it when a request calls for this step. It shows a worked example."
    assert described["count-lines"] == f"Write the number of lines in a file to a file. {occasion}"
    assert described["filter-lines"] == f"Save the lines of a file that contain ... to a file. {occasion}"


@pytest.mark.parametrize(
    ("request_", "others", "pattern"),
    [
        ("Mail ann.lee@acme-corp.com the notes of Ann Lee.", [], "Mail ... the notes of ..."),
        ('Commit with the message "fix the build".', [], "Commit with the message ..."),
        (
            "Replace iris with rose in a.conf.",
            ["Replace oak with elm in b.conf."],
            "Replace ... with ... in a file",
        ),
        ("my rash itches", ["Where is Paris?", "Who wrote it?"], ""),
    ],
)
def test_a_pattern_keeps_nothing_that_is_particular_to_one_request(request_, others, pattern):
    assert pattern_of(request_, others, Scrubber()) == pattern


def test_a_reply_that_closed_a_step_opens_the_next():
    call = tool_call("exec", command="ls")
    parts = [[HumanMessage("One."), AIMessage("First done.")], [HumanMessage("Two."), call]]
    request, reply = stitch(HumanMessage("Both."), parts)
    assert (request.text, reply.text, reply.tool_calls) == ("Both.", "First done.", call.tool_calls)


def test_a_worked_example_holds_commands_but_no_results():
    command = "echo '```' > $x"
    messages = [tool_call("exec", command=command), ToolMessage("secret", tool_call_id="1")] * 2
    text = worked_example(
        "Do $it.", [*messages, tool_call("read", path="a"), AIMessage("It is 5.")], False, Scrubber()
    )
    assert text == f'Example request: Do $it.\n````bash\n{command}\n````\n```\nread {{"path": "a"}}\n```'
