"""What an author wrote survives loading and saving, and what is not for agents stays from them."""

import difflib
import random
from dataclasses import replace

import pytest
import yaml

from openclaw_skill.rollouts import RunStore
from openclaw_skill.skills import Skill, SkillSet, load_skills
from openclaw_skill.skills.edits import APPLIED, Edit, apply_edits
from openclaw_skill.skills.markdown import parse_skill, render_skill
from openclaw_skill.skills.provenance import shaped_by
from tests.support.exports import files_in, write_files

DESCRIPTIONS = ["Plain.  # why", "'It''s single.'", '"Caf\\u00e9"', ">\n  Folded\n  text.", "Use when: asked"]
ENTRIES = [
    "disable-model-invocation: true",
    "context:   fork",
    "model: 'opus'   # the large one",
    "argument-hint: [ticket]",
    "version: 1.10",
    "allowed-tools:\n    - Read\n    - Bash(git:*)",
    "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks: [{type: command, command: ./check.sh}]",
    'metadata:\n  {\n    "openclaw": { "emoji": "🐙", "requires": { "bins": ["gh"] }, },\n  }',
    "# A comment.",
    "",
]
LINES = ["# Title", "Two spaces.  ", "", "\tTabbed", "---", "<!-- note -->", "日本語\u2028\x0c"]


def hand_written(rng):
    entries = [
        "name: mine",
        f"description: {rng.choice(DESCRIPTIONS)}",
        *rng.sample(ENTRIES, rng.randint(0, 9)),
    ]
    rng.shuffle(entries)
    body = "\n".join([*rng.choices(LINES, k=rng.randint(0, 9)), "The end."])
    text = "\n".join([rng.choice(["---", "\n--- "]), *entries, "---", body]) + "\n" * rng.randint(0, 3)
    ends = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
    return rng.choice(["", "\ufeff"]) + "".join(rng.choice(ends) if c == "\n" else c for c in text)


def lost_lines(old, new):
    changes = difflib.ndiff(
        *([line.decode() for line in side.splitlines(keepends=True)] for side in (old, new))
    )
    return [line[2:] for line in changes if line.startswith("- ")]


@pytest.mark.parametrize("seed", range(60))
def test_loading_and_saving_keeps_the_authors_bytes(tmp_path, seed):
    rng = random.Random(seed)
    files = {"SKILL.md": hand_written(rng), "scripts/a.sh": rng.randbytes(9), "evals/evals.json": "[1]"}
    folder = write_files(tmp_path / "skills" / "mine", files)
    for path in files:
        (folder / path).chmod(rng.choice([0o600, 0o644, 0o664, 0o444, 0o700, 0o755]))
    before = files_in(folder)
    with RunStore(tmp_path / "run", write=True) as store:
        version = store.add_skill(*load_skills(folder))
    with RunStore(tmp_path / "run") as store:
        skill = store.skill(version)
    for root in ("skills", "copy"):
        assert files_in(SkillSet([skill]).save(tmp_path / root) / "mine") == before

    better = shaped_by(apply_edits(skill, [Edit("append", "Learned.")])[0], ["mark"])
    assert load_skills(SkillSet([better]).save(folder.parent)) == (better,)
    after = files_in(folder)
    (old, old_mode), (new, new_mode) = before.pop("SKILL.md"), after.pop("SKILL.md")
    assert (after, new_mode) == (before, old_mode)
    assert lost_lines(old, new) == (["The end."] if old.endswith(b".") else [])
    assert [line.strip() for line in lost_lines(new, old) if line.strip(" \r\n")][-1:] == ["Learned."]
    assert len(new.splitlines()) == len(old.splitlines()) + 2


@pytest.mark.parametrize("seed", range(60))
def test_a_change_of_front_matter_touches_only_its_own_entry(seed):
    rng = random.Random(seed)
    skill = parse_skill(text := hand_written(rng))
    changed = replace(
        skill, name="mine-2", description=rng.choice(["no", "A: 'b' #c", "Two\nlines", "é\x85é"])
    )
    assert parse_skill(written := render_skill(changed)) == changed
    own = ("name:", "description:", "  Folded", "  text.")
    assert [line for line in lost_lines(text.encode(), written.encode()) if not line.startswith(own)] == []

    metadata = {key: value for key, value in skill.metadata.items() if key != "context"}
    changed = replace(skill, metadata=metadata | {"author": "ada", "disable-model-invocation": "false"})
    assert parse_skill(render_skill(changed)) == changed


@pytest.mark.parametrize("front", ["{name: a, description: b}", "  name: a\n  description: b"])
def test_front_matter_in_one_piece_can_be_changed_too(front):
    changed = replace(parse_skill(f"---\n{front}\n---"), name="c", body="Text.", metadata={"k": "v"})
    assert parse_skill(render_skill(changed)) == changed


@pytest.mark.parametrize(
    ("entry", "settings", "is_manual"),
    [
        ("disable-model-invocation: true", "", True),
        ("disable-model-invocation: 'True'", "", True),
        ("metadata: {disable-model-invocation: 'true'}", "", True),
        ("disable-model-invocation: false", "policy: {allow_implicit_invocation: true}", False),
        ("user-invocable: false", "policy: [", False),
        ("", "policy:\n  allow_implicit_invocation: false", True),
    ],
)
def test_manual_only_skills_are_known(tmp_path, entry, settings, is_manual):
    files = {"SKILL.md": f"---\nname: a\ndescription: b\n{entry}\n---\n", "agents/openai.yaml": settings}
    assert load_skills(write_files(tmp_path, files))[0].manual_only == is_manual


def test_a_manual_only_skill_that_format_1_stored_is_written_so_that_agents_know():
    stored = Skill("deploy", "Deploy.", metadata={"disable-model-invocation": "true"})
    assert yaml.safe_load(render_skill(stored).split("---")[1])["disable-model-invocation"] is True


def test_an_edit_cannot_lift_the_authors_limit_or_change_their_line_ends():
    files = {"agents/openai.yaml": b"policy:\n  allow_implicit_invocation: false", "a.md": b"a\r\nb\nc\r\n"}
    edits = [Edit("replace", "true", "false", "agents/openai.yaml"), Edit("insert", "new", "b", "a.md")]
    edited, reports = apply_edits(Skill("a", "b", files=files), edits)
    assert [report.status == APPLIED for report in reports] == [False, True]
    assert edited.files == {**files, "a.md": b"a\r\nb\nnew\r\nc\r\n"}


def test_evaluation_files_are_saved_but_are_not_the_agents(tmp_path):
    answers = [
        "evals/evals.json",
        "evals/files/want.txt",
        "Evals/cases.md",
        "eval/answers.csv",
        "tests/evals/case.yaml",
        "evals.json",
        "references/trigger_evals.jsonl",
        "grading.json",
        "a-workspace/iteration-1/eval-0/outputs/answer.txt",
    ]
    needed = [
        "scripts/run_eval.py",
        "references/evaluation.md",
        "eval-viewer/a.html",
        "assets/retrieval.json",
    ]
    files = dict.fromkeys([*answers, *needed], b"42")
    (loaded,) = load_skills(
        write_files(tmp_path / "a", {"SKILL.md": "---\nname: a\ndescription: b\n---", **files})
    )
    assert loaded == Skill("a", "b", files=files)
    assert sorted(loaded.files) == sorted(needed)
    assert files_in(SkillSet([loaded]).save(tmp_path / "out") / "a") == files_in(tmp_path / "a")
