"""The report of each kind of job, read in headless Chromium."""

import json
import math
import random
import re

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph
from pydantic import create_model

from openclaw_skill import Job, Learned, Learner, Skill, Task, TaskSet, evaluate, run_method
from openclaw_skill.cli.report import report as report_command
from openclaw_skill.errors import InputError
from openclaw_skill.graphs.learn import learn
from openclaw_skill.review.report import charts, diffs, report, transcripts
from openclaw_skill.rollouts import Observer, RunStore
from openclaw_skill.training.output import Output, TrainResult
from tests.support.models import IMPATIENT, Scripted, tool_call
from tests.support.small_jobs import RULE, optimized, searched

MARKUP = '</pre></title></svg>"><script>window.ran=1</script><img src=x.png onerror="window.ran=1">{{7*7}}'
ECHO = Scripted(script=lambda messages: messages[-1].text)


def fail(_):
    raise ValueError(MARKUP)


def test_an_evaluation_shows_markup_as_text_wherever_it_stands(read, out):
    def script(messages):
        return tool_call(MARKUP, command=MARKUP) if len(messages) == 2 else f"{MARKUP} \ud83d"

    tasks = [
        Task(MARKUP, id=MARKUP, family=MARKUP, verifier=lambda _: (0, MARKUP)),
        Task("Fine", verifier=lambda _: 1),
        Task("Broken", id="broken", verifier=fail),
    ]
    skill = Skill("marked", MARKUP, MARKUP)
    result = evaluate(
        tasks, Scripted(script=script, model=MARKUP), skills=[skill], out=out, patience=IMPATIENT
    )
    page = read(report(out))
    assert page.inner_text("h1") == "50.0%"
    for part in (
        "#failed .user",
        "#failed .call",
        "#failed .agent",
        "#failed .outcome",
        "#skills",
        "#errors",
    ):
        assert MARKUP in page.inner_text(part)
    assert "broken" in page.inner_text("#errors")
    [usage] = result.usage["by_model"]
    assert page.locator("#cost td").all_inner_texts()[:4] == [
        MARKUP,
        "target",
        "6",
        f"{usage['input_tokens']:,}",
    ]

    (out / "cell.html").write_text(result._repr_html_())
    cell = read(out / "cell.html", width=1160).inner_text("body")
    assert cell.startswith("incomplete: 50.0% on 2 tasks; 1 unscored")
    assert cell.count(MARKUP) == 2  # a task's id, and an error


def test_optimize_shows_its_verdict_edits_and_changed_tasks(read, out):
    class Reporter(Observer):
        def recorded(self, kind, record_id, data):
            if kind == "update":
                report(out, out / "meanwhile.html")

    result = optimized(out, MARKUP, observers=[Reporter()])
    page = read(report(out))
    assert page.inner_text("h1").split() == ["10.0%", "→", "90.0%", "improved"]
    low, high = (f"{100 * end:+.1f}" for end in result.interval)
    assert f"{low} to {high}" in page.inner_text("#verdict")
    assert page.locator(".curve svg a").count() == page.locator("#edits [id^=update]").count()
    assert page.inner_text("#update-1 .badge") == "kept"
    assert "75.0% against 25.0%" in page.inner_text("#update-1 summary")
    assert page.inner_text("#update-1 .added").strip() == f"{RULE} {MARKUP}"
    assert page.inner_text("#update-2 .badge") == "rejected"
    assert "Say nothing." in page.inner_text("#update-2 .diff")
    assert page.locator("#fixed .sides").count() == 9
    assert page.locator("#broken .agent pre").all_inner_texts() == ["test0", "TEST0"]
    before, after = (side.bounding_box() for side in page.locator("#broken .transcript").all())
    assert before["y"] == after["y"]
    assert {"target", "optimizer"} < set(page.locator("#cost td").all_inner_texts())

    meanwhile = read(out / "meanwhile.html")
    assert "unfinished" in meanwhile.inner_text("h1")
    assert RULE in meanwhile.inner_text("#skills")
    (out / "cell.html").write_text(result._repr_html_())
    assert f"{RULE} {MARKUP}" in read(out / "cell.html").inner_text("details pre")


def test_search_shows_its_trees_and_the_transfer_matrix(read, out):
    class Reporter(Observer):
        def recorded(self, kind, record_id, data):
            report(out, out / f"{data['status']}.html")

    result = searched(out, MARKUP, observers=[Reporter()], settings={"assess": True})
    page, tree = read(report(out)), result.trees[0]
    assert page.inner_text("h1").split() == ["2", "of", "2", "verified"]
    drawn = page.locator("svg.tree").first
    assert drawn.locator("g").count() == sum(len(layer.nodes) for layer in tree.layers)
    chosen = [tree.node(link.node) for link in tree.path]
    for card, node in zip(drawn.locator(".chosen").all_text_contents(), chosen, strict=True):
        assert f"rating {node.quality:.2f} · transfer {node.transfer:+.2f}" in card
    assert "+1.00" in page.inner_text("#transfer")
    assert MARKUP in page.inner_text("#trees")
    assert read(out / "searching.html").locator("svg.tree").count() > 0
    (out / "cell.html").write_text(result._repr_html_())
    assert read(out / "cell.html").locator("details").count() == len(result.skills) > 0


def test_a_search_without_assessment_shows_rewards_and_no_ratings(read, out):
    searched(out)
    page = read(report(out))
    assert all("reward 1.00" in card for card in page.locator("svg.tree .chosen").all_text_contents())
    text = page.locator("#trees").text_content().lower()
    assert "there was a usable skill" in text and "rating" not in text and "transfer" not in text


def test_learn_shows_trees_admissions_and_each_model(read, out):
    result = searched(out, MARKUP, job=learn, count=4)
    page = read(report(out))
    assert page.inner_text("h1").split() == ["50.0%", "→", "100.0%", result.verdict]
    assert page.locator("header table tr").count() == 3
    assert page.locator("svg.tree").count() > 0
    assert "The score rose from 50.0% to 100.0%" in page.inner_text("#admission")
    assert "Rollouts fixed" in page.inner_text(".tiles")  # each task ran for two models


def test_training_shows_its_curves(read, out):
    history = [{"step": step, "loss": -0.1 * step, "reward": 0.2 * step} for step in (1, 2, 3)]
    output = Output(out, "job")
    output.begin()
    (output.scratch / "checkpoint-2").mkdir()
    (output.scratch / "checkpoint-2/trainer_state.json").write_text(json.dumps({"log_history": history[:2]}))
    assert read(report(out)).inner_text("h1").split() == ["2", "steps", "unfinished"]
    output.finish(TrainResult(out, {"base": MARKUP}, history))
    page = read(report(out))
    assert page.inner_text("h1").split() == ["3", "steps", "finished"]
    assert page.locator("#reward .line, #loss .line").count() == 2


def test_a_trained_model_shows_its_verdict_validation_and_samples(read, out):
    result = optimized(out / "rollouts", MARKUP)
    test = {name: vars(result)[name] for name in ("baseline", "score", "interval", "verdict", "tasks")}
    with RunStore(out / "rollouts", write=True) as store:
        pairs, keys = store.record("test", "test")["pairs"], [one.key for one in store.rollouts()]
        store.begin_job("job", "csrl", {"tasks": "tasks", "agents": ["tiny"]})
        store.add_record("test", "test", {"pairs": pairs})
        for step in range(3):
            store.add_record("batch", str(step), {"step": step, "rollouts": keys[step::3]})
        store.finish_job({**test, "step": 1})
    history = [{"step": 1, "validation/base": 0, "validation": 1}, {"step": 2, "validation": 0.5}]
    (out / "training.json").write_text(json.dumps({"history": history, "step": 1, "test": test}))
    page = read(report(out))
    assert page.inner_text("h1").split() == ["10.0%", "→", "90.0%", "improved"]
    assert "weights of step 1 were saved" in page.inner_text("#training")
    assert page.get_attribute("#validation .line", "d") == "M0.0,168.0L50.0,12.0L100.0,90.0h0"
    assert page.locator("#samples summary b").all_inner_texts() == ["Step 0"] * 4 + ["Step 2"] * 4
    assert page.locator("#fixed .sides").count() == 9


def test_a_run_in_progress(read, out):
    class Reporter(Observer):
        def finished(self, rollout):
            report(out, out / f"{rollout.task_id}.html")

    tasks = [Task(word, "a", id=word) for word in "abc"]
    assert evaluate(tasks, ECHO, out=out, concurrency=1, observers=[Reporter()]).scored == 3
    page = read(out / "b.html")
    assert page.inner_text("h1").split() == ["2", "rollouts", "unfinished"]
    assert page.locator("#failed .transcript, #passed .transcript").count() == 2
    assert page.locator("#cost td").all_inner_texts()[:3] == ["scripted", "target", "2"]


def test_long_lists_and_transcripts_are_cut_and_say_so(read, out):
    tasks = [
        Task("x" * 9000, "y", id=f"t{number}", max_turns=40 if number == 0 else 1) for number in range(203)
    ]
    evaluate(tasks, Scripted(script=lambda _: tool_call("again")), out=out)
    page = read(report(out))
    assert page.locator("#failed .transcript").count() == 200
    assert page.locator("#failed .row small b:first-child").all_text_contents() == ["t200", "t201", "t202"]
    assert page.inner_text("#failed > .note").startswith("The first 200 open")
    assert page.inner_text("#failed .gap").strip() == "51 more messages"
    assert len(page.inner_text("#failed .user pre")) <= 2000


def test_an_earlier_job_can_be_chosen_and_reused_rollouts_are_shown(read, out, capsys):
    evaluate([Task("a", "a")], ECHO, out=out)
    evaluate([Task("a", "a"), Task("b", "a")], ECHO, out=out)
    page = read(report(out))
    assert (page.inner_text("h1"), page.locator(".transcript").count()) == ("50.0%", 2)
    report_command(out, out / "first.html", page.inner_text("#jobs code").split()[1], as_json=True)
    assert read(json.loads(capsys.readouterr().out)["report"]).inner_text("h1") == "100.0%"


def test_bad_arguments_are_named_and_lose_nothing(out):
    with pytest.raises(InputError, match="is not a run folder"):
        report(out)
    evaluate([Task("a", "a")], ECHO, out=out)
    with pytest.raises(InputError, match="holds no job nope"):
        report(out, job="nope")
    with pytest.raises(InputError, match=r"ends in \.html"):
        report(out, out / "run.sqlite")
    assert not re.search(r"https?://", report(out).read_text())


def test_a_diff_covers_files_and_lines_that_look_like_its_own_syntax():
    before = Skill("s", "Same", "keep\n-- old", files={"scripts/gone.sh": b"ls"})
    assert list(diffs.between(before, Skill("s", "Same", "keep\n++ new\n@@"))) == [
        ("place", "SKILL.md"),
        ("same", "keep"),
        ("removed", "-- old"),
        ("added", "++ new"),
        ("added", "@@"),
        ("place", "scripts/gone.sh"),
        ("removed", "ls"),
    ]


def test_an_axis_holds_its_values_on_few_ticks():
    chance = random.Random(0)
    for _ in range(500):
        low, high = sorted(chance.choice([0, 1, 0.5, chance.random()]) for _ in range(2))
        axis = charts.axis(low, high, 0.05, 0, 100)
        assert 0 <= axis(low) <= axis(high) <= 100
        assert 2 <= len(axis.ticks) <= 7
        assert 0 <= axis.ticks[0] < axis.ticks[-1] <= 1


def test_skills_that_were_refined_but_not_admitted_are_not_shown_as_the_result(read, out):
    optimized(out)
    with RunStore(out, write=True) as store:
        store.finish_job({**store.jobs()[-1].result, "skills": []})
    assert read(report(out)).locator("#skills .badge:text-is('new')").count() == 0


def test_a_large_search_draws_some_trees_of_each_status_and_names_the_rest(read, out):
    searched(out)
    with RunStore(out, write=True) as store:
        tree = store.record("tree", "box-0")
        for number in range(51):
            store.add_record("tree", f"t{number}", {**tree, "task": f"t{number}"})
        store.add_record("tree", "last", {**tree, "task": "last", "status": "failed"})
    page = read(report(out))
    assert page.inner_text("h1").split() == ["53", "of", "54", "verified"]
    assert page.locator("svg.tree").count() == 51
    assert page.inner_text("#trees > .list > details:last-child > summary b") == "last"
    assert page.inner_text(".undrawn") == "3 more verified trees are in the run folder only: t48, t49, t50"


def test_a_loss_that_diverged_leaves_the_rest_of_its_curve():
    history = [{"step": step, "loss": loss} for step, loss in enumerate([math.nan, 2, 1, math.inf])]
    assert charts.training_curve(history, "loss") == charts.training_curve(history[1:3], "loss")


def test_a_malformed_tool_call_is_shown():
    reply = AIMessage("", invalid_tool_calls=[{"name": "exec", "args": '{"command": ', "id": "1"}])
    assert transcripts.parts([reply]) == [("call", 'exec (malformed)\n{"command": ')]


def test_skills_of_one_name_in_two_families_get_a_curve_each(read, out):
    optimized(out)
    with RunStore(out, write=True) as store:
        for key, update in store.records("update").items():
            store.add_record("update", f"1.0/{key}", update)
    assert read(report(out)).locator(".curve .line").count() == 2


class Recording(Learner):
    """Someone else's method, which writes the records that `make` gives it."""

    name = "recording"

    def __init__(self, make):
        self.make = make

    def describe(self, job):
        return {}

    def graph(self):
        async def work(state, runtime):
            job = runtime.context
            for number, (kind, fields) in enumerate(self.make(job)):
                job.record(f"{number} {MARKUP}", create_model(kind, __config__={"extra": "allow"})(**fields))
            return {"skills": job.keep(job.skills)}

        return StateGraph(Learned, context_schema=Job).add_node(work).add_edge(START, "work")


def run_recording(make, out, **options):
    tasks = TaskSet(*([Task(f"{split} {n}", "yes") for n in range(3)] for split in ("a", "b", "c")))
    return run_method(Recording(make), tasks, ECHO, out=out, **options)


def test_any_methods_records_become_tables(read, out):
    def make(job):
        [version] = job.keep([Skill("found", "A skill", f"Its text {MARKUP}")])
        yield "Candidate", {"skill": version, "score": 1 / 3, MARKUP: MARKUP, "wide": "w" * 10_000}
        yield "Candidate", {"parents": [version], "skill": "0123456789abcdef", "nested": {"a": ["\u00e9"]}}
        for kind in ("Update", "Tree", "Proposal", "Meta", "Admission", "K" * 300):
            yield kind, {"note": "not ours"}

    run_recording(make, out)
    page = read(report(out))
    page.click("nav >> text=Candidate")
    assert page.url.endswith("#records-1")
    assert page.inner_text("#records-1 h2") == "Candidate records"
    assert MARKUP in page.locator("#records-1 th").all_inner_texts()
    table = page.inner_text("#records-1")
    for text in (f"Its text {MARKUP}", "0.333333", "0123456789abcdef", '{"a": ["\u00e9"]}'):
        assert text in table
    assert page.locator(page.get_attribute("#records-1 td a", "href")).inner_text().startswith("Its text")
    assert page.locator(".records").count() == 7
    assert page.locator("#edits, #trees").count() == 0


def test_tables_of_records_are_bounded(read, out):
    fields = {f"field{n}": "text " * 200 for n in range(20)}
    run_recording(lambda _: [("Step", fields)] * 500, out)
    page = read(path := report(out))
    assert page.locator("#records-1 tr").count() == 201
    assert "Of 500 records" in page.inner_text("#records-1")
    assert "4 more columns" in page.inner_text("#records-1")
    assert path.stat().st_size < 2_000_000


def test_an_unfinished_job_shows_the_skills_that_it_was_given(read, out):
    with pytest.raises(ValueError, match="script"):
        run_recording(fail, out, skills=[Skill("given", "A skill", "The starting text")])
    assert "The starting text" in read(report(out)).inner_text("#skills")
