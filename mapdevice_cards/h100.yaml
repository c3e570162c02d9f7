version: 1
name: NVIDIA H100 80GB HBM3
capability: "9.0"
total_memory: 85017493504
context: 804061184
multi_processor_count: 132
max_threads_per_multi_processor: 2048
regs_per_multiprocessor: 65536
L2_cache_size: 52428800
shared_memory_per_block: 49152
shared_memory_per_block_optin: 232448
shared_memory_per_multiprocessor: 233472
clock_rate: 1980000
memory_clock_rate: 2619000
memory_bus_width: 5120
sources:
  - >-
    name, capability, total_memory, multi_processor_count, max_threads_per_multi_processor,
    regs_per_multiprocessor, L2_cache_size, shared_memory_per_block, shared_memory_per_block_optin,
    shared_memory_per_multiprocessor, clock_rate, memory_clock_rate, memory_bus_width: read from
    torch.cuda.get_device_properties on the card, with torch 2.11.0+cu130 and driver 580.178.04
  - >-
    context: measured there as memory in use less reserved memory, after a training step of a
    transformer layer. It grows as kernels are loaded, from 527 MiB before the first.
