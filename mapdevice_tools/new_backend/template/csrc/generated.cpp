// [14 launch]
// Launches a kernel that was compiled while the program runs.
#include <torch/library.h>

#include "operand.h"
#include "stream.h"

namespace backend {
namespace {

// Such a kernel works out its own addresses, so it may read or write any part of each tensor.
void launch_generated(int64_t kernel, at::TensorList tensors, at::IntArrayRef numbers) {
  std::vector<mapdrv_operand> operands;
  for (const at::Tensor& tensor : tensors) operands.push_back(operand(tensor, MAPDRV_ACCUMULATE));
  const mapdrv_launch launch{.kernel = reinterpret_cast<const mapdrv_kernel*>(kernel),
                             .threads = 1,
                             .operands = operands.data(),
                             .operand_count = operands.size(),
                             .args = numbers.data(),
                             .args_size = numbers.size() * sizeof(int64_t)};
  check(mapdrv_launch_kernel(current_handle(), &launch));
}

TORCH_LIBRARY_FRAGMENT(acme, m) {
  m.def("launch(int kernel, Tensor(a!)[] tensors, int[] numbers) -> ()", launch_generated);
}

}  // namespace
}  // namespace backend
