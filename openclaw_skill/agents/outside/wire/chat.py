"""OpenAI's Chat Completions API."""

import json
from collections.abc import Iterator

from langchain_core.messages import AIMessage

from openclaw_skill.agents.outside.wire.parts import Json, ModelRequest, calls_of, tokens_of


def read(body: Json) -> ModelRequest:
    request = ModelRequest(stream=bool(body.get("stream")))
    for function in (tool["function"] for tool in body.get("tools") or ()):
        request.add_tool(function["name"], function.get("description"), function["parameters"])
    for message in body["messages"]:
        if message["role"] == "tool":
            request.add_result(message["tool_call_id"], message["content"])
        else:
            request.add_text(message["role"], message.get("content"))
        for call in message.get("tool_calls") or ():
            request.add_call(call["id"], call["function"]["name"], call["function"]["arguments"])
    return request


def whole(reply: AIMessage, request: ModelRequest) -> Json:
    return _completion(reply, "chat.completion", "message")


def stream(reply: AIMessage, request: ModelRequest) -> Iterator[str]:
    yield f"data: {json.dumps(_completion(reply, 'chat.completion.chunk', 'delta'))}\n\n"
    yield "data: [DONE]\n\n"


def _completion(reply: AIMessage, kind: str, key: str) -> Json:
    calls = [
        {
            "index": index,
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        for index, (call_id, name, arguments) in enumerate(calls_of(reply))
    ]
    message = {"role": "assistant", "content": reply.text, **({"tool_calls": calls} if calls else {})}
    sent, received = tokens_of(reply)
    return {
        "id": reply.id,
        "object": kind,
        "created": 0,
        "model": "model",
        "choices": [{"index": 0, key: message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received},
    }
