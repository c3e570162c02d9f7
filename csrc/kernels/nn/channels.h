// The passes that batch and group normalisation make over a tensor of shape (N, C, ...): sums for
// each channel, and an affine map for each channel. Both layouts are read as they lie in memory.
#pragma once

#include "kernels/nn/rows.h"

namespace mapdev::kernels::nn {

struct Moments {
  double mean, variance;
};

// For each channel: out = (x - centre) * scale + shift, plus dy * gain if there is a dy.
template <class T>
class ChannelMap {
 public:
  explicit ChannelMap(int64_t channels) : table_(4 * channels), channels_(channels) {}

  void set(int64_t channel, double centre, double scale, double shift, double gain = 0) {
    table_[channel] = centre;
    table_[channel + channels_] = scale;
    table_[channel + 2 * channels_] = shift;
    table_[channel + 3 * channels_] = gain;
  }
  // The gradient through statistics that were taken over `count` elements. `sums` are those of
  // g and g * (x - mean) over these elements, and `gain` is the gradient's direct part.
  void set_gradient(int64_t channel, double mean, double rstd, double gain, Sums<double> sums,
                    double count) {
    const double share = -rstd / count;
    set(channel, mean, sums.weighted * rstd * rstd * share, sums.plain * share, gain);
  }

  // A row for each coefficient, in the order of set()'s arguments.
  const T* table() const { return table_; }

 private:
  const Scratch<T> table_;
  const int64_t channels_;
};

enum class Over { Batch, Sample };

template <class T>
class Channels {
 public:
  // Reads in the layout of `input`, which `grad_output` and `out` need not share. Each `joinable`
  // channels in a row become one if their planes are neighbours, which makes fewer, longer runs.
  Channels(Over scope, const Operand& input, const Operand& grad_output, const Operand& out,
           int64_t joinable = 1);

  int64_t count() const { return channels_; }
  // Of one channel, in the batch or in one sample.
  int64_t elements() const { return slabs_ * length_; }

  // `sample` is 0 for the whole batch. Results are arrays of count() elements.
  void moments(int64_t sample, Moments* results) const;
  // The sums of dy and of dy * (x - mean).
  void gradient_sums(int64_t sample, const T* mean, Sums<double>* results) const;
  void apply(int64_t sample, const ChannelMap<T>& map) const;

 private:
  // Up to `piece_` positions of a slab: of one channel or, when they are interleaved, of all.
  struct Piece {
    int64_t index;  // Among the pieces that make up a channel.
    int64_t channel, length;
    const T *x, *dy;
    T* out;
  };

  int64_t pieces() const { return slabs_ * ceil_div(length_, piece_); }
  template <class Body>
  void for_each_piece(int64_t sample, bool writes, Body body) const;
  // Calls `body(channel, piece, length)` for each piece of each channel, a channel's in order.
  template <class Body>
  void merge_pieces(Body body) const;

  // The elements are `slabs_` matrices, each `channels_` by `length_` or, interleaved, the reverse.
  int64_t slabs_, channels_, length_, piece_;
  bool interleaved_, has_gradient_;
  Flat x_, dy_, out_;
};

}  // namespace mapdev::kernels::nn
