"""A real llama.cpp server on loopback, with SmolLM2-135M-Instruct converted to GGUF."""

import json
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 4096
# The model's own template has no tools. So small a model calls one only after an example.
_TEMPLATE = r"""{%- if tools %}{{ '<|im_start|>system\nTools:' }}
{%- for tool in tools %}{{ ' ' + tool.function.name }}{%- endfor %}{{ '<|im_end|>\n' }}
{%- for a, b in [[8, 9], [30, 4]] %}
{{- '<|im_start|>user\nAdd ' ~ a ~ ' and ' ~ b ~ '<|im_end|>\n<|im_start|>assistant\n<tool_call>\n' }}
{{- '{"name": "add", "arguments": {"a": ' ~ a ~ ', "b": ' ~ b ~ '}}\n</tool_call><|im_end|>\n' }}
{{- '<|im_start|>tool\n' ~ (a + b) ~ '<|im_end|>\n<|im_start|>assistant\n' ~ (a + b) ~ '<|im_end|>\n' }}
{%- endfor %}{%- endif %}
{%- for message in messages %}{{ '<|im_start|>' + message.role + '\n' + (message.content or '') }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- (call.function.arguments | tojson) + '}\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\n' }}{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{%- endif %}"""


def _file(name):
    return Path(hf_hub_download(MODEL, name))


def convert(path):
    """conda-forge's package has no converter, and a Llama needs little."""
    config, writer = json.loads(_file("config.json").read_bytes()), gguf.GGUFWriter(path, "llama")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in safetensors.deserialize(_file("model.safetensors").read_bytes()):
        bfloat16 = np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        weights = (bfloat16.astype(np.uint32) << 16).view(np.float32)
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, and not the two halves
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _add_tokenizer(writer, config):
    tokenizer = json.loads(_file("tokenizer.json").read_bytes())
    vocabulary, special = (
        tokenizer["model"]["vocab"],
        {token["content"] for token in tokenizer["added_tokens"]},
    )
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_TEMPLATE)


@contextmanager
def llama_server(program, folder):
    """Gives its URL. Replies are greedy and short."""
    model, log = convert(folder / "smol.gguf"), folder / "log"
    options = f"--host 127.0.0.1 --port 0 --offline --alias smol --jinja --parallel 1 --ctx-size {CONTEXT}"
    options += " --threads 1 --temp 0 --n-predict 48 --cache-ram 0"
    with log.open("w") as output:
        command = [program, "--model", model, *options.split()]
        process = subprocess.Popen(command, stdout=output, stderr=output, env={"HOME": str(folder)})
    try:
        while not (
            found := re.search(r"listening on (http://127\.0\.0\.1:\d+)", log.read_text(errors="replace"))
        ):
            try:
                process.wait(0.1)
            except subprocess.TimeoutExpired:
                continue
            raise RuntimeError(f"llama-server ended: {log.read_text(errors='replace')[-2000:]}")
        yield f"{found[1]}/v1"
    finally:
        process.kill()
        process.wait()
