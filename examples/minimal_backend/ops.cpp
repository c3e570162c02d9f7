// The ops: those without which no tensor exists, a fallback, and the kernels that train an MLP.
#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/NativeFunctions.h>
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/native/CPUFallback.h>
#include <torch/library.h>

#include <algorithm>
#include <span>

namespace {

using at::IntArrayRef;
using at::Scalar;
using at::Tensor;
using std::optional;

// 1. Tensors. PyTorch does the arithmetic of shapes, and asks our allocator for the bytes.

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

Tensor empty(IntArrayRef sizes, optional<at::ScalarType> dtype, optional<at::Layout>,
             optional<at::Device> device, optional<bool>, optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(sizes, c10::GetAllocator(c10::kPrivateUse1), kKeys,
                                   c10::dtype_or_default(dtype), format);
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, optional<at::ScalarType> dtype,
                     optional<at::Layout>, optional<at::Device> device, optional<bool>) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(sizes, strides, c10::GetAllocator(c10::kPrivateUse1),
                                           kKeys, c10::dtype_or_default(dtype));
}

// A tensor that must grow gets new memory, to which its old bytes are copied.
const Tensor& resize_(const Tensor& self, IntArrayRef sizes, optional<at::MemoryFormat> format) {
  if (self.sizes() == sizes && !format) return self;
  const Tensor shaped = empty(sizes, self.scalar_type(), {}, {}, {}, format);
  const size_t needed = shaped.nbytes() + self.storage_offset() * self.itemsize();
  if (const c10::Storage& storage = self.storage(); needed > storage.nbytes()) {
    c10::DataPtr larger = storage.allocator()->allocate(needed);
    storage.allocator()->copy_data(larger.get(), storage.data(), storage.nbytes());
    storage.set_data_ptr_noswap(std::move(larger));
    storage.set_nbytes(needed);
  }
  self.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, shaped.strides());
  return self;
}

// Without this, Module.to would replace parameters, and so untie shared weights.
bool can_share_data(const Tensor& self, const Tensor& from) {
  return self.layout() == at::kStrided && from.layout() == at::kStrided &&
         (self.is_cpu() || self.is_privateuseone()) && (from.is_cpu() || from.is_privateuseone());
}

// 2. Copies. The host can reach this chip's memory, so the CPU's copy stands in for a DMA engine.

Tensor seen_from_host(const Tensor& tensor) {
  const Tensor view = at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(),
                                    tensor.options().device(at::kCPU));
  view._set_conj(tensor.is_conj());
  view._set_neg(tensor.is_neg());
  return view;
}

Tensor copy_from(const Tensor& source, const Tensor& target, bool /*non_blocking*/) {
  at::assert_no_partial_overlap(target, source);
  seen_from_host(target).copy_(seen_from_host(source));
  return target;
}

Scalar item(const Tensor& self) { return seen_from_host(self).item(); }

// 3. The fallback: any other op runs on the CPU, which borrows the tensors where they lie.
// PyTorch's `cpu_fallback` copies them instead. That hides which of them overlap, and loses writes
// that an op does not declare, such as those to batch norm's running statistics.

auto layout_of(const Tensor& tensor) {
  return std::tuple(tensor.sizes(), tensor.strides(), tensor.storage_offset(), tensor.is_conj(),
                    tensor.is_neg());
}

class Loans {
 public:
  Tensor lend(const Tensor& own) {
    if (!own.defined() || !own.is_privateuseone()) return own;
    const c10::Storage& bytes = own.storage();
    c10::Storage storage({}, bytes.nbytes(), {bytes.mutable_data(), at::kCPU},
                         c10::GetAllocator(at::kCPU), /*resizable=*/true);
    for (const Loan& loan : loans_) {
      if (loan.own.is_same(own)) return loan.borrowed;
      if (loan.own.is_alias_of(own)) storage = loan.borrowed.storage();
    }
    const Tensor borrowed = at::empty({0}, own.options().device(at::kCPU));
    borrowed.unsafeGetTensorImpl()->set_storage_keep_dtype(storage);
    copy_layout(own, borrowed);
    loans_.push_back({own, borrowed});
    return borrowed;
  }

  // The CPU may have resized an output, and moved it to memory of its own for that.
  void settle() const {
    for (const auto& [own, borrowed] : loans_) {
      const c10::Storage &ours = own.storage(), &theirs = borrowed.storage();
      if (ours.data() != theirs.data()) {
        ours.set_data_ptr_noswap(ours.allocator()->clone(theirs.data(), theirs.nbytes()));
        ours.set_nbytes(theirs.nbytes());
      }
      if (layout_of(own) != layout_of(borrowed)) copy_layout(borrowed, own);
    }
  }

  Tensor take_back(const Tensor& result) const {
    for (const Loan& loan : loans_) {
      if (loan.borrowed.is_same(result)) return loan.own;
    }
    return result.defined() ? result.to(c10::kPrivateUse1) : result;
  }

 private:
  struct Loan {
    Tensor own, borrowed;
  };

  static void copy_layout(const Tensor& from, const Tensor& to) {
    to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                    from.storage_offset());
    to._set_conj(from.is_conj());
    to._set_neg(from.is_neg());
  }

  std::vector<Loan> loans_;
};

void change_tensors(c10::IValue& value, const auto& change) {
  if (value.isTensor()) {
    value = change(value.toTensor());
  } else if (value.isList()) {
    const c10::impl::GenericList changed(value.toList().elementType());
    for (c10::IValue item : value.toListRef()) {
      change_tensors(item, change);
      changed.push_back(item);
    }
    value = changed;
  }
}

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const auto is_view = [](const c10::Argument& result) {
    return result.alias_info() && !result.alias_info()->isWrite();
  };
  const bool shares_memory =
      schema.name() == "aten::set_" || std::ranges::any_of(schema.returns(), is_view);
  TORCH_CHECK_NOT_IMPLEMENTED(!shares_memory && !std::getenv("TOY_NO_FALLBACK"), op.operator_name(),
                              " has no toy kernel for these arguments");
  Loans loans;
  for (c10::IValue& value : std::span(*stack).last(schema.arguments().size())) {
    const bool are_indices = value.isOptionalTensorList();
    if (value.isDevice()) value = c10::Device(at::kCPU);
    change_tensors(value, [&](const Tensor& tensor) {
      // The CPU would take a tensor that was left there, which no accelerator does.
      TORCH_CHECK(are_indices || !tensor.is_cpu() || tensor.dim() == 0, op.operator_name(),
                  ": Expected all tensors to be on the same device, but one is on the CPU");
      return loans.lend(tensor);
    });
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  loans.settle();
  for (c10::IValue& value : std::span(*stack).last(schema.returns().size())) {
    change_tensors(value, [&](const Tensor& tensor) { return loans.take_back(tensor); });
  }
}

template <class Op>
constexpr auto on_cpu = at::native::call_fallback_fn<fall_back, Op>::call;

// 4. Kernels, for float32. Other dtypes, and arguments that are in error, take the fallback.

bool are_floats(std::same_as<Tensor> auto... tensors) {
  return ((tensors.is_privateuseone() && tensors.scalar_type() == at::kFloat) && ...);
}

// TensorIterator broadcasts, checks for overlap, allocates an undefined `out`, and hands us runs.
template <class Function>
Tensor elementwise(Tensor out, const Tensor& a, const Tensor& b, Function function) {
  at::TensorIterator iterator = at::TensorIterator::binary_op(out, a, b);
  const auto run = [&](char** data, const int64_t* strides, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const auto at = [&](int operand) { return (float*)(data[operand] + i * strides[operand]); };
      *at(0) = function(*at(1), *at(2));
    }
  };
  iterator.serial_for_each(run, {0, iterator.numel()});
  return iterator.output();
}

auto adding(const Scalar& alpha) {
  return [factor = alpha.toFloat()](float x, float y) { return x + factor * y; };
}

Tensor add(const Tensor& a, const Tensor& b, const Scalar& alpha) {
  if (!are_floats(a, b)) return on_cpu<at::_ops::add_Tensor>(a, b, alpha);
  return elementwise({}, a, b, adding(alpha));
}

Tensor& add_(Tensor& a, const Tensor& b, const Scalar& alpha) {
  if (!are_floats(a, b)) return on_cpu<at::_ops::add__Tensor>(a, b, alpha);
  elementwise(a, a, b, adding(alpha));
  return a;
}

Tensor mul(const Tensor& a, const Tensor& b) {
  if (!are_floats(a, b)) return on_cpu<at::_ops::mul_Tensor>(a, b);
  return elementwise({}, a, b, std::multiplies());
}

Tensor relu(const Tensor& self) {
  if (!are_floats(self)) return on_cpu<at::_ops::relu>(self);
  return elementwise({}, self, self, [](float x, float) { return x < 0 ? 0 : x; });
}

// The gradient of relu. Autograd needs nothing but the ops that its formulas call.
Tensor threshold_backward(const Tensor& grad, const Tensor& self, const Scalar& threshold) {
  if (!are_floats(grad, self)) return on_cpu<at::_ops::threshold_backward>(grad, self, threshold);
  const float limit = threshold.toFloat();
  return elementwise({}, grad, self, [=](float g, float x) { return x <= limit ? 0 : g; });
}

Tensor& fill_(Tensor& self, const Scalar& value) {
  if (!are_floats(self)) return on_cpu<at::_ops::fill__Scalar>(self, value);
  elementwise(self, self, self, [number = value.toFloat()](float, float) { return number; });
  return self;
}

Tensor sum(const Tensor& self, at::OptionalIntArrayRef dims, bool keeps,
           optional<at::ScalarType> dtype) {
  if (!are_floats(self) || dtype)
    return on_cpu<at::_ops::sum_dim_IntList>(self, dims, keeps, dtype);
  const auto is_summed =
      at::dim_list_to_bitset(dims && !dims->empty() ? dims : std::nullopt, self.dim());
  at::DimVector kept_sizes, sizes;
  for (int64_t dim = 0; dim < self.dim(); ++dim) {
    kept_sizes.push_back(is_summed[dim] ? 1 : self.size(dim));
    if (keeps || !is_summed[dim]) sizes.push_back(kept_sizes.back());
  }
  // Expanded, each total meets all of its terms. A float would stop counting at 2²⁴.
  const Tensor totals = at::empty(kept_sizes, self.options().dtype(at::kDouble));
  std::fill_n(totals.data_ptr<double>(), totals.numel(), 0);
  const Tensor expanded = totals.expand(self.sizes());
  at::TensorIteratorConfig config;
  config.set_check_mem_overlap(false).check_all_same_dtype(false).resize_outputs(false);
  at::TensorIterator iterator = config.add_output(expanded).add_const_input(self).build();
  const auto run = [](char** data, const int64_t* strides, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      *(double*)(data[0] + i * strides[0]) += *(float*)(data[1] + i * strides[1]);
    }
  };
  iterator.serial_for_each(run, {0, iterator.numel()});
  return totals.to(at::kFloat).view(sizes);
}

bool can_multiply(const Tensor& a, const Tensor& b) {
  return are_floats(a, b) && a.dim() == 2 && b.dim() == 2 && a.size(1) == b.size(0);
}

Tensor mm(const Tensor& a, const Tensor& b) {
  if (!can_multiply(a, b)) return on_cpu<at::_ops::mm>(a, b);
  const Tensor out = at::empty({a.size(0), b.size(1)}, a.options());
  const auto x = a.accessor<const float, 2>(), y = b.accessor<const float, 2>();
  auto z = out.accessor<float, 2>();  // Accessors follow the strides.
  for (int64_t i = 0; i < z.size(0); ++i) {
    for (int64_t j = 0; j < z.size(1); ++j) {
      double total = 0;
      for (int64_t k = 0; k < y.size(0); ++k) total += x[i][k] * y[k][j];
      z[i][j] = total;
    }
  }
  return out;
}

// An op can also be made of others.
Tensor addmm(const Tensor& bias, const Tensor& a, const Tensor& b, const Scalar& beta,
             const Scalar& alpha) {
  const bool suits = can_multiply(a, b) && are_floats(bias) && beta.equal(1) && alpha.equal(1);
  if (!suits) return on_cpu<at::_ops::addmm>(bias, a, b, beta, alpha);
  return a.mm(b).add_(bias);
}

// 5. The table that the dispatcher reads.

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("empty.memory_format", empty);
  m.impl("empty_strided", empty_strided);
  m.impl("resize_", resize_);
  // Views touch no data, so PyTorch's own serve any device.
  m.impl("as_strided", at::native::as_strided_tensorimpl);
  m.impl("view", at::native::view);
  m.impl("view_as_real", at::native::view_as_real);
  m.impl("view_as_complex", at::native::view_as_complex);
  m.impl("unfold", at::native::unfold);
  m.impl("_reshape_alias", at::native::_reshape_alias);
  m.impl("_has_compatible_shallow_copy_type", can_share_data);
  m.impl("_copy_from", copy_from);
  m.impl("_local_scalar_dense", item);

  m.impl("add.Tensor", add);
  m.impl("add_.Tensor", add_);
  m.impl("mul.Tensor", mul);
  m.impl("relu", relu);
  m.impl("threshold_backward", threshold_backward);
  m.impl("fill_.Scalar", fill_);
  m.impl("sum.dim_IntList", sum);
  m.impl("mm", mm);
  m.impl("addmm", addmm);

  // These never reach a fallback. PyTorch's form for any device raises, or differs.
  for (const char* name :
       {"addr", "addr_", "addr.out", "conj_physical_", "convolution", "convolution_backward",
        "mode.values", "native_group_norm", "native_layer_norm"}) {
    m.impl(name, torch::CppFunction::makeFromBoxedFunction<fall_back>());
  }
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<fall_back>());
}

// PyTorch resolves a lazy conjugate or negative by copying, so the copy must be let through.
TORCH_LIBRARY_IMPL(aten, Conjugate, m) {
  m.impl("_copy_from", torch::CppFunction::makeFallthrough());
}
TORCH_LIBRARY_IMPL(aten, Negative, m) {
  m.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

}  // namespace
