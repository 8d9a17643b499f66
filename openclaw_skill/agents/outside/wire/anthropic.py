"""Anthropic's Messages API."""

import json
from collections.abc import Iterator

from langchain_core.messages import AIMessage

from openclaw_skill.agents.outside.wire.parts import Json, ModelRequest, event, tokens_of


def read(body: Json) -> ModelRequest:
    request = ModelRequest(stream=bool(body.get("stream")))
    for tool in body.get("tools") or ():
        if "input_schema" in tool:  # the others are run by Anthropic's servers
            request.add_tool(tool["name"], tool.get("description"), tool["input_schema"])
    request.add_text("system", body.get("system"))
    for message in body["messages"]:
        content = message["content"]
        request.add_text(message["role"], content)
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_use":
                request.add_call(block["id"], block["name"], json.dumps(block["input"]))
            elif block["type"] == "tool_result":
                request.add_result(block["tool_use_id"], block.get("content"), block.get("is_error", False))
    return request


def whole(reply: AIMessage, request: ModelRequest) -> Json:
    # This API cannot carry broken arguments. Given none, the program asks the model for them.
    calls = [(call["id"], call["name"], call["args"]) for call in reply.tool_calls]
    calls += [(call["id"], call["name"] or "", {}) for call in reply.invalid_tool_calls]
    content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": call_id, "name": name, "input": args} for call_id, name, args in calls
    ]
    sent, received = tokens_of(reply)
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": "model",
        "content": content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": sent, "output_tokens": received},
    }


def stream(reply: AIMessage, request: ModelRequest) -> Iterator[str]:
    message = whole(reply, request)
    yield event("message_start", message={**message, "content": [], "stop_reason": None})
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield event("content_block_start", index=index, content_block=start)
        yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event("message_delta", delta={"stop_reason": message["stop_reason"]}, usage=message["usage"])
    yield event("message_stop")
