// [4 launch]
// A kernel is a struct: its fields are its arguments, and its `run` is what the chip does.
#pragma once

#include <utility>

#include "array.h"
#include "operand.h"
#include "stream.h"

namespace backend {

// Whether an Array can hold each of them.
bool are_floats(const std::same_as<at::Tensor> auto&... tensors) {
  const auto is_float = [](at::ScalarType it) {
    return it == at::kFloat || it == at::kHalf || it == at::kBFloat16;
  };
  return ((tensors.is_privateuseone() && is_float(tensors.scalar_type())) && ...);
}

// The driver calls this on the stream's thread, with addresses that can be followed.
template <class Kernel, size_t... kIndices>
void run_kernel(const mapdrv_launch* launch) {
  static_cast<const Kernel*>(launch->args)->run(Array{launch->operands[kIndices]}...);
}

template <class Kernel>
void launch(const Kernel& arguments, const std::same_as<mapdrv_operand> auto&... operands) {
  static constexpr mapdrv_kernel kernel = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return mapdrv_kernel{Kernel::kName, run_kernel<Kernel, kIndices...>};
  }(std::make_index_sequence<sizeof...(operands)>());
  const mapdrv_operand list[] = {operands...};
  mapdrv_launch record{.kernel = &kernel, .threads = 1, .operands = list};
  record.operand_count = std::size(list);
  record.args = &arguments;
  record.args_size = sizeof arguments;
  // [13 random]
  record.is_random = requires { arguments.philox; };
  // [end]
  check(mapdrv_launch_kernel(current_handle(), &record));
  // [4 launch until 8 queue]
  check(mapdrv_stream_synchronize(current_handle()));
  // [end]
}

}  // namespace backend
