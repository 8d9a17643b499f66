# `accelerate launch` configuration for one host with 8 H100s, as in the paper. Never yet run on a GPU.
# Layers are wrapped by the model's own list of blocks, so it serves Qwen3 4B and 8B and Qwen3.5 4B and 9B.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
mixed_precision: bf16
num_machines: 1
num_processes: 8
machine_rank: 0
rdzv_backend: static
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT
  fsdp_offload_params: false
  # The trainer turns on the model's own checkpointing.
  fsdp_activation_checkpointing: false
  # Every process reads the weights: 36 GB of host memory each for a 9B model.
  fsdp_cpu_ram_efficient_loading: false
