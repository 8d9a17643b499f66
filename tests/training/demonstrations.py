from openclaw_skill.tasks.generated import generate_tasks
from openclaw_skill.tools import tool_schemas
from tests.support.models import Scripted, tool_call
from tests.support.solutions import solution

TASKS = generate_tasks("text", train=2, val=0, test=4)


def demonstration(word="apple", tools=("exec",)):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "exec", "arguments": {"command": f"echo {word}"}},
    }
    messages = [
        {"role": "user", "content": f"Print {word}."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "OBSERVED"},
        {"role": "assistant", "content": "Done."},
    ]
    return {"messages": messages, "tools": tool_schemas(tools)}


EXAMPLES = [demonstration(word) for word in ("apple", "fig", "plum", "a long name of a fruit", "lime")]


def solver(name, flourish):
    commands = {step.prompt: solution(task, step.name) for task in TASKS for step in task.subtasks}

    def script(messages):
        if messages[-1].type == "tool":
            return "Done."
        command = next(command for prompt, command in commands.items() if messages[-1].text.endswith(prompt))
        return tool_call("exec", command=command + flourish)

    return Scripted(script=script, model=name)
