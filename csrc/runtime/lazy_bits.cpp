// PyTorch resolves a tensor's conjugate and negative bits by copying it. So our copy must be given
// those bits as they are, or it would recurse forever.
#include <torch/library.h>

TORCH_LIBRARY_IMPL(aten, Conjugate, m) {
  m.impl("_copy_from", torch::CppFunction::makeFallthrough());
}
TORCH_LIBRARY_IMPL(aten, Negative, m) {
  m.impl("_copy_from", torch::CppFunction::makeFallthrough());
}
