import subprocess
from dataclasses import replace

import pytest

from openclaw_skill import evaluate
from openclaw_skill.errors import InputError
from openclaw_skill.fingerprint import fingerprint
from openclaw_skill.sandboxes.container import ContainerProvider
from openclaw_skill.sandboxes.images import built
from openclaw_skill.tasks import Command
from openclaw_skill.tasks.suites import load_suite
from tests.support.containers import podman_image  # noqa: F401
from tests.support.suites import graded, runs, write_files

REWARD = "/logs/verifier/reward"
COMPARE = (
    f'[ "$(cat /app/out.txt)" = "$(cat /tests/expected)" ] && echo 1 >{REWARD}.txt || echo 0 >{REWARD}.txt'
)
DOCKERFILE = "# A comment\nFROM ubuntu:24.04\n\nWORKDIR /app\nCOPY in.txt \\\n  .\n"


def harbor_task(folder, test=COMPARE, dockerfile=DOCKERFILE, toml="", **others):
    files = {
        "instruction.md": "Copy /app/in.txt to /app/out.txt.\n",
        "task.toml": f'[metadata]\ncategory = "files"\n[agent]\ntimeout_sec = 90.0\n{toml}',
        "environment/Dockerfile": dockerfile,
        "environment/in.txt": "payload",
        "tests/test.sh": f"#!/bin/bash\n{test}\n",
        "tests/expected": "payload",
        "solution/solve.sh": "cp in.txt out.txt",
    }
    return write_files(folder, files | others)


def test_rewards_are_read_and_a_missing_one_is_not_a_zero(tmp_path, out):
    tests = {
        "text": COMPARE,
        "json": f"""echo 0 >{REWARD}.txt; echo '{{"a": 1, "b": 0.5}}' >{REWARD}.json""",
        "silent": "echo pytest is missing",
        "empty": f"touch {REWARD}.txt",
        "offline": f"echo 'curl: (6) Could not resolve host' >&2; echo 0 >{REWARD}.txt",
    }
    for name, test in tests.items():
        harbor_task(tmp_path / "suite" / name, test)
    cheat = f"mkdir -p /logs/verifier; echo 1 >{REWARD}.txt"
    model = runs(f"[ -e /tests ] || cp /app/in.txt out.txt; {cheat}")
    results = graded(tmp_path / "suite", model, out)
    assert {name: r.score for name, r in results.items()} == {
        "text": 1,
        "json": 0.75,
        "silent": None,
        "empty": None,
        "offline": None,
    }
    assert results["json"].details == {"a": 1, "b": 0.5}
    assert "pytest is missing" in results["silent"].error


def test_a_wrong_answer_scores_zero(tmp_path, out):
    assert graded(harbor_task(tmp_path / "a"), runs("echo no > out.txt"), out)["a"].score == 0


def test_a_dockerfile_that_only_copies_needs_no_container(tmp_path):
    dockerfile = DOCKERFILE + 'COPY ["data", "/app/sub"]\n'
    (task,) = load_suite(harbor_task(tmp_path, dockerfile=dockerfile, **{"environment/data/x/y": "z"}))
    assert (task.image, task.family, task.timeout) == (None, "files", 90)
    assert task.files == {"in.txt": b"payload", "sub/x/y": b"z"}


@pytest.mark.parametrize(
    "dockerfile",
    [
        DOCKERFILE + "RUN pip install numpy",
        DOCKERFILE + "ENV MODE=fast",
        DOCKERFILE + "COPY in.txt /etc/in.txt",
        DOCKERFILE + "COPY *.txt .",
        DOCKERFILE + "COPY in.txt $HOME/",
        "FROM rust:1\nWORKDIR /app",
    ],
)
def test_any_other_dockerfile_is_built(tmp_path, dockerfile):
    (task,) = load_suite(harbor_task(tmp_path, dockerfile=dockerfile))
    assert (task.image, task.files) == (str(tmp_path / "environment"), {})


def test_files_are_copied_to_where_a_build_would_put_them(tmp_path):
    dockerfile = (
        "FROM debian\nWORKDIR /app/a\nWORKDIR ..\nCOPY in.txt b/x\nCOPY /in.txt \\ \n a\nCOPY in.txt b\n"
    )
    (task,) = load_suite(harbor_task(tmp_path, dockerfile=dockerfile))
    assert set(task.files) == {"a/in.txt", "b/x", "b/in.txt"}
    (moved,) = load_suite(harbor_task(tmp_path, toml='[environment]\nworkdir = "/data"'))
    assert moved.image


@pytest.mark.parametrize(
    "dockerfile",
    [
        DOCKERFILE + "RUN python3 <<'EOF'\nfrom os import sep\nEOF\n",
        "FROM a\nARG NAME=app\nENV ROOT /\nENV A=1 DIR=${ROOT}$NAME\nWORKDIR $DIR\n",
        "FROM --platform=linux/amd64 a AS base\nWORKDIR /app\nFROM b AS tools\nWORKDIR /src\nFROM base\n",
    ],
)
def test_the_working_folder_is_the_one_that_a_build_ends_in(tmp_path, dockerfile):
    (task,) = load_suite(harbor_task(tmp_path, dockerfile=dockerfile))
    assert (task.verifier.workdir, task.unrunnable) == ("/app", "")


def test_a_working_folder_that_only_the_image_knows_is_not_guessed(tmp_path):
    (task,) = load_suite(harbor_task(tmp_path, dockerfile="FROM golang\nWORKDIR $GOPATH/src"))
    assert "set workdir" in task.unrunnable


def test_a_published_image_is_preferred_and_an_edited_build_is_a_new_task(tmp_path):
    (named,) = load_suite(harbor_task(tmp_path, toml='[environment]\ndocker_image = "maker/task:1"'))
    assert named.image == "maker/task:1"
    keys = {fingerprint(*load_suite(harbor_task(tmp_path, dockerfile=f"FROM a:{n}"))) for n in (1, 2)}
    assert len(keys) == 2


@pytest.mark.parametrize("folder", ["/app", "/workspace/app"])
def test_a_task_runs_in_the_image_that_it_builds(tmp_path, out, podman_image, folder):  # noqa: F811
    dockerfile = f"FROM {podman_image}\nWORKDIR {folder}\nCOPY in.txt .\n"
    task = harbor_task(tmp_path / "a", COMPARE.replace("/app/", ""), dockerfile)
    podman = ContainerProvider(engine="podman", image=podman_image)  # the default image would be pulled
    result = graded(task, runs(f"cp {folder}/in.txt {folder}/out.txt"), out, sandbox=podman)["a"]
    subprocess.run(["podman", "rmi", built("podman", task / "environment")], capture_output=True)
    assert result.score == 1


@pytest.mark.parametrize(
    ("changes", "need"),
    [
        ({"toml": '[[steps]]\nname = "one"'}, "several steps"),
        ({"toml": "[environment]\ngpus = 1"}, "a GPU"),
        ({"environment/docker-compose.yaml": ""}, "compose file"),
        ({"toml": '[verifier]\nenvironment_mode = "separate"'}, "separate container"),
        ({"toml": "[verifier.environment]"}, "separate container"),
        ({"toml": '[[verifier.collect]]\ncommand = "dump"'}, "collect"),
        ({"toml": '[[environment.mcp_servers]]\nname = "db"'}, "MCP servers"),
        ({"toml": '[environment]\nos = "windows"'}, "windows"),
        ({"toml": '[environment.tpu]\ntype = "v4"'}, "a TPU"),
        ({"toml": '[environment]\nnetwork_mode = "allowlist"'}, "allowlist"),
        ({"toml": 'user = "agent"'}, "other than root"),
        ({"toml": "[environment]\nmemory_mb = 8192"}, "8192 MB"),
        ({"toml": '[environment]\nmemory = "8G"'}, "8192 MB"),
    ],
)
def test_what_cannot_run_says_why(tmp_path, changes, need):
    (task,) = load_suite(harbor_task(tmp_path, **changes))
    assert need in task.unrunnable


@pytest.mark.parametrize("name", ["instruction.md", "tests/test.sh"])
def test_a_missing_file_is_named(tmp_path, name):
    (harbor_task(tmp_path) / name).unlink()
    with pytest.raises(InputError, match=name):
        load_suite(tmp_path)


def test_settings_that_the_sandbox_meets_leave_a_task_runnable(tmp_path):
    toml = 'user = 0\n[verifier]\nenvironment_mode = "shared"\n[environment]\nos = "Linux"\nmemory_mb = 8192'
    (task,) = load_suite(harbor_task(tmp_path, toml=toml), memory_mb=8192)
    assert not task.unrunnable


def test_the_agent_starts_only_once_the_healthcheck_passes(tmp_path, out):
    third_time = "echo >> /tmp/tries; [ $(wc -l < /tmp/tries) = 3 ]"
    for name, retries in (("patient", 3), ("hasty", 2)):
        toml = f'[environment.healthcheck]\ncommand = "{third_time}"\ninterval_sec = 0\nretries = {retries}'
        harbor_task(tmp_path / "suite" / name, toml=toml)
    results = graded(tmp_path / "suite", runs("cp in.txt out.txt"), out)
    assert (results["patient"].score, results["hasty"].score) == (1, None)
    assert "healthcheck did not pass" in results["hasty"].error


SKILLS = {
    "environment/skills/copying/SKILL.md": "Use cp.",
    "environment/skills/fact-verifier/skill.md": "Check.",
    "environment/skills/reference.md": "Hints.",
}


def test_a_tasks_own_skills_are_copied_only_when_asked_for(tmp_path):
    harbor_task(tmp_path, dockerfile=DOCKERFILE + "COPY skills .claude/skills\n", **SKILLS)
    assert [set(task.files) for task in load_suite(tmp_path)] == [{"in.txt"}]
    (task,) = load_suite(tmp_path, task_skills=True)
    assert task.files[".claude/skills/copying/SKILL.md"] == b"Use cp."


def test_a_skill_that_is_the_tasks_subject_stays_unless_it_is_installed(tmp_path):
    draft = {"environment/draft/SKILL.md": "Mend me."}
    for place, kept in (("draft", {"in.txt", "draft/SKILL.md"}), (".codex/skills/draft", {"in.txt"})):
        (task,) = load_suite(harbor_task(tmp_path, dockerfile=f"{DOCKERFILE}COPY draft {place}", **draft))
        assert set(task.files) == kept


def test_skills_that_a_build_copied_are_removed_from_wherever_they_landed(tmp_path, out):
    (task,) = load_suite(harbor_task(tmp_path, dockerfile=DOCKERFILE + "RUN true", **SKILLS))
    places = (".claude/skills", ".opencode/skill", "verifier-skills")
    built_in = {
        f"{place}/{path.removeprefix('environment/skills/')}": text
        for place in places
        for path, text in SKILLS.items()
    }
    built_in |= {"guides/copying/SKILL.md": "Use cp.", "data/copying/rows.csv": "1", "reference.md": "Input."}
    left = "find . -type f ! -path './verifier-skills/*' | sort | xargs"
    check = Command(
        f'[ "$({left})" = "./data/copying/rows.csv ./reference.md" ] && ls verifier-skills/copying'
    )
    stand_in = replace(task, image=None, files=built_in, verifier=check)  # the workspace plays the image
    assert evaluate([stand_in], runs("true"), out=out).score == 1
