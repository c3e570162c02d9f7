#include "runtime/layouts.h"

#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>

#include "runtime/fallback.h"

namespace mapdev::runtime {
namespace {

std::string layout_name(c10::Layout layout) {
  switch (layout) {
    case c10::kSparse: return "sparse_coo";
    case c10::kSparseCsr: return "sparse_csr";
    case c10::kSparseCsc: return "sparse_csc";
    case c10::kSparseBsr: return "sparse_bsr";
    case c10::kSparseBsc: return "sparse_bsc";
    case c10::kMkldnn: return "mkldnn";
    default: return "";
  }
}

// The layout that led the dispatcher here: that of a tensor, or the one that a factory is to make.
std::string dispatched_layout(const c10::FunctionSchema& schema, c10::DispatchKey functionality,
                              c10::ArrayRef<c10::IValue> values) {
  if (functionality == c10::DispatchKey::Quantized) return "quantized";
  if (functionality == c10::DispatchKey::NestedTensor) return "nested";
  for (const c10::IValue& value : values) {
    for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
      if (item.isTensor() && item.toTensor().key_set().has(functionality)) {
        return layout_name(item.toTensor().layout());
      }
    }
  }
  const std::optional<int> position = schema.argumentIndexWithName("layout");
  return position && values[*position].isInt() ? layout_name(values[*position].toLayout())
                                               : "sparse";
}

}  // namespace

void layout_fallback(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                     torch::jit::Stack* stack) {
  // On the host it would still be running when its tensors were copied back.
  TORCH_CHECK_NOT_IMPLEMENTED(!op.operator_name().name.starts_with("c10d::"),
                              "mapccl, like NCCL, takes only dense tensors: use to_dense(), or "
                              "make an embedding with sparse=False.");
  const c10::DispatchKey functionality = keys.highestFunctionalityKey();
  const c10::DispatchKey on_cpu =
      c10::toRuntimePerBackendFunctionalityKey(functionality, c10::BackendComponent::CPUBit);
  if (functionality == c10::DispatchKey::Quantized || !op.hasComputedKernelForDispatchKey(on_cpu)) {
    refuse_layout(op, keys, stack);
  }
  host_fallback(op, stack);
}

void refuse_layout(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                   torch::jit::Stack* stack) {
  const std::string name = c10::toString(op.operator_name());
  const std::string layout =
      dispatched_layout(op.schema(), keys.highestFunctionalityKey(),
                        torch::jit::last(stack, op.schema().arguments().size()));
  if (layout == "quantized") refuse_host_layout(name, layout);
  TORCH_CHECK_NOT_IMPLEMENTED(
      false, name, " is not implemented for ", layout,
      " tensors, on mapdev or on the CPU. Use dense ones, from ",
      layout == "nested" ? "unbind() or to_padded_tensor()." : "to_dense().");
}

std::string layout_name(const at::Tensor& tensor) {
  if (tensor.is_nested()) return "nested";
  return tensor.is_quantized() ? "quantized" : layout_name(tensor.layout());
}

void refuse_host_layout(const std::string& op, const std::string& layout) {
  C10_THROW_ERROR(NotImplementedError,
                  c10::str(op, " is not implemented for ", layout,
                           " tensors on mapdev, which has none. Keep them on the CPU, or move a "
                           "dense copy from ",
                           layout == "quantized" ? "dequantize()." : "to_dense()."));
}

void assign_sparse(const at::Tensor& out, const at::Tensor& result) {
  TORCH_CHECK(out.layout() == result.layout(), "Expected out tensor to have layout ",
              result.layout(), ", but got ", out.layout(), " instead");
  if (out.is_sparse()) {
    const at::Tensor indices = result._indices(), values = result._values().to(out.scalar_type());
    auto& target = static_cast<at::SparseTensorImpl&>(*out.unsafeGetTensorImpl());
    target.raw_resize_(result.sparse_dim(), result.dense_dim(), result.sizes());
    target.set_indices_and_values_unsafe(indices, values);
    target.set_coalesced(result.is_coalesced());
    return;
  }
  const auto& source = static_cast<const at::SparseCsrTensorImpl&>(*result.unsafeGetTensorImpl());
  static_cast<at::SparseCsrTensorImpl&>(*out.unsafeGetTensorImpl())
      .set_member_tensors(source.compressed_indices(), source.plain_indices(),
                          source.values().to(out.scalar_type()), result.sizes());
}

}  // namespace mapdev::runtime
