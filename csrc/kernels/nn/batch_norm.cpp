// What batch normalisation computes for each channel, between the passes of channels.h.
#include "kernels/nn/batch_norm.h"

#include <numeric>

#include "kernels/nn/channels.h"

namespace mapdev::kernels {

using namespace nn;

void run(const BatchNormStats& args, Operands operands) {
  const Operand &input = operands[3], &running_mean = operands[4], &running_var = operands[5];
  const int64_t count = operands[0].numel();
  const Input<double> old_mean(running_mean, count), old_variance(running_var, count);
  const Scratch<Moments> moments(count);
  const auto write = [&](const Operand& target, auto value_of_channel) {
    const Flat flat(target);
    const Output<double> values(flat, 0, count);
    for (int64_t c = 0; c < count; ++c) values[c] = value_of_channel(c);
  };

  if (input) {
    dispatch_floating(
        input.dtype, [&]<class T> { Channels<T>(Over::Batch, input, {}, {}).moments(0, moments); });
    const double elements = input.numel() / count, unbiased = elements / (elements - 1);
    const auto moved = [&](double old, double now) {
      return args.momentum * now + (1 - args.momentum) * old;
    };
    write(running_mean, [&](int64_t c) { return moved(old_mean[c], moments[c].mean); });
    write(running_var,
          [&](int64_t c) { return moved(old_variance[c], moments[c].variance * unbiased); });
  } else {
    for (int64_t c = 0; c < count; ++c) moments[c] = {old_mean[c], old_variance[c]};
  }

  write(operands[0], [&](int64_t c) { return moments[c].mean; });
  write(operands[1], [&](int64_t c) {
    // In training, PyTorch maps a constant channel to zero even without an epsilon.
    const double padded = moments[c].variance + args.eps;
    return input && padded == 0 ? 0 : 1 / std::sqrt(padded);
  });
  write(operands[2], [&](int64_t c) { return moments[c].variance; });
}

void run(const BatchNorm&, Operands operands) {
  const int64_t count = operands[1].size(1);
  const Input<double> mean(operands[2], count), invstd(operands[3], count);
  const Input<double> weight(operands[4], count, 1), bias(operands[5], count);
  dispatch_floating(operands[1].dtype, [&]<class T> {
    ChannelMap<T> map(count);
    for (int64_t c = 0; c < count; ++c) map.set(c, mean[c], invstd[c] * weight[c], bias[c]);
    Channels<T>(Over::Batch, operands[1], {}, operands[0]).apply(0, map);
  });
}

void run(const BatchNormReduce&, Operands operands) {
  const Operand &grad_output = operands[4], &input = operands[5];
  const int64_t count = input.size(1);
  const Scratch<Sums<double>> sums(count);
  dispatch_floating(input.dtype, [&]<class T> {
    const Input<T> mean(operands[6], count);
    Channels<T>(Over::Batch, input, grad_output, {}).gradient_sums(0, mean, sums);
  });

  const Input<double> invstd(operands[7], count);
  const Scratch<double> plain(count), weighted(count), grad_weight(count);
  for (int64_t c = 0; c < count; ++c) {
    plain[c] = sums[c].plain;
    weighted[c] = sums[c].weighted;
    grad_weight[c] = weighted[c] * invstd[c];
  }
  store_all(operands[0], plain.data());
  store_all(operands[1], weighted.data());
  store_all(operands[2], grad_weight.data());
  store_all(operands[3], plain.data());
}

void run(const BatchNormBackward&, Operands operands) {
  const Operand &grad_input = operands[0], &grad_output = operands[1], &input = operands[2];
  const int64_t count = input.size(1);
  const Input<double> mean(operands[3], count), invstd(operands[4], count);
  const Input<double> weight(operands[5], count, 1);
  const Input<double> sum_dy(operands[6], count), sum_dy_xmu(operands[7], count);
  const int64_t parts = operands[8].numel();
  const Input<double> counts(operands[8], parts, input.numel() / count);
  const double elements = std::accumulate(counts.data(), counts + parts, 0.0);

  dispatch_floating(input.dtype, [&]<class T> {
    ChannelMap<T> map(count);
    if (operands[6]) {
      for (int64_t c = 0; c < count; ++c) {
        const Sums<double> sums{sum_dy[c] * weight[c], sum_dy_xmu[c] * weight[c]};
        map.set_gradient(c, mean[c], invstd[c], invstd[c] * weight[c], sums, elements);
      }
      Channels<T>(Over::Batch, input, grad_output, grad_input).apply(0, map);
    } else {
      for (int64_t c = 0; c < count; ++c) map.set(c, 0, invstd[c] * weight[c], 0);
      Channels<T>(Over::Batch, grad_output, {}, grad_input).apply(0, map);
    }
  });
}

}  // namespace mapdev::kernels
