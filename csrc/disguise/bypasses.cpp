// A rule in Python costs a call tens of microseconds. For the ops that a model calls in every
// layer, a quick test here lets the calls that the rule could not object to go round it.
#include <ATen/core/dispatch/Dispatcher.h>

#include <map>

#include "disguise/bindings.h"
#include "disguise/kernels.h"

namespace mapdev::disguise {
namespace {

using Arguments = c10::ArrayRef<c10::IValue>;
using Test = bool (*)(Arguments);

bool all_tensors(Arguments arguments, auto test) {
  return std::ranges::all_of(arguments, [&](const c10::IValue& it) {
    return !it.isTensor() || !it.toTensor().defined() || test(it.toTensor());
  });
}

bool has_plain_strides(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

bool has_one_dtype(Arguments arguments) {
  const at::Tensor& first = arguments[0].toTensor();
  return all_tensors(arguments, [&](const at::Tensor& it) { return it.dtype() == first.dtype(); });
}

bool is_contiguous(Arguments arguments) {
  return all_tensors(arguments, [](const at::Tensor& it) {
    return has_plain_strides(it) && it.is_contiguous() && it.numel() > 0;
  });
}

// The arguments are the query, the key, the value, the mask and the dropout.
bool is_plain_attention(Arguments arguments) {
  const auto is_aligned = [](const at::Tensor& it) {
    const auto is_whole = [](int64_t stride) { return stride % 8 == 0; };
    return it.dim() == 4 && it.stride(3) == 1 &&
           std::ranges::all_of(it.strides().slice(0, 3), is_whole);
  };
  if (!all_tensors(arguments, has_plain_strides) ||
      !all_tensors(arguments.slice(0, 3), is_aligned)) {
    return false;
  }
  const at::Tensor &query = arguments[0].toTensor(), &key = arguments[1].toTensor();
  const auto is_plain_mask = [&](const at::Tensor& it) {
    return (it.dtype() == at::kBool || it.dtype() == query.dtype()) && it.dim() > 0 &&
           it.size(-1) == key.size(2) && !it.requires_grad();
  };
  const bool has_heads_inside = query.stride(0) >= query.stride(2) &&
                                query.stride(2) >= query.stride(1) && query.stride(1) > 0;
  constexpr int64_t kLargestGrid = 65535;
  return has_heads_inside && query.size(0) <= kLargestGrid &&
         all_tensors(arguments.slice(3, 1), is_plain_mask);
}

class Bypass final : public c10::OperatorKernel {
 public:
  Bypass(Test test, c10::SafeKernelFunction kernel, c10::SafeKernelFunction rule)
      : test_(test), kernel_(std::move(kernel)), rule_(std::move(rule)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    const bool passes = test_(torch::jit::last(*stack, op.schema().arguments().size()));
    (passes ? kernel_ : rule_).callBoxed(op, keys, stack);
  }

 private:
  const Test test_;
  const c10::SafeKernelFunction kernel_, rule_;
};

void add_bypass(const std::string& name, const std::string& key, const std::string& test,
                const c10::SafeKernelFunction& kernel, const c10::SafeKernelFunction& rule) {
  static const std::map<std::string, Test> kTests{{"one dtype", has_one_dtype},
                                                  {"contiguous", is_contiguous},
                                                  {"plain attention", is_plain_attention}};
  replace_kernel(name, c10::parseDispatchKey(key),
                 std::make_unique<Bypass>(kTests.at(test), kernel, rule));
}

}  // namespace

void bind_bypasses(pybind11::module_& module) { module.def("add_bypass", add_bypass); }

}  // namespace mapdev::disguise
