#include "kernels/engine/pointwise.h"

#include "kernels/engine/flat.h"
#include "kernels/engine/groups.h"

namespace mapdev::kernels {
namespace {

// Rows at least this long are worked on where they lie. Shorter ones are gathered into tiles.
constexpr int64_t kLongRow = 64;

// Feeds one group of operands to a functor's loop.
template <class T>
class Feeder {
 public:
  Feeder(const PointwiseLoop<T>& loop, const PointwiseArgs& args, Operands operands)
      : loop_(loop), args_(args), count_(static_cast<int>(operands.size())) {
    const Order order = Order::by_stride(operands[0]);
    for (int k = 0; k < count_; ++k) {
      const Flat& flat = *new (&flats_[k]) Flat(operands[k], order);
      const bool is_scalar = k >= loop.outputs && (flat.is_uniform() || flat.size() == 1);
      const bool stays_wide = is_scalar && loop.wide_scalars && !std::integral<T>;
      const bool by_row =
          k >= loop.outputs && flat.row_stride() == 0 && flat.row_length() >= kLongRow;
      is_scalar_[k] = is_scalar;
      repeated_ |= (is_scalar || by_row) << k;
      needs_rounding_[k] = args.dtype != kDType<T> && flat.dtype() != args.dtype &&
                           flat.dtype() != DType::Bool && !stays_wide;
    }
  }

  void run(int64_t begin, int64_t end) {
    for (int k = 0; k < count_; ++k) {
      if (is_scalar_[k]) load_repeated(k, 0);
    }
    while (begin < end) {
      for (int k = 0; k < count_; ++k) {
        if (is_repeated(k) && !is_scalar_[k]) load_repeated(k, begin);
      }
      if (run_in_place(begin, end)) continue;
      const int64_t count = next_count(begin, end);
      run_tile(begin, count);
      begin += count;
    }
  }

 private:
  static constexpr int64_t kLanes = Vec<T>::kLanes;

  T* tile(int k) { return tiles_[k].data(); }
  bool is_repeated(int k) const { return repeated_ >> k & 1; }

  // The commonest case needs no tiles: each operand is repeated, or T all along its row. Moves
  // `position` on to the last whole register of the shortest row, unless this is not that case.
  bool run_in_place(int64_t& position, int64_t end) {
    int64_t count = end - position;
    T* arrays[kMaxPointwiseOperands];
    for (int k = 0; k < count_; ++k) {
      arrays[k] = is_repeated(k)       ? tile(k)
                  : needs_rounding_[k] ? nullptr
                                       : flats_[k].template direct<T>(position, 1);
      if (!arrays[k]) return false;
      const int64_t row = flats_[k].row_length();
      if (row < flats_[k].size()) count = std::min(count, row - position % row);
    }
    count -= count % kLanes;
    if (count < kLongRow) return false;
    loop_.run(args_, arrays, count, repeated_);
    position += count;
    return true;
  }

  // Stops at the end of any long row, and leaves a ragged tail for a turn of its own.
  int64_t next_count(int64_t position, int64_t end) const {
    int64_t count = std::min(kTile, end - position);
    for (int k = 0; k < count_; ++k) {
      const int64_t row = flats_[k].row_length();
      if (row >= kLongRow && row < flats_[k].size()) count = std::min(count, row - position % row);
    }
    return count > kLongRow ? count - count % kLanes : count;
  }

  void load(int k, int64_t position, int64_t count) {
    flats_[k].load(position, count, tile(k));
    if (needs_rounding_[k]) round_to(args_.dtype, count, tile(k));
  }

  void load_repeated(int k, int64_t position) {
    load(k, position, 1);
    std::fill_n(tile(k), kLanes, T(tile(k)[0]));
  }

  void run_tile(int64_t position, int64_t count) {
    const int64_t padded = round_up(count, kLanes);
    T* arrays[kMaxPointwiseOperands];
    for (int k = 0; k < count_; ++k) {
      const bool may_stay = padded == count && !is_repeated(k) && !needs_rounding_[k];
      arrays[k] = may_stay ? flats_[k].template direct<T>(position, count) : nullptr;
      if (arrays[k]) continue;
      arrays[k] = tile(k);
      if (k < loop_.outputs || is_repeated(k)) continue;
      load(k, position, count);
      // Padding repeats a real element, so that it cannot be the one to divide by zero.
      std::fill(tile(k) + count, tile(k) + padded, tile(k)[0]);
    }
    loop_.run(args_, arrays, padded, repeated_);
    for (int k = 0; k < loop_.outputs; ++k) {
      if (arrays[k] != tile(k)) continue;
      if (needs_rounding_[k]) round_to(args_.dtype, count, tile(k));
      flats_[k].store(position, count, tile(k));
    }
  }

  const PointwiseLoop<T>& loop_;
  const PointwiseArgs& args_;
  const int count_;
  uint32_t repeated_ = 0;  // A bit for each input that has one value all along a row.
  bool is_scalar_[kMaxPointwiseOperands], needs_rounding_[kMaxPointwiseOperands];
  Flat flats_[kMaxPointwiseOperands];
  Tile<T> tiles_[kMaxPointwiseOperands];
};

}  // namespace

template <class T>
void run_pointwise_loop(const Launch& launch, const PointwiseLoop<T>& loop) {
  const auto groups = launch.args_as<PointwiseArgs>();
  const size_t width = loop.outputs + loop.inputs;
  if (launch.operands.size() != groups.size() * width) {
    throw std::logic_error("the functor takes " + std::to_string(width) + " operands");
  }

  parallel_for_groups(launch.operands, width, [&](size_t group, int64_t begin, int64_t end) {
    Feeder<T>(loop, groups[group], launch.operands.subspan(group * width, width)).run(begin, end);
  });
}

#define INSTANTIATE(T) template void run_pointwise_loop(const Launch&, const PointwiseLoop<T>&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
