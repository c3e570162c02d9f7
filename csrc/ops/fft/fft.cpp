// The three FFTs that all of torch.fft is built on. Its CUDA counterpart is SpectralOps.cpp.
//
// torch's FFT library (MKL or pocketfft) has no portable symbol, so the task reaches it through
// ATen. It reads the signals in device memory, but ATen gives it a result buffer of its own. Our
// Mul kernel moves that to the output and normalises it on the way.
#include <ATen/Config.h>
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/native/SpectralOpsUtils.h>
#include <ATen/ops/_fft_c2c_cpu_dispatch.h>
#include <ATen/ops/_fft_c2r_cpu_dispatch.h>
#include <ATen/ops/_fft_r2c_cpu_dispatch.h>
#include <ATen/ops/view_as_real.h>

#include <cmath>
#include <numeric>

#include "ops/support/host_task.h"
#include "ops/support/pointwise.h"

namespace mapdev::ops {
namespace {

using at::DimVector;
using at::native::fft_norm_mode;

// out = result * scale, at once and on this thread's share of the pool.
void store_scaled(Tensor out, Tensor result, double scale) {
  if (out.is_complex()) out = at::view_as_real(out), result = at::view_as_real(result);
  const PointwiseArgs args = pointwise_args(out.scalar_type(), {});
  const Tensor factor = host_scalar(scale, out.scalar_type());
  const std::array operands{runtime::operand_anywhere(out, Access::Write),
                            runtime::operand_anywhere(result, Access::Read),
                            runtime::operand_anywhere(factor, Access::Value)};
  runtime::run_now(kernel_for<struct Mul>(), std::as_bytes(std::span(&args, 1)), operands,
                   mapdrv_parallel_width());
}

// Operands: out, signals. The transform is over all dimensions but the batch, and their dtypes say
// which it is. If one of them is real, the other holds half of the last dimension.
struct Fft {
  static constexpr auto kName = "Fft";
  static constexpr auto kNone = static_cast<int64_t>(fft_norm_mode::none);
  bool forward;
  double scale;

  void operator()(Views t) const { store_scaled(t[0], unscaled(t[0], t[1]), scale); }

  Tensor unscaled(const Tensor& out, const Tensor& signals) const {
    DimVector dims(signals.dim() - 1);
    std::iota(dims.begin(), dims.end(), 1);
    if (!signals.is_complex()) return at::cpu::_fft_r2c(signals, dims, kNone, /*onesided=*/true);
    if (out.is_complex()) return complex_to_complex(signals, dims);
    if (dims.size() <= 2) return at::cpu::_fft_c2r(signals, dims, kNone, out.size(-1));
    // ATen takes these two steps too, but its first is not guarded.
    const int64_t last = dims.pop_back_val();
    return at::cpu::_fft_c2r(complex_to_complex(signals, dims), last, kNone, out.size(-1));
  }

  // MKL writes past its workspace if it transforms several dimensions that lie outside the batch.
  Tensor complex_to_complex(Tensor signals, IntArrayRef dims) const {
    const auto is_innermost = [&](int64_t dim) {
      return signals.stride(dim) == 1 && signals.size(dim) > 1;
    };
    if (std::ranges::any_of(dims, is_innermost)) {
      return at::cpu::_fft_c2c(signals, dims, kNone, forward);
    }
    for (const int64_t dim : dims) signals = at::cpu::_fft_c2c(signals, dim, kNone, forward);
    return signals;
  }
};

int64_t half_of(int64_t length) {
  return at::native::infer_ft_real_to_complex_onesided_size(length);
}

// torch.fft has made these checks, but the ops can also be called directly.
DimVector checked_dims(const char* op, const Tensor& input, bool is_complex, IntArrayRef given) {
  TORCH_CHECK(is_complex ? input.is_complex() : input.is_floating_point(), op, " expects a ",
              is_complex ? "complex" : "real", " input, but got ", input.scalar_type());
  const ScalarType real = c10::toRealValueType(input.scalar_type());
  TORCH_CHECK(real == at::kFloat || real == at::kDouble, "Unsupported dtype ", input.scalar_type());
  TORCH_CHECK(!given.empty() && input.dim() > 0, op, " must transform at least one dimension");
  at::dim_list_to_bitset(given, input.dim());
  DimVector dims(given);
  for (int64_t& dim : dims) {
    dim = c10::maybe_wrap_dim(dim, input.dim());
    TORCH_CHECK(input.size(dim) > 0, "Invalid number of data points (0) specified");
  }
  return dims;
}

double scale_for(int64_t normalization, int64_t points) {
  switch (static_cast<fft_norm_mode>(normalization)) {
    case fft_norm_mode::none: return 1;
    case fft_norm_mode::by_root_n: return 1 / std::sqrt(static_cast<double>(points));
    case fft_norm_mode::by_n: return 1 / static_cast<double>(points);
  }
  TORCH_CHECK(false, "Unsupported normalization type ", normalization);
}

// The order of a result's dimensions in memory, which the meta functions fix: the batch, then the
// signal, each as in the input, except that a halved dimension comes last.
DimVector memory_order(const Tensor& input, IntArrayRef dims, bool halves_last) {
  DimVector order;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (std::ranges::find(dims, dim) == dims.end()) order.push_back(dim);
  }
  order.append(dims.begin(), dims.end());
  const auto is_outer = [&](int64_t a, int64_t b) { return input.stride(a) > input.stride(b); };
  const auto signal = order.end() - dims.size();
  std::stable_sort(order.begin(), signal, is_outer);
  std::stable_sort(signal, order.end() - halves_last, is_outer);
  return order;
}

// The result has `dtype`, and `last_size` elements along the last of `dims`. Of those, a real input
// determines only the first half.
Tensor transform(const Tensor& input, IntArrayRef dims, int64_t normalization, bool forward,
                 ScalarType dtype, int64_t last_size) {
  const bool halves_last = dtype != input.scalar_type();
  const DimVector order = memory_order(input, dims, halves_last);
  DimVector sizes(input.sizes()), strides(input.dim());
  sizes[dims.back()] = last_size;
  for (int64_t i = input.dim() - 1, stride = 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(sizes[order[i]], 1);
  }
  const Tensor out = allocate_strided(sizes, strides, dtype);
  // As on the CPU, where MKL refuses an empty batch and pocketfft does not.
  TORCH_CHECK(out.numel() > 0 || !AT_MKL_ENABLED(),
              "The FFT library needs at least one signal, but the input has shape ", input.sizes());
  if (out.numel() == 0) return out;

  const auto as_batch = [&](const Tensor& tensor) {
    return tensor.permute(order).unsqueeze(0).flatten(0, input.dim() - dims.size());
  };
  Tensor signals = as_batch(input), results = as_batch(out);
  // MKL refuses a stride of zero.
  if (std::ranges::count(signals.strides(), 0))
    signals = signals.clone(at::MemoryFormat::Contiguous);
  if (!input.is_complex()) results = results.narrow(-1, 0, half_of(signals.size(-1)));

  const int64_t points = std::max(signals.numel(), results.numel()) / signals.size(0);
  const Batch batch{
      .dims = 1, .work = 4 * points * std::ilogb(2 * points), .may_deny_threads = true};
  launch_host_task(Fft{forward, scale_for(normalization, points)}, batch,
                   {writes(results), reads(signals)});
  // Without MKL, the meta functions of the real transforms promise a contiguous result.
  return halves_last && !AT_MKL_ENABLED() ? out.contiguous() : out;
}

// A real signal's spectrum has X[-i, -j, ...] = conj(X[i, j, ...]), which gives its second half.
void mirror_spectrum(const Tensor& spectrum, IntArrayRef dims) {
  const int64_t last = dims.back(), half = half_of(spectrum.size(last));
  const int64_t rest = spectrum.size(last) - half;
  Tensor mirrored = spectrum.narrow(last, 1, rest).flip(dims);
  for (const int64_t dim : dims.slice(0, dims.size() - 1)) mirrored = mirrored.roll(1, dim);
  spectrum.narrow(last, half, rest).copy_(mirrored.conj());
}

}  // namespace

Tensor _fft_c2c(const Tensor& self, IntArrayRef dim, int64_t normalization, bool forward) {
  if (dim.empty() && self.is_complex()) return self.clone();
  const DimVector dims = checked_dims("_fft_c2c", self, /*is_complex=*/true, dim);
  return transform(self, dims, normalization, forward, self.scalar_type(), self.size(dims.back()));
}

Tensor _fft_r2c(const Tensor& self, IntArrayRef dim, int64_t normalization, bool onesided) {
  const DimVector dims = checked_dims("_fft_r2c", self, /*is_complex=*/false, dim);
  const int64_t length = self.size(dims.back());
  const Tensor out =
      transform(self, dims, normalization, /*forward=*/true, c10::toComplexType(self.scalar_type()),
                onesided ? half_of(length) : length);
  if (!onesided) mirror_spectrum(out, dims);
  return out;
}

// The other dimensions go first, so that an input which is not quite Hermitian gives NumPy's
// result.
Tensor _fft_c2r(const Tensor& self, IntArrayRef dim, int64_t normalization, int64_t length) {
  DimVector dims = checked_dims("_fft_c2r", self, /*is_complex=*/true, dim);
  const int64_t last = dims.pop_back_val();
  TORCH_CHECK(length > 0, "Invalid number of data points (", length, ") specified");
  TORCH_CHECK(self.size(last) >= half_of(length), "_fft_c2r: a signal of ", length,
              " points needs ", half_of(length), " frequencies, but got ", self.size(last));
  Tensor spectrum = self.narrow(last, 0, half_of(length));
  if (!dims.empty()) spectrum = ops::_fft_c2c(spectrum, dims, normalization, /*forward=*/false);
  return transform(spectrum, {last}, normalization, /*forward=*/false,
                   c10::toRealValueType(self.scalar_type()), length);
}

}  // namespace mapdev::ops
