"""Runs the vLLM 0.35 of PyPI, which has only CUDA kernels, on a CPU. Import it before vLLM.

The kernels that its CPU runner calls are written here in torch. The scheduler, prefix cache, sampling
parameters, model classes, weight loading and server are vLLM's own. `python -m` of this module is `vllm`.
"""

# ruff: noqa: E402
import os

os.environ |= {
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_CPU_CI_ENV": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "TORCH_COMPILE_DISABLE": "1",
}

import torch

torch.compile = lambda function=None, **_: function or (lambda later: later)

from vllm.platforms.interface import CpuArchEnum, Platform

# Any other architecture gets the runner that needs no Triton.
Platform.get_cpu_architecture = classmethod(lambda _: CpuArchEnum.OTHER)


def requests(mapping, starts):
    """Each request's place in the runner's state, and the span of its tokens in the batch."""
    bounds = starts.tolist()
    return zip(mapping.tolist(), bounds, bounds[1:], strict=False)


def gather_block_table_cpu(table, output, mapping, counts, _rows):
    for row, request in enumerate(mapping.tolist()):
        output[row, : counts[request]] = table[request, : counts[request]]


def compute_slot_mapping_cpu(table, slots, mapping, starts, positions, size, enabled, padding):
    slots.fill_(padding)
    for request, start, end in requests(mapping, starts) if enabled else ():
        places = positions[start:end]
        slots[start:end] = table[request, places // size] * size + places % size


def prepare_prefill_inputs_cpu(inputs, _following, mapping, starts, tokens, prompt_lengths, computed):
    for request, start, end in requests(mapping, starts):
        if (done := int(computed[request])) < prompt_lengths[request]:
            inputs[start:end] = tokens[request, done : done + end - start]


def prepare_pos_seq_lens_cpu(mapping, starts, computed, positions, lengths):
    lengths.zero_()
    for row, (request, start, end) in enumerate(requests(mapping, starts)):
        lengths[row] = computed[request] + end - start
        positions[start:end] = computed[request] + torch.arange(end - start)


def combine_sampled_and_draft_tokens_cpu(inputs, mapping, last, starts, lengths, prompt_lengths, *_drafts):
    for row, (request, _, end) in enumerate(requests(mapping, starts)):
        if lengths[row] > prompt_lengths[request]:
            inputs[end - 1] = last[request].item()
    return starts[1 : len(mapping) + 1].long() - 1


def post_update_cpu(mapping, computed, last, _counts, sampled, how_many, _rejected, starts, tokens, totals):
    for row, (request, start, end) in enumerate(requests(mapping, starts)):
        if how_many[row]:
            last[request] = tokens[request, totals[request]] = sampled[row, 0]
            totals[request] += 1
        computed[request] += end - start


def apply_logit_bias_cpu(
    logits, mapping, _positions, allowed_counts, allowed, bias_counts, biased, biases, *_
):
    for row, request in zip(logits, mapping.tolist(), strict=True):
        if len(kept := allowed[request, : allowed_counts[request]].long()):
            row.copy_(torch.full_like(row, -torch.inf).index_copy_(0, kept, row[kept]))
        row[biased[request, : bias_counts[request]].long()] += biases[request, : bias_counts[request]]


def gumbel_sample_cpu(logits, mapping, temperatures, seeds, positions, divide, *_):
    tokens = []
    for row, request, position in zip(logits.float(), mapping.tolist(), positions.tolist(), strict=True):
        if temperature := float(temperatures[request]):
            generator = torch.Generator().manual_seed(hash((int(seeds[request]), position)))
            noise = torch.empty_like(row).exponential_(generator=generator).log()
            row = row / (temperature if divide else 1) - noise
        tokens.append(row.argmax())
    return torch.stack(tokens)


def cpu_attn_reshape_and_cache(key, value, key_cache, value_cache, slots, *_, **__):
    size, real = key_cache.shape[2], (slots >= 0).nonzero()[:, 0]
    for cache, states in (key_cache, key), (value_cache, value):
        cache[slots[real] // size, :, slots[real] % size] = states[real]


def cpu_attention_with_kv_cache(
    query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_
):
    for row, start, end in requests(torch.arange(len(seq_lens)), query_start_loc):
        length = int(seq_lens[row])
        blocks = block_table[row, : -(-length // key_cache.shape[2])].long()
        key, value = (
            cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length] for cache in (key_cache, value_cache)
        )
        mask = torch.ones(end - start, length, dtype=torch.bool).tril(length - (end - start))
        attended = torch.nn.functional.scaled_dot_product_attention(
            query[start:end].transpose(0, 1), key, value, mask, scale=scale, enable_gqa=True
        )
        output[start:end] = attended.transpose(0, 1)


def install():
    from vllm import _cpu_ops
    from vllm.model_executor.custom_op import CustomOp
    from vllm.model_executor.models import registry
    from vllm.v1.worker.cpu import warmup

    for name, kernel in globals().items():
        if name.endswith("_cpu") or name.startswith("cpu_att"):
            setattr(_cpu_ops, name, kernel)
    del _cpu_ops.causal_conv1d_weight_pack
    _cpu_ops.cpu_attn_get_scheduler_metadata = lambda **_: None
    torch.ops._C.init_cpu_memory_env = warmup.warmup_kernels = lambda *_: None
    CustomOp.dispatch_forward = lambda operation, **_: operation.forward_native
    registry._run_in_subprocess = lambda inspect: inspect()


install()

if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
