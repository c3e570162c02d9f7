// nn.LSTM and nn.GRU over a whole sequence, which CUDA leaves to cuDNN. PyTorch's own version for
// other devices multiplies each step's input on its own, and adds up a gradient of each weight for
// every step. Here those are one product each, and only the recurrence goes step by step.
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/_thnn_fused_gru_cell.h>
#include <ATen/ops/_thnn_fused_gru_cell_backward.h>
#include <ATen/ops/_thnn_fused_lstm_cell.h>
#include <ATen/ops/_thnn_fused_lstm_cell_backward_impl.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "kernels/matmul/gemm.h"
#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;
using at::TensorList;
using Tensors = std::vector<Tensor>;

// a @ weight + addend, in training. All steps read the weight, but then the optimizer changes it.
Tensor multiply_in_training(const Tensor& a, const Tensor& weight, const Tensor& addend = {}) {
  // A gradient may be batched, and only the dispatcher can take that apart.
  if (at::areAnyTensorSubclassLike({a, addend})) {
    return addend.defined() ? addend.addmm(a, weight) : a.mm(weight);
  }
  const Tensor out = allocate({a.size(0), weight.size(1)}, a.scalar_type());
  launch(kernels::Gemm{.beta = Scalar::of(addend.defined()), .is_b_fleeting = true},
         {writes(out), reads(a), reads(weight), reads(addend)});
  return out;
}

// What a cell leaves after one step: its states, of which the first is the output, then a
// workspace. A gradient is that of the input's gates, the hidden gates and the last state.
struct LstmSteps {
  static constexpr int64_t kStates = 2, kGates = 4;

  static Tensors forward(const Tensor& from_input, const Tensor& from_hidden, TensorList states,
                         const Tensor& input_bias, const Tensor& hidden_bias) {
    const auto [h, c, workspace] =
        at::_thnn_fused_lstm_cell(from_input, from_hidden, states[1], input_bias, hidden_bias);
    return {h, c, workspace};
  }
  static ThreeTensors backward(TensorList grads, TensorList before, TensorList after) {
    const auto [gates, c, bias] = at::_thnn_fused_lstm_cell_backward_impl(
        grads[0], grads[1], before[1], after[1], after[2], /*has_bias=*/false);
    return {gates, gates, c};
  }
};

struct GruSteps {
  static constexpr int64_t kStates = 1, kGates = 3;

  static Tensors forward(const Tensor& from_input, const Tensor& from_hidden, TensorList states,
                         const Tensor& input_bias, const Tensor& hidden_bias) {
    const auto [h, workspace] =
        at::_thnn_fused_gru_cell(from_input, from_hidden, states[0], input_bias, hidden_bias);
    return {h, workspace};
  }
  static ThreeTensors backward(TensorList grads, TensorList, TensorList after) {
    const auto all = at::_thnn_fused_gru_cell_backward(grads[0], after[1], /*has_bias=*/false);
    return {std::get<0>(all), std::get<1>(all), std::get<2>(all)};
  }
};

// One layer in one direction. Its inputs are the sequence, the two weights, the first states and
// any two biases. Its results are the outputs and the last states.
template <class Cell>
struct Recurrence : torch::autograd::Function<Recurrence<Cell>> {
  using Context = torch::autograd::AutogradContext;
  static constexpr int64_t kStates = Cell::kStates, kPerStep = kStates + 1, kBiases = 3 + kStates;

  // Appends what each step leaves to `history`, if that is given.
  static Tensors unroll(TensorList inputs, Tensors* history) {
    const bool has_biases = std::ssize(inputs) > kBiases;
    const Tensor weight = inputs[2].t();
    Tensors states = inputs.slice(3, kStates).vec(), outputs;
    for (const Tensor& gates : inputs[0].matmul(inputs[1].t()).unbind()) {
      const Tensor from_hidden =
          history ? multiply_in_training(states[0], weight) : states[0].mm(weight);
      states = Cell::forward(gates, from_hidden, states, has_biases ? inputs[kBiases] : Tensor(),
                             has_biases ? inputs[kBiases + 1] : Tensor());
      outputs.push_back(states[0]);
      if (history) history->insert(history->end(), states.begin(), states.end());
    }
    Tensors results{at::stack(outputs)};
    for (int64_t i = 0; i < kStates; ++i) results.push_back(states[i].clone());
    return results;
  }

  static Tensors forward(Context* context, TensorList inputs) {
    Tensors saved = inputs.vec();
    Tensors results = unroll(inputs, &saved);
    context->save_for_backward(std::move(saved));
    return results;
  }

  static Tensors backward(Context* context, Tensors grads) {
    const Tensors saved = context->get_saved_variables();
    const int64_t steps = saved[0].size(0), count = std::ssize(saved) - steps * kPerStep;
    const TensorList inputs = TensorList(saved).slice(0, count);
    if (at::GradMode::is_enabled()) return differentiable_backward(inputs, grads);

    const runtime::DeviceScope scope(saved[0].device().index());
    const auto after = [&](int64_t step) {
      return step < 0 ? inputs.slice(3, kStates)
                      : TensorList(saved).slice(count + step * kPerStep, kPerStep);
    };
    // Products with few rows are fastest with the weights stored as a linear layer's are.
    const Tensor weight = steps < 8 ? inputs[2] : inputs[2].t().contiguous().t();
    Tensors carried(grads.begin() + 1, grads.end());
    Tensors earlier(steps);
    Tensor input_gates, hidden_gates;
    for (int64_t step = steps - 1; step >= 0; --step) {
      carried[0] = carried[0] + grads[0][step];
      const auto [of_input, of_hidden, of_state] =
          Cell::backward(carried, after(step - 1), after(step));
      const bool are_one = of_hidden.is_same(of_input);
      if (!input_gates.defined()) {
        const at::DimVector sizes{steps, of_input.size(0), of_input.size(1)};
        input_gates = of_input.new_empty(sizes);
        hidden_gates = are_one ? input_gates : of_hidden.new_empty(sizes);
      }
      input_gates[step].copy_(of_input);
      if (!are_one) hidden_gates[step].copy_(of_hidden);
      carried.back() = of_state;
      carried[0] = multiply_in_training(of_hidden, weight, kStates == 1 ? of_state : Tensor());
      earlier[step] = after(step - 1)[0];
    }

    const auto rows = [](const Tensor& sequence) {
      return sequence.reshape({-1, sequence.size(2)});
    };
    Tensors results(3);
    if (context->needs_input_grad(0)) results[0] = input_gates.matmul(inputs[1]);
    if (context->needs_input_grad(1)) results[1] = rows(input_gates).t().mm(rows(inputs[0]));
    if (context->needs_input_grad(2)) results[2] = rows(hidden_gates).t().mm(at::cat(earlier));
    results.insert(results.end(), carried.begin(), carried.end());
    if (count > kBiases) {
      const Tensor of_input = input_gates.sum({0, 1});
      results.push_back(of_input);
      results.push_back(hidden_gates.is_same(input_gates) ? of_input.clone()
                                                          : hidden_gates.sum({0, 1}));
    }
    return results;
  }

  // For a gradient of the gradient, autograd must see the steps, so they are taken again.
  static Tensors differentiable_backward(TensorList inputs, const Tensors& grads) {
    Tensors aliases, wanted;  // Aliases, since one input may be or depend on another.
    for (const Tensor& input : inputs) {
      aliases.push_back(input.alias());
      if (input.requires_grad()) wanted.push_back(aliases.back());
    }
    const Tensors found = torch::autograd::grad(unroll(aliases, nullptr), wanted, grads,
                                                /*retain_graph=*/true, /*create_graph=*/true);
    Tensors results;
    for (auto next = found.begin(); const Tensor& input : inputs) {
      results.push_back(input.requires_grad() ? *next++ : Tensor());
    }
    return results;
  }
};

struct LayerStack {
  const Tensor& input;
  TensorList states, parameters;
  bool has_biases;
  int64_t layers;
  double dropout;
  bool train, bidirectional, batch_first;

  const int64_t directions = bidirectional ? 2 : 1, per_layer = has_biases ? 4 : 2;

  // Projections, transforms, tensor subclasses and autocast are left to PyTorch's version. So are
  // wrong arguments, which then get its errors.
  template <class Cell>
  bool is_plain() const {
    const auto is_like_input = [&](const Tensor& tensor) {
      return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
             !at::isTensorSubclassLike(tensor) && !tensor._fw_grad(0).defined() &&
             tensor.device() == input.device() && tensor.dtype() == input.dtype() &&
             tensor.numel() > 0;
    };
    if (at::autocast::is_autocast_enabled(runtime::kDeviceType) || !is_like_input(input) ||
        !std::ranges::all_of(states, is_like_input) ||
        !std::ranges::all_of(parameters, is_like_input) || input.dim() != 3 ||
        std::ssize(states) != Cell::kStates || states[0].dim() != 3 ||
        states[0].size(0) / directions != layers ||
        std::ssize(parameters) != layers * directions * per_layer) {
      return false;
    }
    const int64_t hidden = states[0].size(2), gates = Cell::kGates * hidden;
    for (int64_t i = 0; i < layers * directions; ++i) {
      const int64_t features = i < directions ? input.size(2) : directions * hidden;
      if (!parameters[i * per_layer].sizes().equals({gates, features}) ||
          !parameters[i * per_layer + 1].sizes().equals({gates, hidden})) {
        return false;
      }
    }
    return std::ranges::all_of(states, [&](const Tensor& state) {
      return state.sizes().equals({layers * directions, input.size(batch_first ? 0 : 1), hidden});
    });
  }

  // The outputs, then each kind of state.
  template <class Cell>
  Tensors run() const {
    Tensor sequence = batch_first ? input.transpose(0, 1) : input;
    Tensors last[Cell::kStates];
    for (int64_t layer = 0; layer < layers; ++layer) {
      if (layer > 0 && train && dropout != 0) sequence = at::dropout(sequence, dropout, true);
      Tensors outputs;
      for (int64_t index = layer * directions; index < (layer + 1) * directions; ++index) {
        const auto in_order = [&](const Tensor& all) {
          return index % directions ? all.flip(0) : all;
        };
        const TensorList own = parameters.slice(index * per_layer, per_layer);
        Tensors inputs{in_order(sequence).contiguous(), own[0], own[1]};
        for (const Tensor& state : states) inputs.push_back(state[index]);
        inputs.insert(inputs.end(), own.begin() + 2, own.end());

        const bool records =
            at::GradMode::is_enabled() && std::ranges::any_of(inputs, &Tensor::requires_grad);
        const Tensors results = records ? Recurrence<Cell>::apply(TensorList(inputs))
                                        : Recurrence<Cell>::unroll(inputs, nullptr);
        outputs.push_back(in_order(results[0]));
        for (int64_t i = 0; i < Cell::kStates; ++i) last[i].push_back(results[1 + i]);
      }
      sequence = bidirectional ? at::cat(outputs, 2) : outputs[0];
    }
    Tensors results{batch_first ? sequence.transpose(0, 1) : sequence};
    for (const Tensors& each_layer : last) results.push_back(at::stack(each_layer));
    return results;
  }
};

}  // namespace

ThreeTensors lstm(const Tensor& input, at::TensorList hx, at::TensorList parameters,
                  bool has_biases, int64_t layers, double dropout, bool train, bool bidirectional,
                  bool batch_first) {
  const LayerStack stack{input,   hx,    parameters,    has_biases, layers,
                         dropout, train, bidirectional, batch_first};
  if (!stack.is_plain<LstmSteps>()) {
    return at::native::lstm(input, hx, parameters, has_biases, layers, dropout, train,
                            bidirectional, batch_first);
  }
  const Tensors results = stack.run<LstmSteps>();
  return {results[0], results[1], results[2]};
}

std::tuple<Tensor, Tensor> gru(const Tensor& input, const Tensor& hx, at::TensorList parameters,
                               bool has_biases, int64_t layers, double dropout, bool train,
                               bool bidirectional, bool batch_first) {
  const LayerStack stack{input,   hx,    parameters,    has_biases, layers,
                         dropout, train, bidirectional, batch_first};
  if (!stack.is_plain<GruSteps>()) {
    return at::native::gru(input, hx, parameters, has_biases, layers, dropout, train, bidirectional,
                           batch_first);
  }
  const Tensors results = stack.run<GruSteps>();
  return {results[0], results[1]};
}

}  // namespace mapdev::ops
