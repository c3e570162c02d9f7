// [7 uniform]
// One random kernel. The other distributions fall back, with a seed from our generator.
#include <ATen/MemoryOverlap.h>
#include <ATen/core/PhiloxRNGEngine.h>
// [7 dropout]
#include <ATen/ops/native_dropout_native.h>
// [end]

#include "fallback.h"
#include "generator.h"
#include "launch.h"

namespace backend {
namespace {

using at::Tensor;

struct Uniform {
  static constexpr char kName[] = "Uniform";
  mapdrv_philox philox;
  float from, to;

  void run(Array out) const {
    for (int64_t i = 0, count = out.count(); i < count; ++i) {
      const uint32_t bits = at::Philox4_32(philox.seed, /*subsequence=*/i, philox.offset / 4)();
      const float value = from + (bits >> 8) * 0x1p-24f * (to - from);
      out.set(out.place(i), value < to ? value : from);  // Rounding may reach `to`.
    }
  }
};

Tensor& uniform_(Tensor& self, double from, double to, std::optional<at::Generator> generator) {
  const bool suits = self.scalar_type() == at::kFloat && from <= to && std::isfinite(to - from);
  if (!suits) return on_cpu<at::_ops::uniform_>(self, from, to, generator);
  at::assert_no_internal_overlap(self);
  launch(Uniform{reserve_numbers(generator), float(from), float(to)}, operand(self, MAPDRV_WRITE));
  return self;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("uniform_", uniform_);
  // [7 dropout]
  // It takes no generator, so in the fallback it would draw from the CPU's. Despite its name, this
  // function only calls other ops, bernoulli_ among them.
  m.impl("native_dropout", at::native::native_dropout_cpu);
  // [end]
}

}  // namespace
}  // namespace backend
