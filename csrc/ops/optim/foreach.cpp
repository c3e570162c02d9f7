// The foreach ops that optimizers use, each as one launch of a pointwise functor: CUDA's
// multi_tensor_apply. Lists that do not suit that go to PyTorch's loop over the tensors, which
// also reports bad arguments.
#include <ATen/OpMathType.h>
#include <ATen/ops/_foreach_abs_native.h>
#include <ATen/ops/_foreach_add_native.h>
#include <ATen/ops/_foreach_addcdiv_native.h>
#include <ATen/ops/_foreach_addcmul_native.h>
#include <ATen/ops/_foreach_div_native.h>
#include <ATen/ops/_foreach_lerp_native.h>
#include <ATen/ops/_foreach_maximum_native.h>
#include <ATen/ops/_foreach_mul_native.h>
#include <ATen/ops/_foreach_neg_native.h>
#include <ATen/ops/_foreach_reciprocal_native.h>
#include <ATen/ops/_foreach_sqrt_native.h>
#include <ATen/ops/_foreach_sub_native.h>
#include <ATen/ops/_foreach_zero_native.h>

#include "ops/pointwise/functor.h"

namespace mapdev::ops {

using at::TensorList;
using Number = const at::Scalar&;
using Numbers = at::ArrayRef<at::Scalar>;
using Tensors = std::vector<Tensor>;

namespace {

// A foreach op's arguments, taken in the order of its schema. A number that directly follows `self`
// is the functor's second input, and any later one is its field.
class Batch {
 public:
  Batch(TensorList self, bool in_place)
      : self_(self), in_place_(in_place), fits_(!self.empty() && is_arithmetic_float(self[0])) {
    take(self);
  }

  void take(TensorList list) {
    const auto matches = [&](const Tensor& tensor, const Tensor& own) {
      return is_plain(tensor) && tensor.sizes() == own.sizes();
    };
    fits_ = fits_ && std::ranges::equal(list, self_, matches);
    lists_.push_back(list);
  }
  void take(const Tensor& shared) {
    fits_ = fits_ && is_plain(shared) && shared.dim() == 0;
    lists_.push_back(shared);
  }
  void take(Numbers numbers) {
    fits_ = fits_ && numbers.size() == self_.size();
    take_numbers(numbers);
  }
  void take(Number number) { take_numbers(number); }

  // Whether one launch does what a loop over the tensors would.
  bool fits() const { return fits_ && !(in_place_ && has_hazard()); }

  // Returns the results, unless it works in place.
  Tensors launch(const Kernel& kernel, bool rounds_field) const {
    const ScalarType dtype = self_[0].scalar_type();
    const ScalarType field_dtype = rounds_field ? dtype : at::toOpMathType(dtype);
    Tensors results;
    std::vector<PointwiseArgs> args;
    std::vector<Operand> operands;
    std::vector<double> numbers(self_.size());
    for (size_t i = 0; i < self_.size(); ++i) {
      if (in_place_) {
        // PyTorch counts versions for other in-place ops, but leaves lists to the backend.
        self_[i].unsafeGetTensorImpl()->bump_version();
      } else {
        results.push_back(allocate_strided(self_[i].sizes(), self_[i].strides(), dtype));
      }
      operands.push_back(writes(in_place_ ? self_[i] : results[i]));
      for (const TensorList list : lists_) operands.push_back(reads(pick(list, i)));
      if (!numbers_.empty()) {
        numbers[i] = pick(numbers_, i).toDouble();
        operands.push_back(by_value(numbers[i]));
      }
      const at::Scalar field = fields_.empty() ? 1 : scalar_as(field_dtype, pick(fields_, i));
      args.push_back(pointwise_args(dtype, field));
    }
    runtime::launch(kernel, std::as_bytes(std::span(args)), operands);
    return results;
  }

 private:
  // A list of one serves every tensor.
  template <class T>
  static const T& pick(at::ArrayRef<T> list, size_t index) {
    return list[list.size() == 1 ? 0 : index];
  }

  static bool is_arithmetic_float(const Tensor& tensor) {
    return tensor.defined() && tensor.is_floating_point() && tensor.itemsize() > 1;
  }

  bool is_plain(const Tensor& tensor) const {
    return tensor.is_privateuseone() && tensor.device() == self_[0].device() &&
           tensor.dtype() == self_[0].dtype() && tensor.is_non_overlapping_and_dense();
  }

  void take_numbers(Numbers numbers) {
    for (Number number : numbers) fits_ = fits_ && !number.isComplex() && !number.isBoolean();
    (lists_.size() == 1 ? numbers_ : fields_) = numbers;
  }

  // Whether memory that is written for one tensor is also used for another.
  bool has_hazard() const {
    struct Span {
      uintptr_t begin, end;
      bool is_written;
    };
    std::vector<Span> spans;
    for (size_t i = 0; i < self_.size(); ++i) {
      for (size_t k = 0; k < lists_.size(); ++k) {
        const Tensor& tensor = pick(lists_[k], i);
        if (tensor.numel() == 0 || (k > 0 && tensor.is_same(self_[i]))) continue;
        const auto begin = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
        spans.push_back({begin, begin + tensor.nbytes(), k == 0});
      }
    }
    std::ranges::sort(spans, {}, &Span::begin);
    uintptr_t used_until = 0, written_until = 0;
    for (const Span& span : spans) {
      if (span.begin < (span.is_written ? used_until : written_until)) return true;
      used_until = std::max(used_until, span.end);
      if (span.is_written) written_until = span.end;
    }
    return false;
  }

  const TensorList self_;
  const bool in_place_;
  bool fits_;
  c10::SmallVector<TensorList, 3> lists_;
  Numbers numbers_, fields_;
};

// An op is in place if its `loop` returns nothing.
template <class Functor, class Loop, class... Arguments>
auto for_list(Loop loop, TensorList self, const Arguments&... arguments) {
  using Return = decltype(loop(self, arguments...));
  Batch batch(self, std::is_void_v<Return>);
  (batch.take(arguments), ...);
  if (!batch.fits()) return loop(self, arguments...);
  // The CPU rounds `alpha` to the tensors' dtype, and no other field.
  constexpr bool kHasAlpha = std::same_as<Functor, struct Add> || std::same_as<Functor, struct Sub>;
  return static_cast<Return>(batch.launch(kernel_for<Functor>(), kHasAlpha));
}

}  // namespace

using namespace at::native;

Tensors _foreach_add(TensorList self, Number scalar) {
  return for_list<struct Add>(foreach_tensor_add_scalar_kernel_slow, self, scalar);
}
void _foreach_add_(TensorList self, Number scalar) {
  for_list<struct Add>(foreach_tensor_add_scalar_kernel_slow_, self, scalar);
}

Tensors _foreach_add(TensorList self, TensorList other, Number alpha) {
  return for_list<struct Add>(foreach_tensor_add_list_kernel_slow, self, other, alpha);
}
void _foreach_add_(TensorList self, TensorList other, Number alpha) {
  for_list<struct Add>(foreach_tensor_add_list_kernel_slow_, self, other, alpha);
}

Tensors _foreach_sub(TensorList self, Number scalar) {
  return for_list<struct Sub>(foreach_tensor_sub_scalar_kernel_slow, self, scalar);
}
void _foreach_sub_(TensorList self, Number scalar) {
  for_list<struct Sub>(foreach_tensor_sub_scalar_kernel_slow_, self, scalar);
}

Tensors _foreach_sub(TensorList self, TensorList other, Number alpha) {
  return for_list<struct Sub>(foreach_tensor_sub_list_kernel_slow, self, other, alpha);
}
void _foreach_sub_(TensorList self, TensorList other, Number alpha) {
  for_list<struct Sub>(foreach_tensor_sub_list_kernel_slow_, self, other, alpha);
}

Tensors _foreach_mul(TensorList self, Number scalar) {
  return for_list<struct Mul>(foreach_tensor_mul_scalar_kernel_slow, self, scalar);
}
void _foreach_mul_(TensorList self, Number scalar) {
  for_list<struct Mul>(foreach_tensor_mul_scalar_kernel_slow_, self, scalar);
}

Tensors _foreach_mul(TensorList self, Numbers scalars) {
  return for_list<struct Mul>(foreach_tensor_mul_scalarlist_kernel_slow, self, scalars);
}
void _foreach_mul_(TensorList self, Numbers scalars) {
  for_list<struct Mul>(foreach_tensor_mul_scalarlist_kernel_slow_, self, scalars);
}

Tensors _foreach_mul(TensorList self, TensorList other) {
  return for_list<struct Mul>(foreach_tensor_mul_list_kernel_slow, self, other);
}
void _foreach_mul_(TensorList self, TensorList other) {
  for_list<struct Mul>(foreach_tensor_mul_list_kernel_slow_, self, other);
}

Tensors _foreach_mul(TensorList self, const Tensor& other) {
  return for_list<struct Mul>(foreach_tensor_mul_tensor_kernel_slow, self, other);
}
void _foreach_mul_(TensorList self, const Tensor& other) {
  for_list<struct Mul>(foreach_tensor_mul_tensor_kernel_slow_, self, other);
}

Tensors _foreach_div(TensorList self, Number scalar) {
  return for_list<struct Div>(foreach_tensor_div_scalar_kernel_slow, self, scalar);
}
void _foreach_div_(TensorList self, Number scalar) {
  for_list<struct Div>(foreach_tensor_div_scalar_kernel_slow_, self, scalar);
}

Tensors _foreach_div(TensorList self, Numbers scalars) {
  return for_list<struct Div>(foreach_tensor_div_scalarlist_kernel_slow, self, scalars);
}
void _foreach_div_(TensorList self, Numbers scalars) {
  for_list<struct Div>(foreach_tensor_div_scalarlist_kernel_slow_, self, scalars);
}

Tensors _foreach_div(TensorList self, TensorList other) {
  return for_list<struct Div>(foreach_tensor_div_list_kernel_slow, self, other);
}
void _foreach_div_(TensorList self, TensorList other) {
  for_list<struct Div>(foreach_tensor_div_list_kernel_slow_, self, other);
}

Tensors _foreach_addcmul(TensorList self, TensorList a, TensorList b, Number value) {
  return for_list<struct Addcmul>(foreach_tensor_addcmul_scalar_slow, self, a, b, value);
}
void _foreach_addcmul_(TensorList self, TensorList a, TensorList b, Number value) {
  for_list<struct Addcmul>(foreach_tensor_addcmul_scalar_slow_, self, a, b, value);
}

Tensors _foreach_addcdiv(TensorList self, TensorList a, TensorList b, Number value) {
  return for_list<struct Addcdiv>(foreach_tensor_addcdiv_scalar_slow, self, a, b, value);
}
void _foreach_addcdiv_(TensorList self, TensorList a, TensorList b, Number value) {
  for_list<struct Addcdiv>(foreach_tensor_addcdiv_scalar_slow_, self, a, b, value);
}

Tensors _foreach_addcdiv(TensorList self, TensorList a, TensorList b, Numbers values) {
  return for_list<struct Addcdiv>(foreach_tensor_addcdiv_scalarlist_slow, self, a, b, values);
}
void _foreach_addcdiv_(TensorList self, TensorList a, TensorList b, Numbers values) {
  for_list<struct Addcdiv>(foreach_tensor_addcdiv_scalarlist_slow_, self, a, b, values);
}

Tensors _foreach_lerp(TensorList self, TensorList end, Number weight) {
  return for_list<struct LerpScalar>(foreach_tensor_lerp_list_kernel_slow, self, end, weight);
}
void _foreach_lerp_(TensorList self, TensorList end, Number weight) {
  for_list<struct LerpScalar>(foreach_tensor_lerp_list_kernel_slow_, self, end, weight);
}

Tensors _foreach_maximum(TensorList self, TensorList other) {
  return for_list<struct Maximum>(foreach_tensor_clamp_min_list_kernel_slow, self, other);
}
void _foreach_maximum_(TensorList self, TensorList other) {
  for_list<struct Maximum>(foreach_tensor_clamp_min_list_kernel_slow_, self, other);
}

Tensors _foreach_sqrt(TensorList self) {
  return for_list<struct Sqrt>(foreach_tensor_sqrt_slow, self);
}
void _foreach_sqrt_(TensorList self) { for_list<struct Sqrt>(foreach_tensor_sqrt_slow_, self); }

Tensors _foreach_neg(TensorList self) {
  return for_list<struct Neg>(foreach_tensor_neg_slow, self);
}
void _foreach_neg_(TensorList self) { for_list<struct Neg>(foreach_tensor_neg_slow_, self); }

Tensors _foreach_reciprocal(TensorList self) {
  return for_list<struct Reciprocal>(foreach_tensor_reciprocal_slow, self);
}
void _foreach_reciprocal_(TensorList self) {
  for_list<struct Reciprocal>(foreach_tensor_reciprocal_slow_, self);
}

Tensors _foreach_abs(TensorList self) {
  return for_list<struct Abs>(foreach_tensor_abs_slow, self);
}
void _foreach_abs_(TensorList self) { for_list<struct Abs>(foreach_tensor_abs_slow_, self); }

void _foreach_zero_(TensorList self) { for_list<struct Zero>(foreach_tensor_zero_slow_, self); }

}  // namespace mapdev::ops
