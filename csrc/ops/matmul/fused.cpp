// A product with what follows it, for mapdevice/compiler/inductor/_epilogues.py.
#include <ATen/ExpandUtils.h>
#include <torch/library.h>

#include "ops/matmul/epilogue.h"
#include "ops/support/wrapper.h"

namespace mapdev::ops {
namespace {

// `b` may be of int8, which the kernel widens as it reads.
Tensor fused_mm(const Tensor& a, const Tensor& b, const std::optional<Tensor>& bias,
                const std::optional<Tensor>& scale, const std::optional<Tensor>& shift,
                const std::optional<Tensor>& residual, std::string_view activation) {
  const runtime::OpScope scope("mapdev::fused_mm", device_among(a));
  TORCH_CHECK_VALUE(a.dim() == 2 && b.dim() == 2 && a.size(1) == b.size(0) &&
                        (b.dtype() == a.dtype() || b.dtype() == at::kChar),
                    "Cannot multiply ", a.dtype(), a.sizes(), " by ", b.dtype(), b.sizes());
  const Tensor out = allocate({a.size(0), b.size(1)}, a.scalar_type());
  TORCH_CHECK_VALUE(!bias || at::is_expandable_to(bias->sizes(), out.sizes()), "A bias of size ",
                    bias->sizes(), " does not broadcast to ", out.sizes());
  const kernels::FusedGemm args{EpilogueArgs{scale, shift, residual, activation}.check(out)};
  if (out.numel() == 0) return out;
  launch(args, {writes(out), reads(a), reads(b), reads(bias), reads(scale), reads(shift),
                reads(residual)});
  return out;
}

TORCH_LIBRARY_FRAGMENT(mapdev, m) {
  m.def(
      "fused_mm(Tensor a, Tensor b, Tensor? bias, Tensor? scale, Tensor? shift, Tensor? residual, "
      "str activation) -> Tensor",
      torch::dispatch(c10::DispatchKey::PrivateUse1, &fused_mm), {at::Tag::flexible_layout});
}

}  // namespace
}  // namespace mapdev::ops
