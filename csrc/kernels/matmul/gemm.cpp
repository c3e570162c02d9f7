// Turns batches and groups of matrices into single products.
#include "kernels/matmul/gemm.h"

#include "kernels/matmul/multiply.h"

namespace mapdev::kernels {

void run(const Gemm& args, Operands operands) {
  const Operand &out = operands[0], &a = operands[1], &b = operands[2], &addend = operands[3];
  const int64_t m = out.size(-2), n = out.size(-1), k = a.size(-1);
  for_each_product(out.ndim == 3 ? out.size(0) : 1, m * n * k, [&](int64_t i) {
    multiply({.a = Matrix::of(a, {i}),
              .b = Matrix::of(b, {i}),
              .c = Matrix::of(out, {i}),
              .alpha = args.alpha,
              .addend = addend ? Matrix::of(addend, {i}).expanded(m, n) : Matrix(),
              .beta = args.beta,
              .may_keep_b = out.ndim == 2 && !args.is_b_fleeting});
  });
}

void run(const FusedGemm& args, Operands operands) {
  const Matrix out = Matrix::of(operands[0]);
  const auto broadcast = [&](const Operand& operand) {
    return operand ? Matrix::of(operand).expanded(out.rows, out.columns) : Matrix();
  };
  const Epilogue epilogue{out, broadcast(operands[6]), broadcast(operands[4]),
                          broadcast(operands[5]), args.activation};
  multiply({.a = Matrix::of(operands[1]),
            .b = Matrix::of(operands[2]),
            .c = out,
            .addend = broadcast(operands[3]),
            .epilogue = {&epilogue},
            .may_keep_b = true});
}

void run(const GroupedGemm&, Operands operands) {
  const Operand &out = operands[0], &a = operands[1], &b = operands[2], &ends = operands[3];
  const int64_t groups = ends.size(0), m = out.size(-2), n = out.size(-1);
  const int64_t k = std::min(a.size(-1), b.size(-2));
  const int64_t extent = out.ndim == 3 ? k : a.ndim == 2 ? m : n;
  const auto bound = [&](int64_t i) -> int64_t {
    return i == 0 ? 0 : ends.data<int32_t>()[(i - 1) * ends.stride(0)];
  };
  for_each_product(groups, m * n * k / groups, [&](int64_t i) {
    const int64_t first = bound(i), last = bound(i + 1), count = last - first;
    if (first < 0 || count < 0 || last > extent) {
      throw std::out_of_range("group " + std::to_string(i) + " runs from " + std::to_string(first) +
                              " to " + std::to_string(last) + ", but offsets must rise from 0 to " +
                              "at most " + std::to_string(extent));
    }
    const Product all{Matrix::of(a, {i}), Matrix::of(b, {i}), Matrix::of(out, {i})};
    if (out.ndim == 3) return multiply(all.terms(first, count));
    multiply(a.ndim == 2 ? all.block(first, 0, count, n) : all.block(0, first, m, count));
  });
}

}  // namespace mapdev::kernels
