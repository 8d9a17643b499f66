"""Claude's rules and its bill, behind the Messages API, Bedrock's two APIs and OpenRouter."""

import json
import re
import threading
import time
from collections import Counter

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from tests.support.providers.wire import require, said, seal, text_in, tokens

# platform.claude.com/docs/en/build-with-claude/prompt-caching
MOST_MARKS, LOOKBACK, LEAST_TOKENS, LIFETIME = 4, 20, 1024, 300
WRITE_PRICE, READ_PRICE, OUTPUT_PRICE = 1.25, 0.1, 5  # of the price of input


class PromptCache:
    """Entries are written only at marks, and can be read only once their request has been answered."""

    def __init__(self, clock=time.monotonic, latency=0):
        self._latency, self._ready = latency, {}  # for a simulation, in which answering takes no time
        self._clock, self._expiry, self._lock = clock, {}, threading.Lock()
        self.billed = Counter()

    @property
    def cost(self):
        """In tokens of plain input."""
        prices = {"input": 1, "write": WRITE_PRICE, "read": READ_PRICE, "output": OUTPUT_PRICE}
        return sum(prices[kind] * count for kind, count in self.billed.items())

    def look_up(self, keys, sizes, marks):
        """The input's tokens by kind. Each block has the key and the size of the prefix that it ends."""
        marks, now = [mark for mark in marks if sizes[mark] >= LEAST_TOKENS], self._clock()
        near = (place for mark in marks for place in range(max(0, mark - LOOKBACK + 1), mark + 1))
        hits = [place for place in near if self._holds(keys[place], now)]
        read, cached = (max((sizes[place] for place in places), default=0) for places in (hits, marks))
        usage = {"read": read, "write": cached - read, "input": sizes[-1] - cached}
        return usage, [keys[place] for place in (*hits, *marks)]

    def _holds(self, key, now):
        return self._expiry.get(key, now) > now >= self._ready[key]

    def settle(self, usage, entries):
        with self._lock:
            self.billed.update(usage)
            new = [key for key in entries if self._expiry.get(key, 0) <= self._clock()]
            self._ready.update(dict.fromkeys(new, self._clock() + self._latency))
            self._expiry.update(dict.fromkeys(entries, self._clock() + LIFETIME))


def answer(exchange, tools, system, messages, marks_last=False):
    """Takes and gives the Messages API's blocks."""
    blocks = [("tool", tool) for tool in tools] + [("system", block) for block in _blocks(system)]
    blocks += [(message["role"], block) for message in messages for block in _blocks(message["content"])]
    marks = {place for place, (_, block) in enumerate(blocks) if block.get("cache_control")}
    marks |= {len(blocks) - 1} if marks_last else set()
    require(len(marks) <= MOST_MARKS, f"A maximum of 4 blocks with cache_control. Found {len(marks)}.")
    keys, sizes, ids = [exchange.model], [0], set()
    for role, block in blocks:
        _check(role, block, keys[-1], ids)
        plain = _plain(block)
        keys.append(seal(keys[-1], role, plain))
        sizes.append(sizes[-1] + tokens(plain.get("text") or plain))
    cache = exchange.server.cache
    usage, entries = cache.look_up(keys[1:], sizes[1:], sorted(marks))
    text, calls = exchange.ask(_conversation(system, messages))
    content = [{"type": "thinking", "thinking": "Let me see.", "signature": keys[-1]}]
    content += [{"type": "text", "text": text}] if text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{seal(keys[-1], n)}", "name": name, "input": _object(arguments)}
        for n, (name, arguments) in enumerate(calls)
    ]
    exchange.usage = {**usage, "output": tokens(content)}
    cache.settle(exchange.usage, entries)
    return content, "tool_use" if calls else "end_turn"


def _object(arguments):
    return arguments if isinstance(arguments, dict) else {}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) and content else content or []


def _plain(block):
    plain = {key: value for key, value in block.items() if key != "cache_control"}
    return {**plain, "content": text_in(plain["content"])} if "content" in plain else plain


def _check(role, block, prefix, ids):
    # The blocks and their fields: platform.claude.com/docs/en/api/messages
    kind = block.get("type")
    known = ("text", "image", "thinking", "tool_use", "tool_result")
    require(role == "tool" or kind in known, f"Input tag '{kind}' does not match any of the expected tags")
    if kind == "text":
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        require(
            block.keys() <= {"type", "text", "cache_control", "citations"}, "Extra inputs are not permitted"
        )
    if kind == "tool_use":
        require(re.fullmatch(r"[\w-]+", block["id"]), "tool_use.id: String should match pattern")
        require(block["id"] not in ids, "`tool_use` ids must be unique")
        ids.add(block["id"])
    if kind == "thinking":
        require("cache_control" not in block, "thinking.cache_control: Extra inputs are not permitted")
        # platform.claude.com/docs/en/build-with-claude/preserved-thinking
        require(
            block.get("signature") == prefix,
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        )


def _conversation(system, messages):
    conversation = [SystemMessage(text_in(system))] if system else []
    for message in messages:
        blocks = _blocks(message["content"])
        if message["role"] == "assistant":
            calls = [(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
            conversation.append(said(text_in(blocks), calls))
            continue
        results = [block for block in blocks if block["type"] == "tool_result"]
        conversation += [ToolMessage(text_in(b["content"]), tool_call_id=b["tool_use_id"]) for b in results]
        conversation += [HumanMessage(text_in(blocks))] if text_in(blocks) else []
    return conversation


def messages_api(exchange):
    body = exchange.body
    # Bedrock's InvokeModel has no automatic caching:
    # docs.aws.amazon.com/bedrock/latest/userguide/prompt-caching.html
    require("model" in body or "cache_control" not in body, "cache_control: Extra inputs are not permitted")
    parts = body.get("tools", ()), body.get("system"), body["messages"], "cache_control" in body
    content, stop = answer(exchange, *parts)
    names = {
        "input": "input",
        "output": "output",
        "read": "cache_read_input",
        "write": "cache_creation_input",
    }
    usage = {f"{names[kind]}_tokens": count for kind, count in exchange.usage.items()}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": exchange.model}
    return {**head, "content": content, "stop_reason": stop, "usage": usage}


def converse(exchange):
    """docs.aws.amazon.com/bedrock/latest/APIReference/API_runtime_Converse.html"""
    body = exchange.body
    messages = [
        {"role": turn["role"], "content": _from_converse(turn["content"])} for turn in body["messages"]
    ]
    roles = [message["role"] for message in messages]
    require(
        roles == (["user", "assistant"] * len(roles))[: len(roles)], "A conversation must alternate roles"
    )
    tools = _from_converse(body.get("toolConfig", {}).get("tools", ()))
    require(tools or "toolUse" not in json.dumps(body), "The toolConfig field must be defined")
    content, stop = answer(exchange, tools, _from_converse(body.get("system", ())), messages)
    names = {"input": "input", "output": "output", "read": "cacheReadInput", "write": "cacheWriteInput"}
    usage = {f"{names[kind]}Tokens": count for kind, count in exchange.usage.items()}
    return {
        "output": {"message": {"role": "assistant", "content": list(map(_to_converse, content))}},
        "stopReason": stop,
        "usage": {**usage, "totalTokens": sum(usage.values())},
        "metrics": {"latencyMs": 1},
    }


def _from_converse(parts):
    blocks = []
    for part in parts:
        match part:
            case {"cachePoint": _}:
                require(blocks, "There is nothing available to cache.")
                blocks[-1]["cache_control"] = True
            case {"text": text}:
                blocks.append({"type": "text", "text": text})
            case {"toolUse": {"toolUseId": id_, "name": name, "input": arguments}}:
                require(len(id_) <= 64, "toolUseId must have length less than or equal to 64")
                blocks.append({"type": "tool_use", "id": id_, "name": name, "input": arguments})
            case {"toolResult": {"toolUseId": id_, "content": content}}:
                blocks.append({"type": "tool_result", "tool_use_id": id_, "content": content})
            case {"reasoningContent": {"reasoningText": thought}}:
                blocks.append({"type": "thinking", "thinking": thought["text"], **_signature(thought)})
            case _:
                blocks.append(dict(part))
    return blocks


def _signature(thought):
    return {"signature": thought.get("signature")}


def _to_converse(block):
    if block["type"] == "thinking":
        return {"reasoningContent": {"reasoningText": {"text": block["thinking"], **_signature(block)}}}
    if block["type"] == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    return {"text": block["text"]}


def through_gateway(exchange):
    """As OpenRouter serves Claude: openrouter.ai/docs/use-cases/reasoning-tokens"""
    body, system, messages = exchange.body, [], []
    for message in body["messages"]:
        blocks = _blocks(message.get("content"))
        if message["role"] == "system":
            system += blocks
        elif message["role"] == "tool":
            result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}
            messages.append({"role": "user", "content": [result]})
        else:
            thoughts = [
                {"type": "thinking", "thinking": detail.get("text"), **_signature(detail)}
                for detail in message.get("reasoning_details") or ()
            ]
            calls = [
                {"type": "tool_use", "id": id_, "name": call["name"], "input": json.loads(call["arguments"])}
                for id_, call in ((each["id"], each["function"]) for each in message.get("tool_calls") or ())
            ]
            messages.append({"role": message["role"], "content": [*thoughts, *blocks, *calls]})
    (thought, *content), _ = answer(
        exchange, body.get("tools", ()), system, messages, "cache_control" in body
    )
    detail = {"type": "reasoning.text", "text": thought["thinking"], **_signature(thought)}
    calls = [(block["id"], block["name"], block["input"]) for block in content if block["type"] == "tool_use"]
    return text_in(content), calls, {"reasoning": thought["thinking"], "reasoning_details": [detail]}
