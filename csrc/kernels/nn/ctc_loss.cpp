// The forward-backward algorithm of Graves et al., "Connectionist temporal classification", in
// logarithms. Threads take whole samples, and the lanes of a register take a sample's states.
#include "kernels/nn/loss.h"
#include "kernels/nn/rows.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

template <class T>
Vec<T> log_sum_exp(Vec<T> a, AsVec<T> b, AsVec<T> c) {
  Vec<T> top = maximum(maximum(a, b), c);
  top = where(top == -kInfinity<T>, 0, top);
  return log(exp_of_negative(a - top) + exp_of_negative(b - top) + exp_of_negative(c - top)) + top;
}

// A value for each state, between margins of -inf that spare the recurrence its edge cases.
template <class T>
class StateRow {
 public:
  explicit StateRow(int64_t states) : buffer_(states + 2 * kMargin) {
    std::fill_n(buffer_.data(), states + 2 * kMargin, -kInfinity<T>);
  }
  operator T*() const { return buffer_ + kMargin; }

 private:
  static constexpr int64_t kMargin = 2 + Vec<T>::kLanes;
  const Scratch<T> buffer_;
};

// The paths of one sample. Its states are the labels of its target, with a blank before, between
// and after them. At each step a path stays, moves on, or skips a blank between unequal labels.
template <class T>
class Lattice {
 public:
  Lattice(Operands operands, int64_t sample, int64_t blank)
      : log_probs_(operands[0]),
        samples_(operands[0].size(1)),
        classes_(operands[0].size(2)),
        sample_(sample),
        extents_(operands[2].data<const int64_t>() + 3 * sample),
        steps_(extents_[0]),
        states_(2 * extents_[1] + 1),
        alpha_pitch_(operands[3].size(2)),
        alpha_(operands[3].data<T>() + sample * operands[3].size(1) * alpha_pitch_),
        labels_(states_),
        frame_(classes_),
        skips_(states_),
        paths_(states_) {
    const Input<int64_t> target(Flat(operands[1]), extents_[2], extents_[1]);
    for (int64_t s = 0; s < states_; ++s) {
      labels_[s] = s % 2 ? target[s / 2] : blank;
      if (labels_[s] < 0 || labels_[s] >= classes_) {
        throw std::out_of_range("target " + std::to_string(labels_[s]) + " is out of range for " +
                                std::to_string(classes_) + " classes");
      }
      if (s >= 2 && labels_[s] != labels_[s - 2]) skips_[s] = 0;
    }
  }

  // alpha[t][s] is the chance of reaching state s at step t.
  void write_alpha(int64_t rows) const {
    std::fill_n(alpha_, rows * alpha_pitch_, -kInfinity<T>);
    paths_[0] = 0;
    for (int64_t t = 0; t < steps_; ++t) {
      T* const alpha = alpha_ + t * alpha_pitch_;
      spread(+1, alpha);
      // A path starts at the first blank or the first label.
      emit(frame(t), alpha, t == 0 ? std::min<int64_t>(states_, 2) : states_);
      std::copy_n(paths_ + 0, states_, alpha);
    }
  }

  T loss() const {
    if (steps_ == 0) return states_ == 1 ? 0 : kInfinity<T>;
    const T* const last = alpha_ + (steps_ - 1) * alpha_pitch_ + states_ - 1;
    return -log_sum_exp(Vec<T>(last[0]), states_ > 1 ? last[-1] : -kInfinity<T>, -kInfinity<T>)[0];
  }

  // As on the CPU, this is the gradient for the logits of a log_softmax: the probability of each
  // class, less its share of the paths. beta[s] is the chance of finishing from state s.
  void write_gradient(T grad_loss, bool zero_infinity, const Flat& out) const {
    const T loss = this->loss();
    const int64_t steps = zero_infinity && loss == kInfinity<T> ? 0 : steps_;
    const T scale = std::isfinite(loss) ? grad_loss : kNaN<T>;
    const Scratch<T> beta(states_), shares(states_);
    paths_[states_ - 1] = 0;
    for (int64_t t = out.size() / (samples_ * classes_) - 1; t >= 0; --t) {
      const Output<T> gradient(out, position(t), classes_);
      if (t >= steps) {
        std::fill_n(gradient.data(), classes_, T(0));
        continue;
      }
      const T *const log_probs = frame(t), *const alpha = alpha_ + t * alpha_pitch_;
      spread(-1, beta);
      emit(log_probs, beta, states_);
      for_each_vec<T>(classes_, [&](int64_t i, int64_t count) {
        (exp(V::load(log_probs + i, count)) * scale).store(gradient + i, count);
      });
      for_each_vec<T>(states_, [&](int64_t s, int64_t count) {
        const V through = V::load(alpha + s, count) + V::load(beta + s, count);
        (exp(through + loss) * scale).store(shares + s, count);
      });
      for (int64_t s = 0; s < states_; ++s) gradient[labels_[s]] -= shares[s];
    }
  }

 private:
  using V = Vec<T>;

  int64_t position(int64_t step) const { return (step * samples_ + sample_) * classes_; }
  const T* frame(int64_t step) const {
    return log_probs_.read(position(step), classes_, frame_.data());
  }

  // Sums the paths that enter each state, as they move up the states (+1) or down (-1).
  void spread(int direction, T* entering) const {
    const T *const paths = paths_, *const skips = skips_ + (1 - direction);
    for (int64_t s = 0; s < states_; s += V::kLanes) {
      const V skipping =
          where(V::load(skips + s) == 0, V::load(paths + s - 2 * direction), -kInfinity<T>);
      log_sum_exp(V::load(paths + s), V::load(paths + s - direction), skipping)
          .store(entering + s, states_ - s);
    }
  }

  void emit(const T* log_probs, const T* entering, int64_t states) const {
    for (int64_t s = 0; s < states; ++s) paths_[s] = entering[s] + log_probs[labels_[s]];
  }

  const Flat log_probs_;
  const int64_t samples_, classes_, sample_;
  const int64_t* const extents_;
  const int64_t steps_, states_, alpha_pitch_;
  T* const alpha_;
  const Scratch<int64_t> labels_;
  const Scratch<T> frame_;
  const StateRow<T> skips_;  // Zero where a path may come from two states before.
  const StateRow<T> paths_;  // Those that have just left each state.
};

}  // namespace

void run(const CtcLoss& args, Operands operands) {
  const int64_t samples = operands[0].size(1);
  dispatch_floating(operands[0].dtype, [&]<class T> {
    const Scratch<T> losses(samples);
    parallel_for_each(samples, [&](int64_t sample) {
      const Lattice<T> lattice(operands, sample, args.blank);
      lattice.write_alpha(operands[0].size(0));
      losses[sample] = lattice.loss();
    });
    store_all(operands[4], losses.data());
  });
}

void run(const CtcLossBackward& args, Operands operands) {
  const int64_t samples = operands[0].size(1);
  const Input<double> grad_loss(operands[4], samples);
  const Flat out(operands[5]);
  dispatch_floating(operands[0].dtype, [&]<class T> {
    parallel_for_each(samples, [&](int64_t sample) {
      Lattice<T>(operands, sample, args.blank)
          .write_gradient(grad_loss[sample], args.zero_infinity, out);
    });
  });
}

}  // namespace mapdev::kernels
