"""Small tasks in the benchmarks' formats."""

import yaml
from langchain_core.messages import ToolMessage

from openclaw_skill.graphs.evaluation import evaluate
from openclaw_skill.tasks.suites import load_suite
from tests.support.models import IMPATIENT, Scripted, tool_call

GREETING = """\
from pathlib import Path

def grade(transcript, workspace_path):
    file = Path(workspace_path + "/greeting.txt")
    return {"written": file.exists(), "polite": float(file.exists() and "please" in file.read_text())}
"""


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def task_text(prompt="Write greeting.txt.", grader=GREETING, rubric="Warmth, from 0 to 1.", **front):
    sections = {
        "Prompt": prompt,
        "Expected Behavior": "A kind note.",
        "Grading Criteria": "- [ ] The file exists\n- [x] It is polite",
        "Automated Checks": grader and f"```python\n{grader}\n```",
        "LLM Judge Rubric": rubric,
    }
    body = "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items() if text)
    return f"---\n{yaml.safe_dump({'name': 'A task', **front}, allow_unicode=True)}---\n{body}"


def runs(command):
    """A model that runs one command and stops."""
    return Scripted(
        script=lambda messages: (
            "All finished." if isinstance(messages[-1], ToolMessage) else tool_call("exec", command=command)
        )
    )


def graded(path, model, out, **options):
    """Each task's result, by id."""
    tasks = load_suite(path, judge="judge" in options)
    return {task.id: task for task in evaluate(tasks, model, out=out, patience=IMPATIENT, **options).tasks}
