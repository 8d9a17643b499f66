"""What a task's author says of good work on it. For those who learn from train tasks, never the agent."""

from openclaw_skill.tasks.all_of import AllOf
from openclaw_skill.tasks.rubric import Rubric
from openclaw_skill.tasks.suites.grading import Grading
from openclaw_skill.tasks.task import Task


def reference_of(task: Task) -> str:
    """Its answer, expected behaviour and rubric, each with a label, as far as it has them."""
    parts = {"Correct answer": task.answers[0] if task.answers else ""}
    parts["The user's goal"] = task.user.goal if task.user else ""
    for check in task.verifier.checks if isinstance(task.verifier, AllOf) else [task.verifier]:
        match check:
            case Rubric(criteria):
                parts["Rubric"] = criteria if isinstance(criteria, str) else "; ".join(criteria)
            case Grading(judge=judge) if judge:
                parts |= {"Expected behaviour": judge.expected, "Rubric": judge.rubric}
    return "\n".join(f"{label}: {text.strip()}" for label, text in parts.items() if text.strip())
