// [4 fill]
// Our own kernels. Each has a front end, which checks the arguments on the host and launches it.
// [4 arithmetic]
#include <ATen/ScalarOps.h>
// [end]
// [4 pointwise]
#include <ATen/TensorIterator.h>
// [end]
// [4 product]
#include <ATen/native/Resize.h>
// [end]

#include "fallback.h"
#include "launch.h"

namespace backend {
namespace {

using at::Scalar;
using at::Tensor;

struct Fill {
  static constexpr char kName[] = "Fill";
  float value;

  void run(Array out) const {
    for (int64_t i = 0, count = out.count(); i < count; ++i) out.set(out.place(i), value);
  }
};

Tensor& fill_(Tensor& self, const Scalar& value) {
  if (!are_floats(self)) return on_cpu<at::_ops::fill__Scalar>(self, value);
  launch(Fill{value.toFloat()}, operand(self, MAPDRV_WRITE));
  return self;
}

// [4 pointwise]
template <class Function>
struct Pointwise {
  static constexpr const char* kName = Function::kName;
  Function function;

  void run(Array out, Array a, Array b) const {
    for (int64_t i = 0, count = out.count(); i < count; ++i) {
      out.set(out.place(i), function(a.get(a.place(i)), b.get(b.place(i))));
    }
  }
};

bool suit_pointwise(const Tensor& out, const Tensor& a, const Tensor& b) {
  const bool is_number = b.is_cpu() && b.dim() == 0 && !b.is_complex();
  return are_floats(out, a) && (is_number || are_floats(b));
}

template <class Function>
Tensor& pointwise(Function function, Tensor& out, const Tensor& a, const Tensor& b) {
  // It refuses shapes that do not broadcast and memory that overlaps, and resizes `out`.
  at::TensorIterator::binary_op(out, a, b);
  const Tensor x = a.expand(out.sizes()), y = b.is_cpu() ? b.to(at::kFloat) : b.expand(out.sizes());
  launch(Pointwise<Function>{function}, operand(out, MAPDRV_WRITE), operand(x, MAPDRV_READ),
         operand(y, MAPDRV_READ));
  return out;
}
// [end]

// [4 arithmetic]
struct Add {
  static constexpr char kName[] = "Add";
  float alpha;
  float operator()(float a, float b) const { return a + alpha * b; }
};

Tensor& add_out(const Tensor& a, const Tensor& b, const Scalar& alpha, Tensor& out) {
  if (!suit_pointwise(out, a, b)) return on_cpu<at::_ops::add_out>(a, b, alpha, out);
  return pointwise(Add{alpha.toFloat()}, out, a, b);
}

struct Multiply {
  static constexpr char kName[] = "Multiply";
  float operator()(float a, float b) const { return a * b; }
};

Tensor& mul_out(const Tensor& a, const Tensor& b, Tensor& out) {
  if (!suit_pointwise(out, a, b)) return on_cpu<at::_ops::mul_out>(a, b, out);
  return pointwise(Multiply{}, out, a, b);
}

// An op can also be made of others.
Tensor& neg_out(const Tensor& self, Tensor& out) {
  if (!are_floats(self) || self.dtype() != out.dtype()) {
    return on_cpu<at::_ops::neg_out>(self, out);
  }
  return mul_out(self, c10::scalar_to_tensor(-1), out);
}
// [end]

// [4 product]
struct Product {
  static constexpr char kName[] = "Product";

  void run(Array out, Array a, Array b) const {
    for (int64_t i = 0; i < out.sizes[0]; ++i) {
      for (int64_t j = 0; j < out.sizes[1]; ++j) {
        double sum = 0;
        for (int64_t k = 0; k < a.sizes[1]; ++k) sum += a.get(a.place(i, k)) * b.get(b.place(k, j));
        out.set(out.place(i, j), sum);
      }
    }
  }
};

// Arguments that are in error fall back too, and so get the CPU's message.
Tensor& mm_out(const Tensor& a, const Tensor& b, Tensor& out) {
  const bool suit = are_floats(out, a, b) && a.dtype() == b.dtype() && a.dtype() == out.dtype() &&
                    a.dim() == 2 && b.dim() == 2 && a.size(1) == b.size(0);
  if (!suit) return on_cpu<at::_ops::mm_out>(a, b, out);
  at::native::resize_output(out, {a.size(0), b.size(1)});
  launch(Product{}, operand(out, MAPDRV_WRITE), operand(a, MAPDRV_READ), operand(b, MAPDRV_READ));
  return out;
}
// [end]

// [4 register]
// PyTorch makes `add` and `add_` from `add.out`, and likewise for the others.
TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("fill_.Scalar", fill_);
  m.impl("add.out", add_out);
  m.impl("mul.out", mul_out);
  m.impl("neg.out", neg_out);
  m.impl("mm.out", mm_out);
}
// [end]

}  // namespace
}  // namespace backend
