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
      is_scalar_[k] = is_scalar;
      needs_rounding_[k] = args.dtype != kDType<T> && flat.dtype() != args.dtype &&
                           flat.dtype() != DType::Bool && !stays_wide;
    }
  }

  void run(int64_t begin, int64_t end) {
    for (int k = 0; k < count_; ++k) {
      if (!is_scalar_[k]) continue;
      load(k, 0, 1);
      std::fill_n(tile(k), std::min(kTile, round_up(end - begin, kLanes)), tile(k)[0]);
    }
    while (begin < end) {
      if (run_in_place(begin, end)) continue;
      const int64_t count = next_count(begin, end);
      run_tile(begin, count);
      begin += count;
    }
  }

 private:
  static constexpr int64_t kLanes = Vec<T>::kLanes;

  T* tile(int k) { return tiles_[k].data(); }

  // The commonest case needs no tiles: each operand is a scalar, or T all along its row. Moves
  // `position` on to the last whole register of the shortest row, unless this is not that case.
  bool run_in_place(int64_t& position, int64_t end) {
    int64_t count = end - position, step = INT64_MAX;
    T* arrays[kMaxPointwiseOperands];
    for (int k = 0; k < count_; ++k) {
      if (is_scalar_[k]) {
        arrays[k] = tile(k);
        step = kTile;
        continue;
      }
      arrays[k] = needs_rounding_[k] ? nullptr : flats_[k].template direct<T>(position, 1);
      if (!arrays[k]) return false;
      const int64_t row = flats_[k].row_length();
      if (row < flats_[k].size()) count = std::min(count, row - position % row);
    }
    count -= count % kLanes;
    if (count < kLongRow) return false;
    position += count;
    for (; count > 0; count -= step) {
      step = std::min(step, count);
      loop_.run(args_, arrays, step);
      for (int k = 0; k < count_; ++k) arrays[k] += is_scalar_[k] ? 0 : step;
    }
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

  void run_tile(int64_t position, int64_t count) {
    const int64_t padded = round_up(count, kLanes);
    T* arrays[kMaxPointwiseOperands];
    for (int k = 0; k < count_; ++k) {
      const bool may_stay = padded == count && !is_scalar_[k] && !needs_rounding_[k];
      arrays[k] = may_stay ? flats_[k].template direct<T>(position, count) : nullptr;
      if (arrays[k]) continue;
      arrays[k] = tile(k);
      if (k < loop_.outputs || is_scalar_[k]) continue;
      load(k, position, count);
      // Padding repeats a real element, so that it cannot be the one to divide by zero.
      std::fill(tile(k) + count, tile(k) + padded, tile(k)[0]);
    }
    loop_.run(args_, arrays, padded);
    for (int k = 0; k < loop_.outputs; ++k) {
      if (arrays[k] != tile(k)) continue;
      if (needs_rounding_[k]) round_to(args_.dtype, count, tile(k));
      flats_[k].store(position, count, tile(k));
    }
  }

  const PointwiseLoop<T>& loop_;
  const PointwiseArgs& args_;
  const int count_;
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
