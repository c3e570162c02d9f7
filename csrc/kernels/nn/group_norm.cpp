// Group normalisation, a sample at a time: the sums of its channels are merged by group.
#include "kernels/nn/group_norm.h"

#include <vector>

#include "kernels/nn/channels.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

// With samples enough for every thread, each stays in one cache. Otherwise the threads share each.
template <class Body>
void for_each_sample(const Operand& input, Body body) {
  // Each element is passed over twice.
  for_each_task(input.size(0), 2 * input.numel() / input.size(0), body);
}

Moments merge_group(std::span<const Moments> channels) {
  double offset = 0, squares = 0;
  for (const Moments& own : channels) offset += own.mean - channels[0].mean;
  const double mean = channels[0].mean + offset / channels.size();
  for (const Moments& own : channels) {
    squares += own.variance + (own.mean - mean) * (own.mean - mean);
  }
  return {mean, squares / channels.size()};
}

template <class T>
void group_norm(const GroupNorm& args, Operands operands) {
  const Channels<T> channels(Over::Sample, operands[3], {}, operands[0]);
  const int64_t count = channels.count(), groups = args.groups, members = count / groups;
  const Channels<T> joined(Over::Sample, operands[3], {}, {}, members);
  const int64_t parts = joined.count() / groups;
  const Flat means(operands[1]), rstds(operands[2]);
  const Input<double> weight(operands[4], count, 1), bias(operands[5], count);

  for_each_sample(operands[3], [&](int64_t sample) {
    const Scratch<Moments> moments(joined.count());
    joined.moments(sample, moments);
    const Output<double> mean(means, sample * groups, groups), rstd(rstds, sample * groups, groups);
    ChannelMap<T> map(count);
    for (int64_t group = 0; group < groups; ++group) {
      const Moments merged = merge_group(std::span(moments + group * parts, parts));
      mean[group] = merged.mean;
      rstd[group] = 1 / std::sqrt(merged.variance + args.eps);
      for (int64_t c = group * members; c < (group + 1) * members; ++c) {
        map.set(c, mean[group], rstd[group] * weight[c], bias[c]);
      }
    }
    channels.apply(sample, map);
  });
}

template <class T>
void group_norm_backward(int64_t groups, Operands operands) {
  const Channels<T> channels(Over::Sample, operands[4], operands[3], operands[0]);
  const int64_t samples = operands[4].size(0), count = channels.count(), members = count / groups;
  const Input<double> mean(operands[5], samples * groups), rstd(operands[6], samples * groups);
  const Input<double> weight(operands[7], count, 1);
  // These end as each sample's share in the gradients of the bias and the weight.
  const Scratch<Sums<double>> all_sums(samples * count);

  for_each_sample(operands[4], [&](int64_t sample) {
    const Scratch<T> centres(count);
    for (int64_t group = 0; group < groups; ++group) {
      std::fill_n(centres + group * members, members, mean[sample * groups + group]);
    }
    Sums<double>* sums = all_sums + sample * count;
    channels.gradient_sums(sample, centres, sums);

    ChannelMap<T> map(count);
    for (int64_t first = 0, group = sample * groups; first < count; first += members, ++group) {
      Sums<double> merged{};
      for (int64_t c = first; c < first + members; ++c) {
        merged = merged + Sums<double>{sums[c].plain * weight[c], sums[c].weighted * weight[c]};
      }
      for (int64_t c = first; c < first + members; ++c) {
        map.set_gradient(c, mean[group], rstd[group], rstd[group] * weight[c], merged,
                         members * channels.elements());
        sums[c].weighted *= rstd[group];
      }
    }
    if (operands[0]) channels.apply(sample, map);
  });

  std::vector<double> grad_weight(count), grad_bias(count);
  for (int64_t sample = 0; sample < samples; ++sample) {
    for (int64_t c = 0; c < count; ++c) {
      const Sums<double> sums = all_sums[sample * count + c];
      grad_weight[c] += sums.weighted;
      grad_bias[c] += sums.plain;
    }
  }
  store_all(operands[1], grad_weight.data());
  store_all(operands[2], grad_bias.data());
}

}  // namespace

void run(const GroupNorm& args, Operands operands) {
  dispatch_floating(operands[3].dtype, [&]<class T> { group_norm<T>(args, operands); });
}

void run(const GroupNormBackward& args, Operands operands) {
  dispatch_floating(operands[4].dtype,
                    [&]<class T> { group_norm_backward<T>(args.groups, operands); });
}

}  // namespace mapdev::kernels
