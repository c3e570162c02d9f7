#include "kernels/gemm/gemm.h"

#include "kernels/engine/parallel.h"
#include "kernels/gemm/multiply.h"

namespace mapdev::kernels {
namespace {

// One matrix of a batch, broadcast to `rows` by `columns`.
Matrix matrix_of(const Operand& operand, int64_t index, int64_t rows, int64_t columns) {
  const auto stride = [&](int from_end) -> int64_t {
    return operand.ndim < from_end || operand.size(-from_end) == 1 ? 0 : operand.stride(-from_end);
  };
  return {operand.bytes + index * stride(3) * operand.item_size,
          operand.dtype,
          operand.item_size,
          rows,
          columns,
          rows == 1 ? 1 : stride(2),
          columns == 1 ? 1 : stride(1),
          operand.conj};
}

}  // namespace

void run(const Gemm& args, Operands operands) {
  const Operand &out = operands[0], &a = operands[1], &b = operands[2], &addend = operands[3];
  const int64_t batches = out.ndim == 3 ? out.size(0) : 1;
  const int64_t m = out.size(-2), n = out.size(-1), k = a.size(-1);

  // With products enough for every thread, each runs on one. Otherwise the threads share each.
  const int64_t work = m * n * k / kMultiplyAddsPerOperation;
  const bool share_each = batches < 4 * parallel_width() && work > 8 * kGrain;
  parallel_for(batches, share_each ? batches : grain_for(work), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      multiply({.a = matrix_of(a, i, m, k),
                .b = matrix_of(b, i, k, n),
                .c = matrix_of(out, i, m, n),
                .alpha = args.alpha,
                .addend = addend ? matrix_of(addend, i, m, n) : Matrix(),
                .beta = args.beta});
    }
  });
}

}  // namespace mapdev::kernels
