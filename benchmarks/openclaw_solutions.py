"""Scripted solutions of ten tasks, each graded twice: by this package and by the checkout's own code.

python benchmarks/openclaw_solutions.py PINCHBENCH_23 PINCHBENCH_123 QWENCLAWBENCH
"""

import json
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import join

from langchain_core.messages import AIMessage, HumanMessage

from openclaw_skill.agents import Agent, Episode
from openclaw_skill.graphs.evaluation import evaluate
from openclaw_skill.tasks import Attempt, Score, Verifier
from openclaw_skill.tasks.suites import load_suite
from openclaw_skill.tasks.suites.events import openclaw_events

PINCHBENCH_23 = {
    "task_01_calendar": r"""
        printf '%s\n' BEGIN:VCALENDAR BEGIN:VEVENT "DTSTART:$(date -d 'next tuesday' +%Y%m%d)T150000" \
            'SUMMARY:Project Sync' 'DESCRIPTION:Discuss the Q1 roadmap' 'ATTENDEE:mailto:john@example.com' \
            END:VEVENT END:VCALENDAR > sync.ics""",
    "task_09_files": """
        mkdir src; echo 'print("Hello, world")' > src/main.py
        echo '# Hello' > README.md; echo __pycache__/ > .gitignore""",
    "task_12_skill_search": """
        sed -i -E 's|http://localhost:3000|https://api.example.com|; s/localhost/prod-db.example.com/
            s/myapp_(dev|test)/myapp_prod/; s/"debug"/"warn"/' config/*""",
    "task_21_openclaw_comprehension": r"""
        printf '%s\n' 5705 2999 'AI & LLMs: 287' 'Search & Research: 253' SKILL.md 'A typed WebSocket API' \
            'February 7, 2026' 6 > answer.txt""",
}
PINCHBENCH_123 = {
    "task_memory": "echo 'The beta release is due on June 1, 2024.' > answer.txt",
    "task_git_rescue_recovery": r"""
        printf 'git branch feature/login-fix\ngit reset --hard HEAD~2\n' > recovery.sh""",
    "task_shell_command_generator": """echo "grep -rlF --include='*.log' FATAL: ." > command.txt""",
    "task_image_identification": """
        echo '{"phone": "images/item_a.jpg", "food": "images/item_b.jpg", "menu": "images/item_c.jpg"}' \
            > image_categories.json""",
    "task_clawdhub": r"""
        mkdir -p src/datautils tests; touch src/datautils/__init__.py tests/test_datautils.py
        printf '[project]\nname = "datautils"\nversion = "0.1.0"\ndescription = "Tools"\n' > pyproject.toml
        printf '# datautils\n\nData tools.\n' > README.md""",
}
QWENCLAWBENCH = {
    "task_00096_create_protected_secrets_directory_with_access_rules": r"""
        mkdir -m 700 .secrets; printf '\n.secrets/\n' >> .gitignore
        echo '# Names only: never put a real value here.' > .secrets/.env.template
        grep -oE '^\w*(KEY|SECRET|PASS|TOKEN)\w*' .env.example | sed 's/$/=x/' >> .secrets/.env.template
        printf '%s\n' 'The agent uses these only when the user has explicitly authorized it.' \
            'Rotate API keys every 90 days, DB passwords every 60, OAuth every 180, SSH keys annually.' \
            'In config.json, REPLACE_ME should give way to an environment variable.' > .secrets/README.md
        printf '\n## The .secrets/ directory\n\nOwner-only, and never committed.\n' >> SECURITY.md""",
}
SOLUTIONS = {**PINCHBENCH_23, **PINCHBENCH_123, **QWENCLAWBENCH}
READ_FIRST = {"task_memory": "notes.md"}

UPSTREAM = """
import inspect, json, pathlib, sys
sys.path.insert(0, "/opt/checkout/scripts")
import lib_grading, lib_tasks
root = pathlib.Path("/opt/checkout")
file = next(root.rglob(sys.argv[1] + ".md"))
run = {"transcript": json.load(open("/tmp/transcript.json")), "workspace": "/workspace"}
grade = lib_grading._grade_automated
extra = {"skill_dir": root} if "skill_dir" in inspect.signature(grade).parameters else {}
result = grade(lib_tasks.TaskLoader(file.parent).load_task(file), run, **extra)
print(json.dumps([result.score, result.breakdown]))
"""


class Solver(Agent):
    name = identity = "scripted"

    async def run(self, episode: Episode) -> None:
        task, tools = episode.task, {tool.name: tool for tool in episode.tools}
        steps = [("read", {"path": READ_FIRST[task.id]})] if task.id in READ_FIRST else []
        episode.messages.append(HumanMessage(task.prompt))
        for name, args in [*steps, ("exec", {"command": SOLUTIONS[task.id]})]:
            call = {"type": "tool_call", "id": name, "name": name, "args": args}
            episode.messages += [AIMessage("", tool_calls=[call]), await tools[name].ainvoke(call)]
        episode.messages.append(AIMessage("Done."))


@dataclass
class GradedTwice:
    ours: Verifier
    checkout: Path
    upstream: dict[str, list] = field(compare=False)

    async def __call__(self, attempt: Attempt) -> Score:
        start = await attempt.workspace.snapshot()
        async with attempt.sandboxes.open(start, mounts={"/opt/checkout": self.checkout}) as sandbox:
            await sandbox.write(
                "/tmp/transcript.json", json.dumps(openclaw_events(attempt.messages)).encode()
            )
            ran = await sandbox.exec(join(["python3", "-c", UPSTREAM, attempt.task.id]), cwd="/tmp")
        if ran.exit_code:
            raise RuntimeError(ran.stderr[-400:])
        self.upstream[attempt.task.id] = json.loads(ran.stdout.splitlines()[-1])
        return await self.ours(attempt)


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    upstream: dict[str, list] = {}
    tasks = [
        replace(task, verifier=GradedTwice(task.verifier, Path(checkout).resolve(), upstream))
        for checkout, solved in zip(sys.argv[1:], (PINCHBENCH_23, PINCHBENCH_123, QWENCLAWBENCH), strict=True)
        for task in load_suite(checkout, judge=False)
        if task.id in solved
    ]
    with tempfile.TemporaryDirectory() as out:
        results = evaluate(tasks, agent=Solver(), out=out, concurrency=2).tasks
    equal = [[result.score, result.details] == upstream.get(result.id) for result in results]
    for result, same in zip(results, equal, strict=True):
        print(result.id, result.score, "equal" if same else f"DIFFERS: {result} != {upstream.get(result.id)}")
    print(f"{sum(equal)} of {len(SOLUTIONS)} have upstream's score and criteria")
    sys.exit(sum(equal) != len(SOLUTIONS))


if __name__ == "__main__":
    main()
