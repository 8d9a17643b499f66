"""Chat Completions as OpenAI, Azure, DeepSeek, OpenRouter and vLLM serve it, and the Responses API."""

import json

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from tests.support.providers import claude
from tests.support.providers.wire import Refusal, require, said, seal, text_in, tokens
from tests.support.server import Raw

_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal"}


def chat_completions(exchange):
    body, model = exchange.body, exchange.model
    if "claude" in model:
        text, calls, extra = claude.through_gateway(exchange)
    else:
        for check in _RULES[model.partition("-")[0]]:
            check(exchange)
        text, calls = exchange.ask(list(map(_message, body["messages"])))
        # Some of vLLM's parsers number the calls of each reply from nought.
        ids = (
            f"functions.{name}:{n}" if "kimi" in model else f"call_{seal(body, n)}"
            for n, (name, _) in enumerate(calls)
        )
        calls = [(id_, *call) for id_, call in zip(ids, calls, strict=True)]
        extra = (
            {"reasoning_content": _reasoning(text, [call[0] for call in calls])}
            if "deepseek" in model
            else {}
        )
    tool_calls = [
        {"index": n, "id": id_, "type": "function", "function": {"name": name, "arguments": _json(arguments)}}
        for n, (id_, name, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text, **extra, **({"tool_calls": tool_calls} if calls else {})}
    sent, received = tokens(body["messages"]), tokens(message)
    usage = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
    head = {"id": "c1", "created": 1, "model": model, "system_fingerprint": "f", "usage": usage}
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if body.get("stream"):
        chunk = {**head, "object": "chat.completion.chunk", "choices": [{**choice, "delta": message}]}
        return Raw(
            200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", {"Content-Type": "text/event-stream"}
        )
    return {**head, "object": "chat.completion", "choices": [{**choice, "message": message}]}


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _message(message):
    # developers.openai.com/api/reference/resources/chat
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        require(part["type"] in ("text", "image_url"), f"Invalid value: '{part['type']}'")
    text = text_in(message.get("content"))
    if message["role"] == "assistant":
        calls = [(call["id"], call["function"]) for call in message.get("tool_calls") or ()]
        return said(text, [(id_, call["name"], _arguments(call["arguments"])) for id_, call in calls])
    if message["role"] == "tool":
        return ToolMessage(text, tool_call_id=message["tool_call_id"])
    return HumanMessage(text) if message["role"] == "user" else SystemMessage(text)


def _arguments(text):
    # vLLM and llama.cpp parse these for the chat template: vllm/entrypoints/chat_utils.py, common/chat.cpp
    try:
        return json.loads(text)
    except ValueError as error:
        raise Refusal(str(error)) from None


def _only_known_fields(exchange):
    for message in exchange.body["messages"]:
        require(message.keys() <= _FIELDS, f"Unknown parameter: {message.keys() - _FIELDS}")
        for call in message.get("tool_calls") or ():
            require(len(call["id"]) <= 40, "tool_calls.id: string too long")


def _tools_need_responses(exchange):
    # github.com/BerriAI/litellm/pull/34569, and for Azure github.com/can1357/oh-my-pi/issues/11052
    require(
        "5.6" not in exchange.model
        or not exchange.body.get("tools")
        or exchange.body.get("reasoning_effort") == "none",
        f"Function tools with reasoning_effort are not supported for {exchange.model}"
        " in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort"
        " to 'none'.",
    )


def _reasoning(text, ids):
    return f"I think {seal(text, ids)}."


def _reasoning_comes_back(exchange):
    # api-docs.deepseek.com/guides/thinking_mode. An empty one passes, for a reply that it did not write.
    body = exchange.body
    require("response_format" not in body, "This response_format type is unavailable now")
    for message in body["messages"] if body.get("tools") else ():
        if message["role"] == "assistant":
            ids = [call["id"] for call in message.get("tool_calls") or ()]
            is_own = any(id_.startswith("call_") for id_ in ids)
            allowed = [_reasoning(text_in(message["content"]), ids), *([] if is_own else [""])]
            require(
                message.get("reasoning_content") in allowed,
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )


def _system_comes_first(exchange):
    # Many chat templates raise otherwise, and vLLM passes that on:
    # huggingface.co/docs/transformers/chat_templating
    roles = [message["role"] for message in exchange.body["messages"]]
    require("system" not in roles[1:], "System message must be at the beginning.")


_RULES = {
    "gpt": [_only_known_fields, _tools_need_responses],
    "deepseek": [_reasoning_comes_back],
    "kimi": [_only_known_fields, _system_comes_first],
}


def responses(exchange):
    """developers.openai.com/api/reference/resources/responses"""
    body, conversation = exchange.body, []
    require("response_format" not in body, "Unsupported parameter: 'response_format'")
    mine = seal(exchange.server.url, exchange.model)
    for item, before in zip(body["input"], [{}, *body["input"]], strict=False):
        _check_item(item, before, mine, body.get("store", True))
        if item["type"] == "function_call":
            if conversation[-1].type != "ai":
                conversation.append(said("", []))
            call = (item["call_id"], item["name"], _readable(item["arguments"]))
            conversation[-1].tool_calls += said("", [call]).tool_calls
        elif item["type"] == "function_call_output":
            conversation.append(ToolMessage(text_in(item["output"]), tool_call_id=item["call_id"]))
        elif item["type"] == "message":
            conversation.append(_message({**item, "content": text_in(item["content"])}))
    text, calls = exchange.ask(conversation)
    turn = f"{mine}{seal(body)}"
    output = [{"type": "reasoning", "id": f"rs_{turn}", "summary": []}]
    if "reasoning.encrypted_content" in body.get("include", ()):
        output[0]["encrypted_content"] = mine
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": f"msg_{turn}", "role": "assistant", "content": content})
    for n, (name, arguments) in enumerate(calls):
        ids = {"id": f"fc_{turn}{n}", "call_id": f"call_{seal(body, n)}"}
        output.append({"type": "function_call", **ids, "name": name, "arguments": _json(arguments)})
    usage = {"input_tokens": tokens(body["input"]), "output_tokens": tokens(output)}
    head = {"id": f"resp_{turn}", "object": "response", "created_at": 1, "model": exchange.model}
    return {
        **head,
        "status": "completed",
        "output": output,
        "usage": {**usage, "total_tokens": sum(usage.values())},
    }


def _readable(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return {}


def _check_item(item, before, mine, is_stored):
    # developers.openai.com/api/docs/guides/reasoning, on keeping reasoning items in context
    known = ("message", "reasoning", "function_call", "function_call_output")
    require(item.get("type") in known, f"Invalid value: '{item.get('type')}'")
    if item["type"] == "reasoning":
        is_found = item.get("encrypted_content") == mine or (is_stored and mine in item.get("id", ""))
        require(is_found, f"Item with id '{item.get('id')}' not found.", 404)
    elif item["type"] == "function_call" and "id" in item:
        is_paired = before.get("type") in ("reasoning", "function_call") or before.get("role") == "assistant"
        require(is_paired, "Item of type 'function_call' was provided without its required 'reasoning' item")
