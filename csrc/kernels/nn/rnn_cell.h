// What is left of an LSTM or GRU step after its two matrix products. A state is a matrix of B by H,
// and gates, biases and workspaces have rows of several such widths side by side.
#pragma once

namespace mapdev::kernels {

// Operands: hy, cy, workspace, input_gates, hidden_gates, cx, input_bias, hidden_bias.
// The gates are input, forget, cell and output. The workspace keeps them, activated.
struct LstmCell {};

// Operands: grad_gates, grad_cx, grad_hy, grad_cy, cx, cy, workspace. An absent gradient is zero.
struct LstmCellBackward {};

// Operands: hy, workspace, input_gates, hidden_gates, hx, input_bias, hidden_bias.
// The gates are reset, update and new. The workspace keeps them, activated, then hx, and then the
// hidden part of the new gate.
struct GruCell {};

// Operands: grad_input_gates, grad_hidden_gates, grad_hx, grad_hy, workspace.
struct GruCellBackward {};

}  // namespace mapdev::kernels
