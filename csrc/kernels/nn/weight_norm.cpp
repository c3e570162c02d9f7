// Weight normalisation makes the passes of batch normalisation, about a centre of zero.
#include "kernels/nn/weight_norm.h"

#include "kernels/nn/channels.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

// The dot product of `v` and `other` in each channel.
template <class T>
void channel_dots(const Operand& v, const Operand& other, double* dots) {
  const int64_t count = v.size(1);
  const Input<T> zeros(Operand(), count);
  const Scratch<Sums<double>> sums(count);
  Channels<T>(Over::Batch, v, other, {}).gradient_sums(0, zeros, sums);
  for (int64_t c = 0; c < count; ++c) dots[c] = sums[c].weighted;
}

}  // namespace

void run(const WeightNorm&, Operands operands) {
  const Operand& v = operands[2];
  const int64_t count = v.size(1);
  const Input<double> g(operands[3], count);
  const Scratch<double> norms(count);
  dispatch_floating(v.dtype, [&]<class T> {
    channel_dots<T>(v, v, norms);
    ChannelMap<T> map(count);
    for (int64_t c = 0; c < count; ++c) {
      norms[c] = std::sqrt(norms[c]);
      map.set(c, 0, g[c] / norms[c], 0);
    }
    Channels<T>(Over::Batch, v, {}, operands[0]).apply(0, map);
  });
  store_all(operands[1], norms.data());
}

void run(const WeightNormBackward&, Operands operands) {
  const Operand &grad_w = operands[2], &v = operands[3];
  const int64_t count = v.size(1);
  const Input<double> g(operands[4], count), norms(operands[5], count);
  const Scratch<double> grad_g(count);
  dispatch_floating(v.dtype, [&]<class T> {
    channel_dots<T>(v, grad_w, grad_g);
    ChannelMap<T> map(count);
    for (int64_t c = 0; c < count; ++c) {
      grad_g[c] /= norms[c];
      const double gain = g[c] / norms[c];
      map.set(c, 0, -gain * grad_g[c] / norms[c], 0, gain);
    }
    Channels<T>(Over::Batch, v, grad_w, operands[0]).apply(0, map);
  });
  store_all(operands[1], grad_g.data());
}

}  // namespace mapdev::kernels
