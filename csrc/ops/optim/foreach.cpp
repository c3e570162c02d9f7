// Decides whether a foreach op's arguments suit one launch, and lays them out for it.
#include "ops/optim/foreach.h"

#include <ATen/OpMathType.h>

#include "ops/pointwise/functor.h"

namespace mapdev::ops {
namespace {

template <class T>
const T& pick(at::ArrayRef<T> list, size_t index) {
  return list[list.size() == 1 ? 0 : index];
}

// Whether a number leaves the dtype as it is, and needs none of the ops' special cases.
bool is_ordinary(Number number, ScalarType dtype, bool is_input) {
  if (number.isBoolean()) return dtype == at::kBool;
  if (number.isComplex()) return at::isComplexType(dtype);
  if (number.isFloatingPoint())
    return (dtype_set(dtype) & kInexact) && !std::isnan(number.toDouble());
  return number.type() == at::kLong && !(is_input && dtype == at::kBool);
}

bool suits(const ListArgument& argument, TensorList self, bool is_input) {
  const auto& [tensors, numbers, is_shared] = argument;
  const ScalarType dtype = self[0].scalar_type();
  if (tensors.empty()) {
    return (is_shared || numbers.size() == self.size()) &&
           std::ranges::all_of(numbers, [&](Number n) { return is_ordinary(n, dtype, is_input); });
  }
  const Tensor& first = tensors[0];
  if (!first.defined() || first.scalar_type() != dtype) return false;
  if (!is_shared) return lines_up(self, tensors);
  return first.dim() == 0 && (first.is_cpu() || first.device() == self[0].device());
}

// The part of `number` that holds a value of this dtype exactly. It must live until the launch.
Operand number_operand(const Scalar& number, ScalarType dtype) {
  const auto view = [](const void* address, DType type, uint8_t size) {
    return Operand{.bytes = static_cast<std::byte*>(const_cast<void*>(address)),
                   .dtype = type,
                   .item_size = size,
                   .access = Access::Value};
  };
  if (at::isComplexType(dtype)) return view(&number.real, DType::ComplexDouble, 16);
  return at::isFloatingType(dtype) ? by_value(number.real) : view(&number.integer, DType::Int64, 8);
}

}  // namespace

bool ListOp::try_launch(at::ArrayRef<ListArgument> arguments, Tensors* results) const {
  // Only in pow does a number come first.
  const size_t model = arguments[0].numbers.empty() ? 0 : 1;
  const TensorList self = arguments[model].tensors;
  if (!is_uniform_list(self)) return false;
  const ScalarType dtype = self[0].scalar_type();
  if (!(dtypes & dtype_set(dtype))) return false;
  for (size_t k = 0; k < arguments.size(); ++k) {
    if (k != model && !suits(arguments[k], self, k < inputs)) return false;
  }
  if (!results && has_hazard(self, arguments.slice(1))) return false;

  const Numbers fields = arguments.size() > inputs ? arguments.back().numbers : Numbers();
  const ScalarType field_dtype = rounds_field ? dtype : at::toOpMathType(dtype);
  std::vector<PointwiseArgs> args;
  std::vector<Operand> operands;
  std::vector<Scalar> numbers(self.size());
  for (size_t i = 0; i < self.size(); ++i) {
    if (results) results->push_back(allocate_strided(self[i].sizes(), self[i].strides(), dtype));
    operands.push_back(writes(results ? results->back() : self[i]));
    for (const ListArgument& input : arguments.slice(0, inputs)) {
      operands.push_back(
          input.numbers.empty()
              ? reads(pick(input.tensors, i))
              : number_operand(numbers[i] = to_scalar(pick(input.numbers, i)), dtype));
    }
    // The forms of add and sub that have no alpha mean 1.
    const at::Scalar field = fields.empty() ? 1 : scalar_as(field_dtype, pick(fields, i));
    args.push_back(pointwise_args(dtype, field));
  }
  if (!results) bump_versions(self);
  launch(kernel(), std::as_bytes(std::span(args)), operands);
  return true;
}

bool is_uniform_list(TensorList list) {
  const at::Device device(runtime::kDeviceType, runtime::current_device());
  return !list.empty() && std::ranges::all_of(list, [&](const Tensor& tensor) {
    return tensor.defined() && tensor.device() == device && tensor.dtype() == list[0].dtype() &&
           tensor.is_non_overlapping_and_dense();
  });
}

bool lines_up(TensorList list, TensorList other) {
  const auto sizes = [](const Tensor& tensor) { return tensor.sizes(); };
  return is_uniform_list(other) && std::ranges::equal(list, other, {}, sizes, sizes);
}

bool has_hazard(TensorList written, at::ArrayRef<ListArgument> read) {
  struct Span {
    uintptr_t begin, end;
    bool is_written;
  };
  std::vector<Span> spans;
  const auto add = [&](const Tensor& tensor, bool is_written) {
    const auto begin = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
    if (tensor.numel() > 0) spans.push_back({begin, begin + tensor.nbytes(), is_written});
  };
  for (size_t i = 0; i < written.size(); ++i) {
    add(written[i], true);
    for (const ListArgument& argument : read) {
      if (argument.tensors.empty()) continue;
      if (const Tensor& own = pick(argument.tensors, i); !own.is_same(written[i])) add(own, false);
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

void bump_versions(TensorList written) {
  for (const Tensor& tensor : written) tensor.unsafeGetTensorImpl()->bump_version();
}

}  // namespace mapdev::ops
