// The collectives that combine the ranks' values.
#include <ATen/ops/empty_like.h>

#include "distributed/backend.h"
#include "distributed/reduction.h"

namespace mapdev::distributed {
namespace {

constexpr CallType kAllReduce{"mapccl:all_reduce", c10d::OpType::ALLREDUCE};
constexpr CallType kReduce{"mapccl:reduce", c10d::OpType::REDUCE};
constexpr CallType kReduceScatter{"mapccl:reduce_scatter", c10d::OpType::REDUCE_SCATTER};

std::string deed_of(const char* collective, const Reduction& reduction) {
  return c10::str(collective, " (", reduction.name(), ")");
}

// In each round a rank sends one part and receives one, so it needs room for only one more.
void reduce_parts(Call& call, const Reduction& reduction, const at::Tensor& output,
                  std::vector<at::Tensor> parts, int rank) {
  const int size = static_cast<int>(parts.size());
  const at::Tensor total = call.output(output, reduction.dtype());
  for (int peer = 0; peer < size; ++peer) {
    at::Tensor& part = parts[peer];
    const bool is_in_place = peer == rank && part.const_data_ptr() == total.const_data_ptr();
    if (!is_in_place && may_overlap(total, part)) part = call.input(part).clone();
  }
  copy_elements(total, call.input(parts[rank], reduction.dtype()));
  reduction.prepare(call, total);
  const at::Tensor received = size > 1 ? at::empty_like(total) : at::Tensor();
  for (int distance = 1; distance < size; ++distance) {
    const int to = (rank + distance) % size, from = (rank + size - distance) % size;
    std::vector<at::Tensor> outputs(size), inputs(size);
    outputs[from] = received;
    inputs[to] = call.input(parts[to], reduction.dtype());
    if (reduction.has_factor()) reduction.prepare(call, inputs[to] = inputs[to].clone());
    call.exchange(outputs, inputs);
    reduction.combine(total, received);
  }
  reduction.conclude(total);
}

void reduce_everywhere(Call& call, const Reduction& reduction, const at::Tensor& data, int rank,
                       int size) {
  if (reduction.suits_gloo()) return reduction.all_reduce(call, data);
  const std::vector<at::Tensor> parts = data.view(-1).tensor_split(size);
  reduce_parts(call, reduction, parts[rank], parts, rank);
  call.exchange(parts, std::vector(size, parts[rank]));
}

std::vector<Reduction> reductions_of(const c10d::ReduceOp& op, at::TensorList tensors, int ranks) {
  return c10::fmap(tensors, [&](const at::Tensor& tensor) { return Reduction(op, tensor, ranks); });
}

}  // namespace

Backend::Handle Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  only(tensors);
  return allreduce_coalesced(tensors, {options});
}

Backend::Handle Backend::allreduce_coalesced(Tensors& tensors,
                                             const c10d::AllreduceCoalescedOptions& options) {
  const c10::Device device = device_of({tensors});
  const auto reductions = reductions_of(options.reduceOp, tensors, size_);
  return collective(kAllReduce, device, options.timeout, [&](Call& call) {
    call.agree({deed_of("all_reduce", reductions[0]), tensors});
    for (size_t i = 0; i < tensors.size(); ++i) {
      const at::Tensor data = call.in_place(tensors[i], reductions[i].dtype());
      reduce_everywhere(call, reductions[i], data, rank_, size_);
    }
    return tensors;
  });
}

Backend::Handle Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  const at::Tensor& tensor = only(tensors);
  const int root = checked_rank(options.rootRank);
  const Reduction reduction(options.reduceOp, tensor, size_);
  return collective(kReduce, device_of({tensor}), options.timeout, [&](Call& call) {
    call.agree({c10::str(deed_of("reduce", reduction), " to rank ", root), tensor});
    // Gloo works in every rank's buffer, and only the root's tensor may change.
    const at::Tensor data = rank_ == root ? call.in_place(tensor, reduction.dtype())
                                          : call.input(tensor, reduction.dtype()).clone();
    reduce_everywhere(call, reduction, data, rank_, size_);
    return tensors;
  });
}

Backend::Handle Backend::reduce_scatter(Tensors& outputs, Lists& inputs,
                                        const c10d::ReduceScatterOptions& options) {
  const at::Tensor& output = only(outputs);
  const Tensors& parts = checked_list(inputs, output);
  const Reduction reduction(options.reduceOp, output, size_);
  return collective(kReduceScatter, output.device(), options.timeout, [&](Call& call) {
    call.agree({deed_of("reduce_scatter", reduction), parts});
    reduce_parts(call, reduction, output, parts, rank_);
    return outputs;
  });
}

Backend::Handle Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                              const c10d::ReduceScatterOptions& options) {
  Tensors outputs{output}, inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

Backend::Handle Backend::reduce_scatter_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::ReduceScatterOptions& options) {
  const c10::Device device = device_of({outputs, inputs});
  check_wholes(inputs, outputs);
  const auto reductions = reductions_of(options.reduceOp, outputs, size_);
  return collective(kReduceScatter, device, options.timeout, [&](Call& call) {
    call.agree({deed_of("reduce_scatter_single", reductions[0]), inputs});
    for (size_t i = 0; i < inputs.size(); ++i) {
      reduce_parts(call, reductions[i], outputs[i], parts_of(call.input(inputs[i])), rank_);
    }
    return outputs;
  });
}

}  // namespace mapdev::distributed
