// The multi-class and multi-label hinge losses, which differ only in how many targets a sample has.
#include <numeric>

#include "kernels/nn/loss.h"
#include "kernels/nn/rows.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

template <class T>
struct HingeSample {
  const Hinge& hinge;
  const T* scores;
  const T* rivals;   // The scores, with -inf in the place of each target.
  const T* weights;  // Of the classes.
  std::span<const int64_t> targets;

  // Zero where a rival is far enough behind, and for a NaN, as on the CPU.
  Vec<T> shortfall(int64_t target, int64_t i, int64_t count) const {
    const T bar = T(hinge.margin) - scores[target];
    const Vec<T> gap = Vec<T>::load(rivals + i, count, -kInfinity<T>) + bar;
    return where(gap > 0, gap, 0);
  }

  double loss() const {
    double total = 0;
    for (const int64_t target : targets) {
      total +=
          weights[target] * sum_lanes(sum_vecs<T>(hinge.classes, [&](int64_t i, int64_t count) {
            const Vec<T> gap = shortfall(target, i, count);
            return hinge.squared ? gap * gap : gap;
          }));
    }
    return total / hinge.classes;
  }

  void write_gradient(T grad_loss, T* gradient) const {
    std::fill_n(gradient, hinge.classes, T(0));
    for (const int64_t target : targets) {
      const T scale = grad_loss * weights[target] / hinge.classes;
      const Vec<T> pushes = sum_vecs<T>(hinge.classes, [&](int64_t i, int64_t count) {
        const Vec<T> gap = shortfall(target, i, count);
        const Vec<T> push = where(gap > 0, hinge.squared ? 2 * gap * scale : scale, 0);
        (Vec<T>::load(gradient + i, count) + push).store(gradient + i, count);
        return push;
      });
      gradient[target] -= sum_lanes(pushes);
    }
  }
};

// Checks a sample's labels, and returns those that count.
std::span<const int64_t> targets_among(std::span<const int64_t> labels, const Hinge& hinge) {
  for (const int64_t label : labels) {
    if (label < (hinge.multilabel ? -1 : 0) || label >= hinge.classes) {
      throw std::out_of_range("target " + std::to_string(label) + " is out of range for " +
                              std::to_string(hinge.classes) + " classes");
    }
  }
  return {labels.begin(), std::ranges::find(labels, -1)};
}

// Calls `body(index, sample, row)` for each sample, where `row` is its part of the last operand.
template <class T, class Body>
void for_each_sample(const Hinge& hinge, Operands operands, Body body) {
  const int64_t classes = hinge.classes, width = hinge.multilabel ? classes : 1;
  const Flat all_scores(operands[0]), all_labels(operands[1]), all_rows(operands[4]);
  const Input<T> weights(operands[2], classes, 1);
  parallel_for(hinge.samples, rows_per_block(classes), [&](int64_t begin, int64_t end) {
    const int64_t count = end - begin;
    const Input<T> scores(all_scores, begin * classes, count * classes);
    const Input<int64_t> labels(all_labels, begin * width, count * width);
    const Output<T> rows(all_rows, begin * classes, count * classes);
    const Scratch<T> rivals(classes);
    for (int64_t i = 0; i < count; ++i) {
      const auto targets = targets_among({labels + i * width, size_t(width)}, hinge);
      std::copy_n(scores + i * classes, classes, rivals.data());
      for (const int64_t target : targets) rivals[target] = -kInfinity<T>;
      body(begin + i, HingeSample<T>{hinge, scores + i * classes, rivals, weights, targets},
           rows + i * classes);
    }
  });
}

}  // namespace

void run(const MarginLoss& args, Operands operands) {
  const Hinge& hinge = args.hinge;
  const Scratch<double> losses(hinge.samples);
  dispatch_floating(operands[0].dtype, [&]<class T> {
    for_each_sample<T>(hinge, operands, [&](int64_t i, HingeSample<T> sample, T* is_target) {
      losses[i] = sample.loss();
      if (!operands[4]) return;
      std::fill_n(is_target, hinge.classes, T(0));
      for (const int64_t target : sample.targets) is_target[target] = 1;
    });
  });
  if (hinge.reduction == LossReduction::None) return store_all(operands[3], losses.data());
  double total = std::accumulate(losses.data(), losses + hinge.samples, 0.0);
  if (hinge.reduction == LossReduction::Mean) total /= hinge.samples;
  store_all(operands[3], &total);
}

void run(const MarginLossBackward& args, Operands operands) {
  const Hinge& hinge = args.hinge;
  const bool reduced = hinge.reduction != LossReduction::None;
  const double divisor = hinge.reduction == LossReduction::Mean ? hinge.samples : 1;
  const Input<double> grad_output(operands[3], reduced ? 1 : hinge.samples);
  dispatch_floating(operands[0].dtype, [&]<class T> {
    for_each_sample<T>(hinge, operands, [&](int64_t i, HingeSample<T> sample, T* gradient) {
      sample.write_gradient(grad_output[reduced ? 0 : i] / divisor, gradient);
    });
  });
}

}  // namespace mapdev::kernels
