// PyTorch builds a recurrent layer from other ops, and for a packed sequence it reads `batch_sizes`
// on the host without asking where that is. These ask first, and then call the same code.
#include <ATen/ops/gru_native.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/rnn_relu_native.h>
#include <ATen/ops/rnn_tanh_native.h>

#include "ops/nn/checks.h"

namespace mapdev::ops {
namespace {

using namespace nn;

const Tensor& on_host(const Tensor& batch_sizes) {
  TORCH_CHECK(batch_sizes.is_cpu(), "batch_sizes should always be on the CPU, but it is on ",
              batch_sizes.device(), ". PackedSequence.to() moves the data and leaves it there.");
  return batch_sizes;
}

}  // namespace

ThreeTensors lstm(const Tensor& data, const Tensor& batch_sizes, at::TensorList hx,
                  at::TensorList parameters, bool has_biases, int64_t layers, double dropout,
                  bool train, bool bidirectional) {
  return at::native::lstm(data, on_host(batch_sizes), hx, parameters, has_biases, layers, dropout,
                          train, bidirectional);
}

std::tuple<Tensor, Tensor> gru(const Tensor& data, const Tensor& batch_sizes, const Tensor& hx,
                               at::TensorList parameters, bool has_biases, int64_t layers,
                               double dropout, bool train, bool bidirectional) {
  return at::native::gru(data, on_host(batch_sizes), hx, parameters, has_biases, layers, dropout,
                         train, bidirectional);
}

std::tuple<Tensor, Tensor> rnn_tanh(const Tensor& data, const Tensor& batch_sizes, const Tensor& hx,
                                    at::TensorList parameters, bool has_biases, int64_t layers,
                                    double dropout, bool train, bool bidirectional) {
  return at::native::rnn_tanh(data, on_host(batch_sizes), hx, parameters, has_biases, layers,
                              dropout, train, bidirectional);
}

std::tuple<Tensor, Tensor> rnn_relu(const Tensor& data, const Tensor& batch_sizes, const Tensor& hx,
                                    at::TensorList parameters, bool has_biases, int64_t layers,
                                    double dropout, bool train, bool bidirectional) {
  return at::native::rnn_relu(data, on_host(batch_sizes), hx, parameters, has_biases, layers,
                              dropout, train, bidirectional);
}

}  // namespace mapdev::ops
