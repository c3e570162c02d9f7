#include "kernels/nn/rows.h"

namespace mapdev::kernels::nn {
namespace {

bool has_elements(const Flat& flat) { return flat.address(0) != nullptr; }

}  // namespace

template <class T>
Input<T>::Input(const Flat& flat, int64_t position, int64_t count, T absent)
    : buffer_(count), data_(buffer_) {
  if (has_elements(flat)) {
    data_ = flat.read(position, count, buffer_.data());
  } else {
    std::fill_n(buffer_.data(), count, absent);
  }
}

template <class T>
Input<T>::Input(const Operand& whole, int64_t count, T absent)
    : Input(Flat(whole), 0, count, absent) {}

template <class T>
Output<T>::Output(const Flat& flat, int64_t position, int64_t count)
    : buffer_(count), flat_(flat), position_(position), count_(count), data_(buffer_) {
  if (has_elements(flat)) data_ = flat.destination(position, count, buffer_.data());
}

template <class T>
Output<T>::~Output() {
  if (count_ > 0 && has_elements(flat_)) flat_.store(position_, count_, data_);
}

template class Input<float>;
template class Input<double>;
template class Input<int64_t>;
template class Output<float>;
template class Output<double>;
template class Output<int64_t>;

}  // namespace mapdev::kernels::nn
