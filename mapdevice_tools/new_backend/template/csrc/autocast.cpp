// [11 autocast]
// torch.autocast, with the lists of ops that PyTorch made for CUDA.
#include <ATen/autocast_mode.h>
// [17 versions]
#include <torch/headeronly/version.h>
// [end]
#include <torch/library.h>

// PyTorch's macros name its own types without their namespace.
namespace at::autocast {
namespace {

// Without this, every op that is on none of the lists would raise.
TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, m) { m.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m) {
#define LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define FP32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define FP32_UNLESS_GIVEN(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)
  AT_FORALL_LOWER_PRECISION_FP(LOWER_PRECISION)
  AT_FORALL_FP32(FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(FP32_UNLESS_GIVEN)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(WIDEST)
  // [17 versions]
#if TORCH_VERSION_MINOR >= 14
  FP32(linalg_matrix_sqrth)  // CUDA has this too, though it is on no list.
#endif
  // [end]
}

}  // namespace
}  // namespace at::autocast
