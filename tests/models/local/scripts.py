"""Tools, and a tiny model that says what it is told to."""

import torch
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from openclaw_skill.models.local import ChatLocal
from tests.models.local.tiny import CHATML, tiny_model, tiny_tokenizer


@tool("exec")
def shell(command: str, timeout: int = 5):
    """Run a command."""
    return f"ran {command}"


@tool
def write(path: str, content: str, append: bool = False, lines: list[int] | None = None):
    """Write a file."""
    return "written"


TOOLS = [convert_to_openai_tool(each) for each in (shell, write)]
FUNCTIONS = [each["function"] for each in TOOLS]


def scripted(template=CHATML, tokenizer=None, ends=(), **settings):
    """A chat model whose logits favour the texts put in the list, one a reply, where its grammar allows."""
    tokenizer, script, favoured = tokenizer or tiny_tokenizer(template), [], []
    end_tokens = [tokenizer.eos_token_id, *tokenizer.convert_tokens_to_ids(list(ends))]
    model = tiny_model("gpt2", vocab_size=max(264, len(tokenizer)), eos_token_id=end_tokens)
    chat = ChatLocal.from_model(model, tokenizer, **settings)
    running = chat._loaded().engine.running

    def favour(module, inputs, logits):
        generation = running[0].generation
        if generation not in favoured:
            favoured.append(generation)
        tokens = [*tokenizer.encode(script[favoured.index(generation)]), tokenizer.eos_token_id]
        return logits.index_fill(-1, torch.tensor(tokens[min(len(generation.reply), len(tokens) - 1)]), 99)

    model.lm_head.register_forward_hook(favour)
    return chat, script


def calls(message):
    return [(call["name"], call["args"]) for call in message.tool_calls]


def calling(name, arguments, text=""):
    return AIMessage(text, tool_calls=[{"name": name, "args": arguments, "id": "1"}])


def prompt_text(chat, messages, **arguments):
    return chat._loaded().vocabulary.decode(chat._request(messages, **arguments).prompt.tokens)
