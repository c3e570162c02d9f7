// The reducers, and the kernels that the engine makes of them.
#include "kernels/reduce/reduce.h"

#include "kernels/engine/math.h"
#include "kernels/reduce/cast_input.h"
#include "kernels/reduce/engine.h"

namespace mapdev::kernels {
namespace {

// Most reducers are one of these three with another lift() or finish().

template <class V>
struct Adding {
  V identity() const { return 0; }
  V lift(V x) const { return x; }
  V merge(V a, V b) const { return a + b; }
};

template <class V>
struct Multiplying {
  V identity() const { return 1; }
  V lift(V x) const { return x; }
  V merge(V a, V b) const { return a * b; }
};

template <class V, bool kLargest>
struct Comparing {
  using Limits = std::numeric_limits<typename V::Element>;

  V identity() const {
    if (Limits::has_infinity) return kLargest ? -Limits::infinity() : Limits::infinity();
    return kLargest ? Limits::min() : Limits::max();
  }
  V lift(V x) const { return x; }
  // The choice is one instruction and passes on a NaN in `b`. A mask of all ones is itself a NaN.
  V merge(V a, V b) const {
    using Word = typename Mask<typename V::Element>::Native;
    const auto x = a.native, y = b.native;
    const auto chosen = kLargest ? (y < x ? x : y) : (x < y ? x : y);
    return std::bit_cast<V>(std::bit_cast<Word>(chosen) | isnan(a).native);
  }
};

template <class V>
struct Averaging : Adding<V> {
  bool is_mean;

  V finish(V sum, V count) const { return is_mean ? sum / count : sum; }
};

template <class V>
struct AddingNumbers : Adding<V> {
  V lift(V x) const { return where(isnan(x), 0, x); }
};

template <class V>
struct AddingMagnitudes : Adding<V> {
  V lift(V x) const { return abs(x); }
};

template <class V>
struct AddingSquares : Adding<V> {
  V lift(V x) const { return x * x; }
  V finish(V sum, V) const { return sqrt(sum); }
};

template <class V>
struct AddingPowers : Adding<V> {
  double order;

  V lift(V x) const { return pow(abs(x), V(order)); }
  V finish(V sum, V) const { return pow(sum, V(1 / order)); }
};

template <class V, bool kLargest>
struct ComparingMagnitudes : Comparing<V, kLargest> {
  V identity() const { return kLargest ? 0 : Comparing<V, kLargest>::identity(); }
  V lift(V x) const { return abs(x); }
};

// The index shares the value's type, so that type must have 64 bits.
template <class V, bool kLargest>
struct Locating {
  using State = std::array<V, 2>;  // A value and its index.

  State identity() const { return {Comparing<V, kLargest>().identity(), INT64_MAX}; }
  State lift(V x, V index) const { return {x, index}; }
  State merge(State a, State b) const {
    const auto beats = kLargest ? a[0] > b[0] : a[0] < b[0];
    const auto is_first = a[1] < b[1];
    const auto keeps =
        beats | ((a[0] == b[0]) & is_first) | (isnan(a[0]) & (is_first | (b[0] == b[0])));
    return {where(keeps, a[0], b[0]), where(keeps, a[1], b[1])};
  }
};

// The pairwise update of Chan, Golub and LeVeque, which a large mean does not disturb.
struct Spreading {
  using V = Vec<double>;
  using State = std::array<V, 3>;  // The sum of squared deviations, the mean and the count.

  double correction;
  bool take_root;

  State identity() const { return {0, 0, 0}; }
  // The deviation of an infinite element is NaN.
  State lift(V x) const { return {x - x, x, 1}; }
  State merge(State a, State b) const {
    const V count = a[2] + b[2], gap = b[1] - a[1];
    const V shift = where(b[2] == 0, 0, gap * (b[2] / count));
    return {fma(gap * a[2], shift, a[0] + b[0]), a[1] + shift, count};
  }
  State finish(State state, V count) const {
    const V variance = state[0] / maximum(count - correction, 0);
    return {take_root ? sqrt(variance) : variance, state[1], count};
  }
};

}  // namespace

void run(const Sum& args, Operands operands) {
  // The output's type, and not the elements', so that truth values can be counted.
  dispatch_accumulator(operands[0].dtype, [&]<class T> {
    reduce<T>(Averaging<Vec<T>>{{}, args.is_mean}, args.over, operands);
  });
}

void run(const NanSum& args, Operands operands) {
  dispatch_floating(args.over.dtype,
                    [&]<class T> { reduce<T>(AddingNumbers<Vec<T>>(), args.over, operands); });
}

void run(const Product& args, Operands operands) {
  dispatch_accumulator(args.over.dtype,
                       [&]<class T> { reduce<T>(Multiplying<Vec<T>>(), args.over, operands); });
}

void run(const Extreme& args, Operands operands) {
  dispatch_real(args.over.dtype, [&]<class T> {
    if (args.largest) return reduce<T>(Comparing<Vec<T>, true>(), args.over, operands);
    reduce<T>(Comparing<Vec<T>, false>(), args.over, operands);
  });
}

void run(const ArgExtreme& args, Operands operands) {
  const DType narrow = compute_type(args.over.dtype);
  const bool is_integer = narrow == DType::Int32 || narrow == DType::Int64;
  dispatch<int64_t, double>(is_integer ? DType::Int64 : DType::Double, [&]<class T> {
    if (args.largest) return reduce<T>(Locating<Vec<T>, true>(), args.over, operands, 2);
    reduce<T>(Locating<Vec<T>, false>(), args.over, operands, 2);
  });
}

void run(const VectorNorm& args, Operands operands) {
  dispatch_floating(args.over.dtype, [&]<class T> {
    using V = Vec<T>;
    const auto with = [&](auto reducer) { reduce<T>(reducer, args.over, operands); };
    if (args.order == 1) return with(AddingMagnitudes<V>());
    if (args.order == 2) return with(AddingSquares<V>());
    if (args.order == kInfinity<double>) return with(ComparingMagnitudes<V, true>());
    if (args.order == -kInfinity<double>) return with(ComparingMagnitudes<V, false>());
    with(AddingPowers<V>{{}, args.order});
  });
}

void run(const Variance& args, Operands operands) {
  reduce<double>(Spreading{args.correction, args.take_root}, args.over, operands, 2);
}

}  // namespace mapdev::kernels
