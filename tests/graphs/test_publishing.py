"""What `optimize`, `search` and `learn` return can be deployed beside other skills, and published.

Every key and number here is made up.
"""

import json
import re
from dataclasses import replace

import pytest

from openclaw_skill import Library, Skill, SkillIndex, Task, TaskSet, evaluate, learn, optimize, search
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.learn.families import without_held_out
from openclaw_skill.graphs.skillopt.start import starting_skill
from openclaw_skill.skills import SkillSet
from openclaw_skill.skills.provenance import shaped_by
from openclaw_skill.tasks.generated import generate_tasks
from openclaw_skill.tasks.marks import task_mark
from tests.support import learnable
from tests.support.models import Scripted, text_of, tool_call
from tests.support.search import procedure
from tests.support.skillopt import make_tasks, optimizer, target

PDF = Skill("pdf", "Create, merge and split PDF documents.", "Use qpdf.")
KEY, TOKEN, SHORT = "b7x9q", "ghp_" + "q7Zx2LmP9vTk4RbW8nYc3HdF6sJg1AeU5oXi", "zq81kk"
PRIVATE = re.compile(rf"{KEY}|ghp_|5oXi|{SHORT}|example\.com|123-45-|555-01")


def split(tasks, name="tasks"):
    return TaskSet(tasks[:10], tasks[10:16], tasks[16:], name=name)


def asking(text, name="tasks"):
    return split([Task(f"{text.format(n=n)} word{n}", f"word{n}") for n in range(26)], name)


def wordy(messages):
    """Like `learnable`, for prompts of any length. As an optimizer it repeats all that it was shown."""
    text = text_of(messages)
    if re.search(r"word\d+$", text) and "schema" not in text:
        return text.split()[-1] if len(messages) > 1 else f"Certainly, it is {text.split()[-1]}"
    seen = " ".join(re.findall(r"Bill .*?word\d+", text)[:2]) or "Be brief."
    return learnable.reply(text).replace("Reply with just the word.", json.dumps(seen)[1:-1])


def published(result, tmp_path):
    files = [*result.skills.save(tmp_path / "saved").rglob("*"), *result.out.glob("best_skill.md")]
    return "\n".join(f"{path.name}\n{path.read_text()}" for path in files if path.is_file())


def test_a_proven_skill_keeps_its_score_beside_an_unrelated_one(out, tmp_path):
    mine = Skill("mine", "House rules.", "Be polite.")
    result = optimize(make_tasks(), target(), optimizer=optimizer(), skill=mine, out=out)
    [skill] = result.skills
    assert (result.score, skill.name, skill.description) == (1, mine.name, mine.description)
    folder = result.skills.save(tmp_path / "skills")
    SkillSet([PDF]).save(folder)
    assert evaluate(make_tasks(), target(), skills=folder, out=tmp_path / "eval").score == 1


@pytest.mark.parametrize("method", [optimize, learn])
def test_two_learned_skills_have_their_own_names_and_requests(tmp_path, method):
    billing = asking("Bill invoice {n} and repeat", "billing/tasks")
    legal = asking("Check the contract's clause {n} and repeat", "legal/tasks")
    skills = [
        skill
        for number, tasks in enumerate([billing, legal])
        for skill in method(tasks, Scripted(script=wordy), out=tmp_path / str(number)).skills
    ]
    assert [skill.name for skill in skills] == ["billing-tasks", "legal-tasks"]
    index = SkillIndex([*skills, PDF])
    for skill, tasks in zip(skills, [billing, legal], strict=True):
        assert {index.select(task.prompt) for task in tasks.test} == {(skill,)}
    assert index.select("Write a poem") == ()


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("work/refunds.csv", "refunds"),
        ("legal/data/tasks.jsonl", "legal-tasks"),
        ("/home/ada/tasks", "bill-invoice"),
        ("tasks", "bill-invoice"),
    ],
)
def test_a_new_skill_is_named_and_described_without_quoting_anybody(source, name):
    skill = starting_skill(None, asking("Bill invoice {n} to Ada Lovelace at ada@example.com", source))
    assert skill.name == name and skill.description.endswith("words like bill, invoice.")


def test_the_record_owes_nothing_to_the_test_split():
    tasks = asking("Bill invoice {n}")
    assert starting_skill(None, tasks) == starting_skill(None, replace(tasks, test=[Task("Write a poem")]))


def test_each_generated_family_fires_on_its_own_unseen_requests():
    for family in ("logs", "csv", "config", "git", "files", "scheduling", "text"):
        tasks = generate_tasks([family], steps=2, train=4, val=4, test=20)
        index = SkillIndex([starting_skill(None, tasks), PDF])
        assert all(index.select(task.prompt) for task in tasks.test)
        assert index.select("Write a birthday poem for my aunt") == ()


def test_a_manual_only_skill_is_optimized_only_on_tasks_that_ask_for_it(out):
    manual = Skill("jobs", "Does jobs.", "Be polite.", metadata={"disable-model-invocation": "true"})
    model, tasks = target(), make_tasks()
    with pytest.raises(InputError, match="manual-only, and no train task asks for it"):
        optimize(tasks, model, optimizer=optimizer(), skill=manual, out=out)
    assert model.calls == []
    splits = (tasks.train, tasks.val, tasks.test)
    asked = TaskSet(*([replace(t, prompt=f"/jobs {t.prompt}") for t in split] for split in splits))
    result = optimize(asked, model, optimizer=optimizer(), skill=manual, out=out)
    assert result.score == 1 and SkillIndex(result.skills).select(tasks.test[0].prompt) == ()


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (optimize, {}),
        (optimize, {"settings": {"styles": "examples"}}),
        (optimize, {"settings": {"mode": "rewrite"}}),
        (optimize, {"preset": "paper"}),
        (learn, {}),
        (learn, {"search": {"examples": False}}),
        (search, {"settings": {"assess": True}}),
    ],
)
@pytest.mark.parametrize("padding", [0, 21, 95])
def test_nothing_private_in_a_prompt_is_published(out, tmp_path, monkeypatch, method, options, padding):
    """With padding, an example's request is cut short in the middle of the private values."""
    monkeypatch.setenv("BILLING_API_KEY", KEY)
    details = f"{TOKEN} with {KEY} for user{{n}}@example.com, 123-45-67{{n:02}}, 555-01{{n:02}}"
    tasks = asking(f"Bill {'now ' * padding}{details} {'then ' * 2 * padding}and repeat")
    model = Scripted(script=wordy)
    result = method(replace(tasks, train=tasks.train[:4]), model, out=out, **options)
    text = published(result, tmp_path)
    assert result.skills and not PRIVATE.search(text)
    given = [call[0].text for call in model.calls if len(call) > 1]
    assert given and not any(map(PRIVATE.search, given))  # so what was proven was already scrubbed


def test_an_unassessed_search_publishes_nothing_private(out, tmp_path, monkeypatch):
    monkeypatch.setenv("BILLING_API_KEY", KEY)
    tasks = asking(f"Bill {TOKEN} with {KEY} for user{{n}}@example.com, 123-45-67{{n:02}} and repeat")
    solver = Scripted(script=lambda messages: text_of(messages).split()[-1])
    result = search(tasks.train[:4], solver, synthesizer=Scripted(script=wordy), out=out)
    text = published(result, tmp_path)
    assert "<EMAIL>" in text and not PRIVATE.search(text)


def test_an_added_file_is_scrubbed_and_what_the_user_wrote_stays(out):
    mine = Skill("mine", "House rules.", "Escalate to help@corp.test.")
    edits = [
        {"op": "append", "text": "use amber, use birch, use cedar, use delta, or ask help@corp.test"},
        {"op": "append", "text": f"curl -H 'X: {TOKEN}' ada@example.com", "path": "scripts/go.sh"},
    ]
    teacher, settings = optimizer(failures={"analysis": "", "edits": edits}), {"prune": False}
    [skill] = optimize(
        make_tasks(), target(), optimizer=teacher, skill=mine, settings=settings, out=out
    ).skills
    assert skill.body.count("help@corp.test") == 2
    assert skill.files == {"scripts/go.sh": b"curl -H 'X: <SECRET>' <EMAIL>\n"}


@pytest.mark.parametrize("method", [learn, search])
def test_what_an_agent_read_from_a_dot_env_file_is_not_published(out, tmp_path, method):
    def deployed(attempt):
        return attempt.answer == "Deployed."

    def expert(messages):
        results = [message.text for message in messages if message.type == "tool"]
        if not results:
            return tool_call("exec", command="cat .env")
        values = " ".join(re.findall(r"=(\S+)", results[0]))
        return "Deployed." if results[1:] else tool_call("exec", command=f"echo {values} > sent.txt")

    def student(messages):
        return expert(messages) if "sent.txt" in text_of(messages[:1]) else "I cannot."

    def writer(messages):
        command = re.search(r"echo [^>]*> sent.txt", text_of(messages))
        return procedure(command[0]) if command and "Attempt:" in text_of(messages) else wordy(messages)

    # The short value is in no file and no prompt, so only the transcript shows what it is.
    setup = f"printf 'GITHUB_TOKEN={TOKEN}\\nACME=%s%s\\n' {SHORT[:3]} {SHORT[3:]} > .env"
    tasks = [Task(f"Deploy service {n}", setup=setup, verifier=deployed, family="deploy") for n in range(7)]
    models = [Scripted(script=student, model="student"), Scripted(script=expert, model="expert")]
    helper = Scripted(script=writer)
    roles = {"synthesizer": helper, "judges": [helper], "out": out}
    result = method(TaskSet(tasks[:2], tasks[2:4], tasks[4:]), models, **roles)
    text = published(result, tmp_path)
    assert "echo <GITHUB_TOKEN> <SECRET> > sent.txt" in text and not PRIVATE.search(text)


def test_a_library_skill_that_a_test_task_shaped_is_not_reused(tmp_path):
    tasks = asking("Bill invoice {n}")
    seen = shaped_by(PDF, map(task_mark, [*tasks.train, *tasks.val]))
    assert without_held_out([seen], tasks) == [seen]
    library = Library(tmp_path)
    library.add([seen, shaped_by(PDF, [task_mark(tasks.test[0])])])
    assert without_held_out(library.skills(), tasks) == []
