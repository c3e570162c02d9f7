// Tensors that are not dense. Each layout has a dispatch key of its own, such as SparsePrivateUse1,
// which the dense ops and their fallback do not serve.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>

namespace mapdev::runtime {

// For an op that has no entry for its tensors' layout: the host fallback where that is sound, and
// otherwise an error that names the op and the layout.
void layout_fallback(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                     torch::jit::Stack* stack);

// Raises that error.
void refuse_layout(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                   torch::jit::Stack* stack);

// As Python spells it, such as "sparse_csr", or else "nested" or "quantized". Empty if it is dense.
std::string layout_name(const at::Tensor& tensor);

// For "quantized" and "mkldnn".
[[noreturn]] void refuse_host_layout(const std::string& op, const std::string& layout);

// Makes the sparse tensor `out` share the indices and values of `result`, which has its layout.
// The values are cast to its dtype.
void assign_sparse(const at::Tensor& out, const at::Tensor& result);

}  // namespace mapdev::runtime
