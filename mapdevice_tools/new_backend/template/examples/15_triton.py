# [15 program]
import acme
import torch
import triton
import triton.language as tl


@triton.jit
def softmax(out, x, columns, block: tl.constexpr):
    column = tl.arange(0, block)
    place, is_inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + place, is_inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + place, powers / tl.sum(powers), is_inside)


x = torch.tensor([[1.0, 2.0, 3.0], [5.0, 5.0, 5.0]], device="acme")
out = torch.empty_like(x)
softmax[(2,)](out, x, 3, block=4)
print(out)
