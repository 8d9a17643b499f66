"""Gemini's generateContent: ai.google.dev/api/generate-content"""

import base64

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from tests.support.providers.wire import require, said, seal, text_in, tokens

_STAND_INS = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")


def generate_content(exchange):
    body, mine = exchange.body, seal(exchange.server.url, exchange.model).encode()
    for tool in body.get("tools", ()):
        for function in tool["functionDeclarations"]:
            _check_subset(function.get("parameters", {}))
    system = body.get("systemInstruction")
    conversation, contents = [SystemMessage(text_in(system["parts"]))] if system else [], body["contents"]
    request = max(n for n, turn in enumerate(contents) if turn["role"] == "user" and text_in(turn["parts"]))
    for number, turn in enumerate(contents):
        parts = turn["parts"]
        calls = [part for part in parts if "functionCall" in part]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        _check_signatures(parts, calls[:1] if number > request else [], mine)
        if turn["role"] == "model":
            named = (part["functionCall"] for part in calls)
            made = [
                (f"{n} {call['name']}", call["name"], call.get("args", {})) for n, call in enumerate(named)
            ]
            conversation.append(said(text_in([part for part in parts if not part.get("thought")]), made))
        elif results:  # matched to their calls by place and name
            conversation += [
                ToolMessage(str(result["response"].get("output")), tool_call_id=f"{n} {result['name']}")
                for n, result in enumerate(results)
            ]
        else:
            conversation.append(HumanMessage(text_in(parts)))
    text, calls = exchange.ask(conversation)
    parts = [{"functionCall": {"name": name, "args": a if isinstance(a, dict) else {}}} for name, a in calls]
    parts = parts or [{"text": text}]
    parts[0]["thoughtSignature"] = base64.b64encode(mine).decode()
    usage = {"promptTokenCount": tokens(contents), "candidatesTokenCount": tokens(parts)}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {**usage, "totalTokenCount": sum(usage.values())},
        "modelVersion": exchange.model,
    }


def _check_signatures(parts, needed, mine):
    # ai.google.dev/gemini-api/docs/thought-signatures: each step's first call in this turn has one
    for part in parts:
        signature = part.get("thoughtSignature")
        require(signature or part not in needed, "Function call is missing a thought_signature")
        if signature and signature.encode() not in _STAND_INS:
            require(base64.urlsafe_b64decode(signature) in (mine, *_STAND_INS), "Corrupted thought signature")


def _check_subset(schema):
    # `parameters` is a subset of OpenAPI, unlike `parametersJsonSchema`: ai.google.dev/api/caching#Schema,
    # github.com/microsoft/azure-devops-mcp/issues/145
    require(schema.get("type") != "ARRAY" or "items" in schema, "items: missing field")
    require("enum" not in schema or schema.get("type") == "STRING", "enum: only allowed for STRING type")
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")]
    for part in filter(None, inner):
        _check_subset(part)
