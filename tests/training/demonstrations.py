from openclaw_skill.tools import tool_schemas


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
