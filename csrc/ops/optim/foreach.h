// A foreach op as one launch of a pointwise functor: CUDA's multi_tensor_apply. Lists that do not
// suit that go to PyTorch's loop over the tensors, which also reports bad arguments.
#pragma once

#include "ops/support/wrapper.h"

namespace mapdev::ops {

using at::TensorList;
using Tensors = std::vector<Tensor>;
using Number = const at::Scalar&;
using Numbers = at::ArrayRef<at::Scalar>;

inline constexpr uint64_t kInexact = kFloating | kComplex;
inline constexpr uint64_t kReal = kIntegral | kFloating;
inline constexpr uint64_t kNumeric = kReal | kComplex;

// Tensors or numbers: one for each position in the lists, or a single one that serves them all.
struct ListArgument {
  ListArgument(TensorList list) : tensors(list) {}
  ListArgument(Numbers list) : numbers(list) {}
  ListArgument(const Tensor& one) : tensors(one), is_shared(true) {}
  ListArgument(Number one) : numbers(one), is_shared(true) {}

  TensorList tensors;
  Numbers numbers;
  bool is_shared = false;
};

struct ListOp {
  const Kernel& (*kernel)();
  uint64_t dtypes;    // Those that the op keeps. It promotes or refuses the others.
  size_t inputs = 1;  // How many arguments the functor takes. One more is its field.
  // As on the CPU, the field is rounded to the tensors' dtype, or else to float for half types.
  bool rounds_field = false;

  // Takes the arguments in the order of the schema. The op is in place if `loop` returns nothing.
  template <class Return, class... Arguments>
  Return operator()(Return (*loop)(Arguments...),
                    std::type_identity_t<Arguments>... arguments) const {
    Tensors results;
    if (!try_launch({arguments...}, std::is_void_v<Return> ? nullptr : &results)) {
      return loop(arguments...);
    }
    return static_cast<Return>(std::move(results));
  }

  // Does nothing and returns false, unless one launch does what a loop over the tensors would.
  bool try_launch(at::ArrayRef<ListArgument> arguments, Tensors* results) const;
};

// Whether there are tensors, and all are dense, of one dtype and on the current device.
bool is_uniform_list(TensorList list);
// Whether `other` is such a list too, with the sizes of `list`.
bool lines_up(TensorList list, TensorList other);
// Whether memory that is written for one tensor is also used for another. All must be dense.
bool has_hazard(TensorList written, at::ArrayRef<ListArgument> read);
// PyTorch counts versions for other in-place ops, but leaves lists to the backend.
void bump_versions(TensorList written);

}  // namespace mapdev::ops
