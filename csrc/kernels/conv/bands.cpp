#include "kernels/conv/bands.h"

namespace mapdev::kernels {
namespace {

// The length of the fewest equal parts of `whole` that are at most `longest`.
int64_t even_part(int64_t whole, int64_t longest) {
  return ceil_div(whole, ceil_div(whole, std::max<int64_t>(longest, 1)));
}

}  // namespace

Bands::Bands(int64_t images, int64_t rows, int64_t columns, int64_t target)
    : rows_(rows), columns_(columns) {
  // A flat region would read the rows above and below it for few rows of its own.
  width_ = even_part(columns_, std::max(target / rows, std::min<int64_t>(target, 64)));
  height_ = even_part(rows_, (target + width_ / 2) / width_);
  regions_ = images * ceil_div(rows_, height_) * ceil_div(columns_, width_);
  count_ = ceil_div(regions_, std::max<int64_t>(target / (height_ * width_), 1));
}

Region Bands::region(int64_t band, int64_t index) const {
  const int64_t down = ceil_div(rows_, height_), across = ceil_div(columns_, width_);
  const auto locate = [&](int64_t number) {
    const int64_t image = number / across / down;
    const int64_t top = number / across % down * height_, left = number % across * width_;
    const int64_t bottom = std::min(top + height_, rows_);
    const int64_t earlier = (image * rows_ + top) * columns_ + left * (bottom - top);
    return Region{image, {top, bottom}, {left, std::min(left + width_, columns_)}, earlier};
  };
  Region found = locate(first_region(band) + index);
  found.first -= locate(first_region(band)).first;
  return found;
}

}  // namespace mapdev::kernels
