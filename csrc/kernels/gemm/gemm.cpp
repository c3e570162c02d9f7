#include "kernels/gemm/gemm.h"

#include "kernels/engine/parallel.h"
#include "kernels/gemm/multiply.h"

namespace mapdev::kernels {

void run(const Gemm& args, Operands operands) {
  const Operand &out = operands[0], &a = operands[1], &b = operands[2], &addend = operands[3];
  const int64_t batches = out.ndim == 3 ? out.size(0) : 1;
  const int64_t m = out.size(-2), n = out.size(-1), k = a.size(-1);

  // With products enough for every thread, each runs on one. Otherwise the threads share each.
  const int64_t work = m * n * k / kMultiplyAddsPerOperation;
  const bool share_each = batches < 4 * parallel_width() && work > 8 * kGrain;
  parallel_for(batches, share_each ? batches : grain_for(work), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      multiply({.a = Matrix::of(a, {i}),
                .b = Matrix::of(b, {i}),
                .c = Matrix::of(out, {i}),
                .alpha = args.alpha,
                .addend = addend ? Matrix::of(addend, {i}).expanded(m, n) : Matrix(),
                .beta = args.beta});
    }
  });
}

}  // namespace mapdev::kernels
