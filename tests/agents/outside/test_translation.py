import json

from langchain_core.messages import AIMessage, ToolMessage

from openclaw_skill.agents.outside.traffic import Traffic
from openclaw_skill.agents.outside.wire import anthropic, chat, responses
from openclaw_skill.agents.outside.wire.parts import ModelRequest

CALLS = [{"id": name, "name": "look", "args": {"at": name}} for name in "ab"]


def test_pictures_in_results_follow_all_the_results_and_links_are_dropped():
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    link = {"type": "image", "source": {"type": "url", "url": "http://example.invalid/a.png"}}
    results = [{"type": "tool_result", "tool_use_id": name, "content": [picture, link]} for name in "ab"]
    reply = anthropic.whole(AIMessage("Looking.", tool_calls=CALLS), ModelRequest(stream=False))
    user = {"role": "user", "content": [*results, {"type": "text", "text": "A reminder."}]}
    messages = anthropic.read({"messages": [{"role": "user", "content": "Go."}, reply, user]}).messages
    assert [message.type for message in messages] == [
        "human",
        "ai",
        "tool",
        "tool",
        "human",
        "human",
        "human",
    ]
    assert [call["args"] for call in messages[1].tool_calls] == [{"at": "a"}, {"at": "b"}]
    assert messages[-1].content[0]["image_url"] == {"url": "data:image/png;base64,AAAA"}
    assert "example.invalid" not in repr(messages)


def test_a_grouped_tool_is_called_with_its_group_and_hosted_tools_are_left_out():
    group = {
        "type": "namespace",
        "name": "eyes",
        "tools": [{"type": "function", "name": "look", "parameters": {}}],
    }
    request = responses.read({"input": [], "tools": [group, {"type": "web_search"}]})
    assert [tool["function"]["name"] for tool in request.tools] == ["look"]
    output = responses.whole(AIMessage("", tool_calls=CALLS), request)["output"]
    assert [item["namespace"] for item in output] == ["eyes", "eyes"]
    (reply,) = responses.read({"input": output}).messages
    assert [call["id"] for call in reply.tool_calls] == ["a", "b"]


def test_broken_arguments_reach_the_program_as_the_model_wrote_them():
    broken = AIMessage("", invalid_tool_calls=[{"id": "a", "name": "look", "args": '{"at": '}])
    chunk, _ = chat.stream(broken, ModelRequest(stream=True))
    message = json.loads(chunk.removeprefix("data: "))["choices"][0]["delta"]
    (reply,) = chat.read({"messages": [message]}).messages
    assert [call["args"] for call in reply.invalid_tool_calls] == ['{"at": ']


def test_the_model_gets_its_own_reasoning_and_ids_back():
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "Looking."},
    ]
    traffic = Traffic()
    shown = traffic.for_program(AIMessage(content, tool_calls=CALLS))
    assert shown.content == "Looking."
    reply, result = traffic.for_model([shown, ToolMessage("Seen.", tool_call_id=shown.tool_calls[1]["id"])])
    assert (reply.content, result.tool_call_id) == (content, "b")
    assert [(m.tool_call_id, m.status) for m in traffic.messages[1:]] == [("a", "error"), ("b", "success")]
