"""OpenAI's Responses API."""

from collections.abc import Iterator

from langchain_core.messages import AIMessage

from openclaw_skill.agents.outside.wire.parts import Json, ModelRequest, calls_of, event, tokens_of


def read(body: Json) -> ModelRequest:
    request = ModelRequest(stream=bool(body.get("stream")), system=body.get("instructions") or "")
    for group in body.get("tools") or ():
        for tool in group.get("tools", [group]):
            if tool["type"] == "function":  # the other kinds are run by OpenAI's servers
                request.add_tool(tool["name"], tool.get("description"), tool["parameters"])
                if tool is not group:
                    request.namespaces[tool["name"]] = group["name"]
    for item in body["input"]:
        match item.get("type", "message"):
            case "message":
                request.add_text(item["role"], item["content"])
            case "function_call":
                request.add_call(item["call_id"], item["name"], item["arguments"])
            case "function_call_output":
                request.add_result(item["call_id"], item["output"])
    return request


def whole(reply: AIMessage, request: ModelRequest) -> Json:
    output: list[Json] = []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "content": content})
    for call_id, name, arguments in calls_of(reply):
        call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        output.append(call | ({"namespace": request.namespaces[name]} if name in request.namespaces else {}))
    sent, received = tokens_of(reply)
    usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    return {"id": reply.id, "object": "response", "status": "completed", "output": output, "usage": usage}


def stream(reply: AIMessage, request: ModelRequest) -> Iterator[str]:
    response = whole(reply, request)
    yield event("response.created", response={**response, "status": "in_progress", "output": []})
    for index, item in enumerate(response["output"]):
        yield event("response.output_item.done", output_index=index, item=item)
    yield event("response.completed", response=response)
