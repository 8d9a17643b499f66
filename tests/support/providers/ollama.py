"""Ollama's own API: docs/api.md in github.com/ollama/ollama"""

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from tests.support.providers.wire import said, tokens

DEFAULT_CONTEXT, TRAINED_CONTEXT = 4_096, 32_768


def show(exchange):
    return {"model_info": {"general.architecture": "qwen3", "qwen3.context_length": TRAINED_CONTEXT}}


def chat(exchange):
    body = exchange.body
    # docs/context-length.mdx and server/prompt.go: what does not fit is dropped, and nobody is told
    room = 4 * min(body.get("options", {}).get("num_ctx", DEFAULT_CONTEXT), TRAINED_CONTEXT)
    conversation, waiting = [], []
    for message in body["messages"]:
        text = message.get("content", "")[-room:]
        if message["role"] == "assistant":
            calls = [call["function"] for call in message.get("tool_calls", ())]
            waiting = list(map(str, range(len(calls))))
            conversation.append(
                said(text, [(str(n), c["name"], c["arguments"]) for n, c in enumerate(calls)])
            )
        elif message["role"] == "tool":
            conversation.append(ToolMessage(text, tool_call_id=waiting.pop(0) if waiting else "none"))
        else:
            conversation.append((HumanMessage if message["role"] == "user" else SystemMessage)(text))
    text, calls = exchange.ask(conversation)
    made = [{"function": {"name": name, "arguments": a if isinstance(a, dict) else {}}} for name, a in calls]
    message = {"role": "assistant", "content": text, "thinking": "Let me see.", "tool_calls": made}
    counts = {"prompt_eval_count": tokens(body["messages"]), "eval_count": tokens(message)}
    return {"model": exchange.model, "message": message, "done": True, "done_reason": "stop", **counts}
