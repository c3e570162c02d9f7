#include "kernels/tensor/ranges.h"

#include <complex>

#include "kernels/engine/flat.h"
#include "kernels/engine/parallel.h"

namespace mapdev::kernels {
namespace {

bool is_integer(DType dtype) {
  return compute_type(dtype) == DType::Int32 || compute_type(dtype) == DType::Int64;
}

// Sets each element to `value(position)`. Each is computed afresh, so no error builds up.
template <class T, class Position, class Value>
void generate(const Operand& out, Value value) {
  const Flat flat(out);
  parallel_for(flat.size(), kGrain, [&](int64_t begin, int64_t end) {
    const Value local = value;
    Tile<T> tile;
    for (; begin < end; begin += kTile) {
      // AVX2 converts only 32-bit integers to floating point.
      const int32_t count = std::min(kTile, end - begin);
      const Position first = begin;
      T* values = flat.destination(begin, count, tile.data());
      for (int32_t i = 0; i < count; ++i) values[i] = local(first + i);
      flat.store(begin, count, values);
    }
  });
}

// Each half is measured from its own end, so that both ends are exact.
template <class T>
class Line {
 public:
  explicit Line(Operands operands)
      : last_(operands[0].numel() - 1), middle_(operands[0].numel() / 2) {
    Flat(operands[1]).load(0, 1, &start_);
    Flat(operands[2]).load(0, 1, &end_);
    step_ = (end_ - start_) / RealOf<T>(last_);
  }

  T operator()(double position) const {
    const bool is_early = position < middle_;
    const T origin = is_early ? start_ : end_;
    const RealOf<T> steps = is_early ? position : position - last_;
    // Where the line crosses zero the two terms cancel, which would bare the product's rounding.
    if constexpr (std::same_as<T, float>) return origin + static_cast<double>(step_) * steps;
    return origin + step_ * steps;
  }

 private:
  double last_, middle_;
  T start_, end_, step_;
};

}  // namespace

void run(const Arange& args, Operands operands) {
  const Operand& out = operands[0];
  dispatch<int64_t, double>(is_integer(out.dtype) ? DType::Int64 : DType::Double, [&]<class T> {
    const T start = value_of<T>(args.start), step = value_of<T>(args.step);
    generate<T, T>(out, [=](T position) { return start + step * position; });
  });
}

void run(const Linspace&, Operands operands) {
  const Operand& out = operands[0];
  dispatch<float, double, ComplexFloat, ComplexDouble>(
      is_integer(out.dtype) ? DType::Double : out.dtype,
      [&]<class T> { generate<T, double>(out, Line<T>(operands)); });
}

void run(const Logspace& args, Operands operands) {
  const Operand& out = operands[0];
  const bool is_complex = out.dtype == DType::ComplexFloat || out.dtype == DType::ComplexDouble;
  dispatch<double, ComplexDouble>(is_complex ? DType::ComplexDouble : DType::Double, [&]<class T> {
    const Line<T> exponent(operands);
    generate<T, double>(
        out, [&](double position) { return std::pow(T(args.base), exponent(position)); });
  });
}

}  // namespace mapdev::kernels
