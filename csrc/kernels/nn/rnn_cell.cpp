// The cells of nn.LSTM and nn.GRU. Each is a formula for one register's worth of hidden units.
#include "kernels/nn/rnn_cell.h"

#include <optional>

#include "kernels/nn/rows.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

constexpr int kMostCellOperands = 8;

// One row of each operand, the results first.
template <class T>
using CellRows = std::array<T*, kMostCellOperands>;

// One register's worth of hidden units, in each gate of a row.
template <class T>
struct Units {
  T* first;
  int64_t hidden, count;

  Vec<T> operator[](int gate) const { return Vec<T>::load(first + gate * hidden, count); }
  Units from(int gate) const { return {first + gate * hidden, hidden, count}; }
  // Stores the values as consecutive gates.
  void set(std::same_as<Vec<T>> auto... values) const {
    int gate = 0;
    (values.store(first + gate++ * hidden, count), ...);
  }
};

struct LstmForward {
  static constexpr std::array kGates{1, 1, 4, 4, 4, 1, 4, 4};
  static constexpr int kResults = 3;
  // A pass for each gate, then one for the state. As a single formula it is so long a chain that
  // the processor could not overlap one register's with the next.
  static constexpr int kPasses = 5;

  template <int Pass, class U>
  static void step(U hy, U cy, U workspace, U from_input, U from_hidden, U cx, U input_bias,
                   U hidden_bias) {
    if constexpr (Pass < 4) {
      const auto x =
          (from_input[Pass] + input_bias[Pass]) + (from_hidden[Pass] + hidden_bias[Pass]);
      workspace.from(Pass).set(Pass == 2 ? tanh(x) : sigmoid(x));
    } else {
      const auto input = workspace[0], forget = workspace[1];
      const auto cell = workspace[2], output = workspace[3];
      const auto state = forget * cx[0] + input * cell;
      hy.set(output * tanh(state));
      cy.set(state);
    }
  }
};

struct LstmGradient {
  static constexpr std::array kGates{4, 1, 1, 1, 1, 1, 4};
  static constexpr int kResults = 2, kPasses = 1;

  template <int, class U>
  static void step(U grad_gates, U grad_cx, U grad_hy, U grad_cy, U cx, U cy, U workspace) {
    const auto input = workspace[0], forget = workspace[1];
    const auto cell = workspace[2], output = workspace[3];
    const auto squashed = tanh(cy[0]);
    const auto grad_state = grad_cy[0] + grad_hy[0] * output * (1 - squashed * squashed);
    grad_gates.set(
        grad_state * cell * input * (1 - input), grad_state * cx[0] * forget * (1 - forget),
        grad_state * input * (1 - cell * cell), grad_hy[0] * squashed * output * (1 - output));
    grad_cx.set(grad_state * forget);
  }
};

struct GruForward {
  static constexpr std::array kGates{1, 5, 3, 3, 1, 3, 3};
  static constexpr int kResults = 2, kPasses = 1;

  template <int, class U>
  static void step(U hy, U workspace, U from_input, U from_hidden, U hx, U input_bias,
                   U hidden_bias) {
    const auto input = [&](int g) { return from_input[g] + input_bias[g]; };
    const auto hidden = [&](int g) { return from_hidden[g] + hidden_bias[g]; };
    const auto reset = sigmoid(input(0) + hidden(0)), update = sigmoid(input(1) + hidden(1));
    const auto recalled = hidden(2), previous = hx[0];
    const auto fresh = tanh(input(2) + reset * recalled);
    hy.set(fresh + update * (previous - fresh));
    workspace.set(reset, update, fresh, previous, recalled);
  }
};

struct GruGradient {
  static constexpr std::array kGates{3, 3, 1, 1, 5};
  static constexpr int kResults = 3, kPasses = 1;

  template <int, class U>
  static void step(U grad_input_gates, U grad_hidden_gates, U grad_hx, U grad_hy, U workspace) {
    const auto reset = workspace[0], update = workspace[1], fresh = workspace[2];
    const auto previous = workspace[3], recalled = workspace[4], dy = grad_hy[0];
    const auto grad_fresh = dy * (1 - update) * (1 - fresh * fresh);
    const auto grad_reset = grad_fresh * recalled * reset * (1 - reset);
    const auto grad_update = dy * (previous - fresh) * update * (1 - update);
    grad_input_gates.set(grad_reset, grad_update, grad_fresh);
    grad_hidden_gates.set(grad_reset, grad_update, grad_fresh * reset);
    grad_hx.set(dy * update);
  }
};

template <class Cell, class T, int Pass = 0>
[[gnu::flatten]] void step_row(const CellRows<T> rows, int64_t hidden) {
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    constexpr int64_t kLanes = Vec<T>::kLanes;
    int64_t i = 0;
    for (; i + kLanes <= hidden; i += kLanes)
      Cell::template step<Pass>(Units<T>{rows[Index] + i, hidden, kLanes}...);
    if (i < hidden) Cell::template step<Pass>(Units<T>{rows[Index] + i, hidden, hidden - i}...);
  }(std::make_index_sequence<Cell::kGates.size()>());
  if constexpr (Pass + 1 < Cell::kPasses) step_row<Cell, T, Pass + 1>(rows, hidden);
}

// `gates` gives the width of each operand's rows, in multiples of the hidden size.
template <class T>
void step_rows(Operands operands, std::span<const int> gates, size_t results,
               void (*step)(CellRows<T>, int64_t)) {
  const int64_t batch = operands[0].size(0), hidden = operands[0].size(1) / gates[0];
  Flat flats[kMostCellOperands];
  for (size_t i = 0; i < gates.size(); ++i) flats[i] = Flat(operands[i]);

  parallel_for(batch, rows_per_block(4 * hidden), [&](int64_t begin, int64_t end) {
    std::optional<Output<T>> outputs[kMostCellOperands];
    std::optional<Input<T>> inputs[kMostCellOperands];
    CellRows<T> rows{};
    int64_t strides[kMostCellOperands];
    for (size_t i = 0; i < gates.size(); ++i) {
      // A bias, or an absent operand, is one row that serves the whole batch.
      const int64_t width = gates[i] * hidden;
      strides[i] = operands[i].ndim == 2 ? width : 0;
      const int64_t position = begin * strides[i], count = (end - begin - 1) * strides[i] + width;
      rows[i] = i < results ? outputs[i].emplace(flats[i], position, count).data()
                            : const_cast<T*>(inputs[i].emplace(flats[i], position, count).data());
    }
    for (int64_t row = begin; row < end; ++row) {
      step(rows, hidden);
      for (size_t i = 0; i < gates.size(); ++i) rows[i] += strides[i];
    }
  });
}

template <class Cell>
void step_cell(Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> {
    step_rows<T>(operands, Cell::kGates, Cell::kResults, step_row<Cell, T>);
  });
}

}  // namespace

void run(const LstmCell&, Operands operands) { step_cell<LstmForward>(operands); }

void run(const LstmCellBackward&, Operands operands) { step_cell<LstmGradient>(operands); }

void run(const GruCell&, Operands operands) { step_cell<GruForward>(operands); }

void run(const GruCellBackward&, Operands operands) { step_cell<GruGradient>(operands); }

}  // namespace mapdev::kernels
