// The Snake activation, x + sin²(ax) / a, as an outside extension of mapdev.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <mapdev/extension.h>
#include <torch/library.h>

#include <cmath>

namespace {

using namespace mapdev::extension;

constexpr int64_t kGrain = 16384;

// The kernels. They run on the device, where there are operands and no tensors.

struct Snake {
  static constexpr char kName[] = "Snake";
  float a;

  void operator()(mapdev::Operands operands) const {
    float *const y = operands[0].data<float>(), *const x = operands[1].data<float>();
    parallel_for(operands[0].numel(), kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) y[i] = x[i] + std::pow(std::sin(a * x[i]), 2.f) / a;
    });
  }
};

struct SnakeBackward {
  static constexpr char kName[] = "SnakeBackward";
  float a;

  void operator()(mapdev::Operands operands) const {
    float* const dx = operands[0].data<float>();
    const float *const dy = operands[1].data<float>(), *const x = operands[2].data<float>();
    parallel_for(operands[0].numel(), kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) dx[i] = dy[i] * (1 + std::sin(2 * a * x[i]));
    });
  }
};

// The front ends. They run on the host: they check, allocate and launch, and never touch data.

at::Tensor dense_floats(const at::Tensor& tensor) {
  TORCH_CHECK_TYPE(tensor.scalar_type() == at::kFloat, "snake needs float32, not ", tensor.dtype());
  return tensor.contiguous();
}

at::Tensor snake(const at::Tensor& input, double a) {
  TORCH_CHECK_VALUE(float(a) != 0, "snake needs an a that is not zero");
  const at::Tensor x = dense_floats(input), y = at::empty(x.sizes(), x.options());
  launch(Snake{float(a)}, {writes(y), reads(x)});
  return y;
}

at::Tensor snake_backward(const at::Tensor& grad, const at::Tensor& input, double a) {
  TORCH_CHECK_VALUE(grad.sizes() == input.sizes(), "The gradient must have the input's shape");
  const at::Tensor dy = dense_floats(grad), x = dense_floats(input);
  const at::Tensor dx = at::empty(x.sizes(), x.options());
  launch(SnakeBackward{float(a)}, {writes(dx), reads(dy), reads(x)});
  return dx;
}

TORCH_LIBRARY(custom_op, m) {
  m.def("snake(Tensor x, float a) -> Tensor");
  m.def("snake_backward(Tensor grad, Tensor x, float a) -> Tensor");
}

TORCH_LIBRARY_IMPL(custom_op, PrivateUse1, m) {
  m.impl("snake", snake);
  m.impl("snake_backward", snake_backward);
}

}  // namespace
