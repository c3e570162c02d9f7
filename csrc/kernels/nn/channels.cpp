// The tensor is cut into pieces that fit in the cache, whatever the number of threads. Each is
// summed in the compute type, and the pieces of a channel are then merged, in order, in double.
#include "kernels/nn/channels.h"

#include <utility>

namespace mapdev::kernels::nn {
namespace {

// A shorter plane costs more to set up than to gather.
constexpr int64_t kShortestPlane = 16;
// Each interleaved piece leaves sums for every channel, which must be few beside its elements.
constexpr int64_t kFewestRowsInPiece = 32;
// Interleaved rows that are summed in registers before the sums go to memory.
constexpr int64_t kRowsAtOnce = 8;

// A piece is summed about the mean of its first eighth. That lies within three standard deviations
// of the piece's own mean, so one pass finds the variance and cancels at most three bits.
constexpr int64_t kPilotShare = 8;

// Differences from an infinite centre would turn an infinite mean into NaN.
template <class T>
T finite_or_zero(T centre) {
  return std::isfinite(centre) ? centre : 0;
}

// `Dy` is a pointer, or nullptr_t in the forward pass, so that no loop tests for it.
template <class Dy>
constexpr bool kHasGradient = std::is_pointer_v<Dy>;

// One term of Sums. Without a gradient, u is the deviation itself.
template <class T, class Dy>
Sums<Vec<T>> channel_term(Vec<T> deviation, Dy dy, int64_t i, int64_t count) {
  Vec<T> u = deviation;
  if constexpr (kHasGradient<Dy>) u = Vec<T>::load(dy + i, count);
  return {u, u * deviation};
}

template <class T, class Dy>
[[gnu::flatten]] Sums<T> sum_plane(const T* x, Dy dy, int64_t length, T centre) {
  return sum_lanes(sum_vecs<T>(length, [=](int64_t i, int64_t count) {
    return channel_term(Vec<T>::load(x + i, count, centre) - centre, dy, i, count);
  }));
}

template <class T, class Dy>
[[gnu::flatten]] void sum_interleaved(const T* x, Dy dy, int64_t rows, int64_t channels,
                                      const T* centres, Sums<T*> results) {
  using V = Vec<T>;
  std::fill_n(results.plain, channels, T(0));
  std::fill_n(results.weighted, channels, T(0));
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t end = std::min(rows, first + kRowsAtOnce) * channels;
    for_each_vec<T>(channels, [&](int64_t c, int64_t count) {
      const V centre = V::load(centres + c, count);
      Sums<V> sums{};
      for (int64_t i = first * channels + c; i < end; i += channels) {
        sums = sums + channel_term(V::load(x + i, count) - centre, dy, i, count);
      }
      (V::load(results.plain + c, count) + sums.plain).store(results.plain + c, count);
      (V::load(results.weighted + c, count) + sums.weighted).store(results.weighted + c, count);
    });
  }
}

// Maps element `i` and its register. `coefficient(row)` reads a row of a ChannelMap's table.
template <class T, class Dy, class Coefficient>
void map_vec(T* out, const T* x, Dy dy, int64_t i, int64_t count, Coefficient coefficient) {
  using V = Vec<T>;
  V result = fma(V::load(x + i, count) - coefficient(0), coefficient(1), coefficient(2));
  if constexpr (kHasGradient<Dy>) result = fma(V::load(dy + i, count), coefficient(3), result);
  result.store(out + i, count);
}

// As for_each_vec, but a ragged end becomes a whole register that overlaps the one before.
template <class T, class Body>
void cover_with_vecs(int64_t length, Body body) {
  constexpr int64_t kLanes = Vec<T>::kLanes;
  if (length < kLanes) return body(0, length);
  for (int64_t i = 0; i < length - kLanes; i += kLanes) body(i, kLanes);
  body(length - kLanes, kLanes);
}

template <class T, class Dy>
[[gnu::flatten]] void map_plane(T* out, const T* x, Dy dy, int64_t length, const T* column,
                                int64_t channels) {
  const Vec<T> own[] = {column[0], column[channels], column[2 * channels], column[3 * channels]};
  cover_with_vecs<T>(length, [&](int64_t i, int64_t count) {
    map_vec(out, x, dy, i, count, [&](int row) { return own[row]; });
  });
}

template <class T, class Dy>
[[gnu::flatten]] void map_interleaved(T* out, const T* x, Dy dy, int64_t rows, const T* table,
                                      int64_t channels) {
  for (int64_t start = 0; start < rows * channels; start += channels) {
    cover_with_vecs<T>(channels, [&](int64_t c, int64_t count) {
      map_vec(out, x, dy, start + c, count,
              [&](int row) { return Vec<T>::load(table + row * channels + c, count); });
    });
  }
}

// The sums of every piece: a row of channels for each.
template <class T>
struct PieceSums {
  Scratch<T> plain, weighted;

  explicit PieceSums(int64_t count) : plain(count), weighted(count) {}
  Sums<T*> from(int64_t index) const { return {plain + index, weighted + index}; }
  void set(int64_t index, Sums<T> sums) const {
    plain[index] = sums.plain;
    weighted[index] = sums.weighted;
  }
};

}  // namespace

template <class T>
Channels<T>::Channels(Over scope, const Operand& input, const Operand& grad_output,
                      const Operand& out, int64_t joinable)
    : slabs_(scope == Over::Batch ? input.size(0) : 1),
      channels_(input.size(1)),
      length_(1),
      has_gradient_(grad_output) {
  for (int dim = 2; dim < input.ndim; ++dim) length_ *= input.size(dim);
  const bool channels_last = input.stride(1) == 1 && length_ > 1 && channels_ >= Vec<T>::kLanes;
  interleaved_ = channels_last || length_ * joinable < kShortestPlane;
  if (interleaved_) {
    length_ *= std::exchange(slabs_, 1);
  } else {
    channels_ /= joinable;
    length_ *= joinable;
  }
  piece_ = interleaved_ ? std::max(rows_per_block(channels_), kFewestRowsInPiece) : kBlock;

  Order order(input);
  order.append(0);
  if (!interleaved_) order.append(1);
  for (int dim = 2; dim < input.ndim; ++dim) order.append(dim);
  if (interleaved_) order.append(1);
  x_ = Flat(input, order);
  dy_ = Flat(grad_output, order);
  out_ = Flat(out, order);
}

template <class T>
template <class Body>
void Channels<T>::for_each_piece(int64_t sample, bool writes, Body body) const {
  // A line is a plane of one channel, or all the rows of an interleaved slab.
  const int64_t width = interleaved_ ? channels_ : 1, lines = interleaved_ ? 1 : slabs_ * channels_;
  const int64_t parts = ceil_div(length_, piece_);
  const int64_t origin = sample * channels_ * elements();
  const auto start_of = [&](int64_t item) {
    return origin + (item / parts * length_ + item % parts * piece_) * width;
  };
  const int64_t grain = rows_per_block(std::min(length_, piece_) * width);
  parallel_for(lines * parts, grain, [&](int64_t begin, int64_t end) {
    const int64_t position = start_of(begin), count = start_of(end) - position;
    const Input<T> x(x_, position, count), dy(dy_, position, has_gradient_ ? count : 0);
    const Output<T> out(out_, position, writes ? count : 0);
    int64_t slab = begin / parts / channels_, channel = begin / parts % channels_,
            part = begin % parts;
    for (int64_t i = 0; i < count;) {
      const int64_t length = std::min(piece_, length_ - part * piece_);
      body(Piece{slab * parts + part, channel, length, x + i, dy + i, out + i});
      i += length * width;
      if (++part == parts) part = 0, ++channel;
      if (channel == channels_) channel = 0, ++slab;
    }
  });
}

template <class T>
template <class Body>
void Channels<T>::merge_pieces(Body body) const {
  const int64_t parts = ceil_div(length_, piece_), count = pieces();
  parallel_for(channels_, round_up(grain_for(count), 16), [=, this](int64_t begin, int64_t end) {
    for (int64_t piece = 0; piece < count; ++piece) {
      const double length = std::min(piece_, length_ - piece % parts * piece_);
      for (int64_t channel = begin; channel < end; ++channel) body(channel, piece, length);
    }
  });
}

template <class T>
void Channels<T>::moments(int64_t sample, Moments* results) const {
  const int64_t channels = channels_;
  const Scratch<T> centres(pieces() * channels);
  const PieceSums<T> sums(pieces() * channels);
  for_each_piece(sample, false, [&](const Piece& piece) {
    const int64_t at = piece.index * channels + piece.channel;
    const int64_t pilot = ceil_div(piece.length, kPilotShare);
    if (interleaved_) {
      sum_interleaved<T>(piece.x, nullptr, pilot, channels, piece.x, sums.from(at));
      for (int64_t c = 0; c < channels; ++c) {
        centres[at + c] = finite_or_zero(piece.x[c] + sums.plain[at + c] / pilot);
      }
      sum_interleaved<T>(piece.x, nullptr, piece.length, channels, centres + at, sums.from(at));
    } else {
      centres[at] =
          finite_or_zero(mean_of(piece.x, std::min(round_up(pilot, Vec<T>::kLanes), piece.length)));
      sums.set(at, sum_plane<T>(piece.x, nullptr, piece.length, centres[at]));
    }
  });

  // Then all sums move to the centre of the channel's first piece.
  const Scratch<Sums<double>> totals(channels);
  std::fill_n(totals.data(), channels, Sums<double>{});
  merge_pieces([&](int64_t c, int64_t piece, double length) {
    const int64_t at = piece * channels + c;
    const double shift = double(centres[at]) - centres[c], moved = sums.plain[at] + length * shift;
    totals[c].plain += moved;
    totals[c].weighted += sums.weighted[at] + shift * (sums.plain[at] + moved);
  });
  for (int64_t c = 0; c < channels; ++c) {
    const double offset = totals[c].plain / elements();
    results[c] = {centres[c] + offset,
                  std::max(totals[c].weighted / elements() - offset * offset, 0.0)};
  }
}

template <class T>
void Channels<T>::gradient_sums(int64_t sample, const T* mean, Sums<double>* results) const {
  const int64_t channels = channels_;
  std::fill_n(results, channels, Sums<double>{});
  if (elements() == 0) return;
  const PieceSums<T> sums(pieces() * channels);
  for_each_piece(sample, false, [&](const Piece& piece) {
    const int64_t at = piece.index * channels + piece.channel;
    if (interleaved_) {
      sum_interleaved(piece.x, piece.dy, piece.length, channels, mean, sums.from(at));
    } else {
      sums.set(at, sum_plane(piece.x, piece.dy, piece.length, mean[piece.channel]));
    }
  });
  merge_pieces([&](int64_t c, int64_t piece, double) {
    const int64_t at = piece * channels + c;
    results[c] = results[c] + Sums<double>{sums.plain[at], sums.weighted[at]};
  });
}

template <class T>
void Channels<T>::apply(int64_t sample, const ChannelMap<T>& map) const {
  for_each_piece(sample, true, [&](const Piece& piece) {
    const auto with = [&]<class Dy>(Dy dy) {
      const auto map_piece = interleaved_ ? map_interleaved<T, Dy> : map_plane<T, Dy>;
      map_piece(piece.out, piece.x, dy, piece.length, map.table() + piece.channel, channels_);
    };
    has_gradient_ ? with(piece.dy) : with(nullptr);
  });
}

template class Channels<float>;
template class Channels<double>;

}  // namespace mapdev::kernels::nn
