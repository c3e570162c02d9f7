# [9 program]
import acme
import torch


def report(moment: str) -> None:
    allocated, reserved = torch.accelerator.memory_allocated(), torch.accelerator.memory_reserved()
    print(f"{moment}: {allocated:,} bytes allocated, {reserved:,} reserved")


tensors = [torch.empty(1000, device="acme") for _ in range(100)]
report("With 100 tensors")
tensors.clear()
report("Without them")
torch.accelerator.empty_cache()
report("After empty_cache")
