// [11 unscale]
// The two ops of GradScaler. They keep its decisions on the device, so the host need not wait.
#include <torch/library.h>

#include <cmath>

#include "launch.h"

namespace backend {
namespace {

using at::Tensor;

void check_is_number(const Tensor& tensor, at::ScalarType dtype, const char* name) {
  TORCH_CHECK(tensor.is_privateuseone() && tensor.numel() == 1 && tensor.scalar_type() == dtype,
              name, " must be one ", dtype, " on ", kDevice);
}

struct Unscale {
  static constexpr char kName[] = "Unscale";

  void run(Array gradient, Array found_inf, Array inverse_scale) const {
    for (int64_t i = 0, count = gradient.count(); i < count; ++i) {
      const int64_t place = gradient.place(i);
      if (!std::isfinite(gradient.get(place))) found_inf.set(0, 1);
      gradient.set(place, gradient.get(place) * inverse_scale.get(0));
    }
  }
};

void unscale(at::TensorList gradients, Tensor& found_inf, const Tensor& inverse_scale) {
  check_is_number(found_inf, at::kFloat, "found_inf");
  check_is_number(inverse_scale, at::kFloat, "inv_scale");
  for (const Tensor& gradient : gradients) {
    TORCH_CHECK_NOT_IMPLEMENTED(are_floats(gradient), "acme cannot unscale ", gradient.toString());
    launch(Unscale{}, operand(gradient, MAPDRV_UPDATE), operand(found_inf, MAPDRV_SCATTER),
           operand(inverse_scale, MAPDRV_READ));
  }
}

// [11 update]
struct UpdateScale {
  static constexpr char kName[] = "UpdateScale";
  double growth, backoff;
  int64_t interval;

  void run(Array scale, Array tracker, Array found_inf) const {
    int32_t& good_steps = *static_cast<int32_t*>(tracker.data);
    if (found_inf.get(0) != 0) {
      scale.set(0, scale.get(0) * backoff);
      good_steps = 0;
    } else if (++good_steps == interval) {
      const float grown = scale.get(0) * growth;
      if (std::isfinite(grown)) scale.set(0, grown);
      good_steps = 0;
    }
  }
};

Tensor& update_scale(Tensor& scale, Tensor& tracker, const Tensor& found_inf, double growth,
                     double backoff, int64_t interval) {
  check_is_number(scale, at::kFloat, "The scale");
  check_is_number(tracker, at::kInt, "growth_tracker");
  check_is_number(found_inf, at::kFloat, "found_inf");
  launch(UpdateScale{growth, backoff, interval}, operand(scale, MAPDRV_UPDATE),
         operand(tracker, MAPDRV_UPDATE), operand(found_inf, MAPDRV_READ));
  return scale;
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("_amp_foreach_non_finite_check_and_unscale_", unscale);
  m.impl("_amp_update_scale_", update_scale);
}
// [end]

}  // namespace
}  // namespace backend
