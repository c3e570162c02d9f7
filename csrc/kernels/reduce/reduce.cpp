// The kernels that the engine makes of reducers, and the reducers that only they use.
#include "kernels/reduce/reduce.h"

#include "kernels/reduce/cast_input.h"
#include "kernels/reduce/engine.h"
#include "kernels/reduce/reducers.h"

namespace mapdev::kernels {
namespace {

template <class V>
struct Averaging : Adding<V> {
  bool is_mean;

  V finish(V sum, V count) const { return is_mean ? sum / count : sum; }
};

template <class V>
struct AddingNumbers : Adding<V> {
  V lift(V x) const { return where(isnan(x), 0, x); }
};

struct Hashing : Adding<Vec<int64_t>> {
  Vec<int64_t> merge(Vec<int64_t> a, Vec<int64_t> b) const { return a ^ b; }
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

void run(const XorSum& args, Operands operands) { reduce<int64_t>(Hashing(), args.over, operands); }

void run(const VectorNorm& args, Operands operands) {
  dispatch_floating(args.over.dtype, [&]<class T> {
    using V = Vec<T>;
    const auto with = [&](auto reducer) { reduce<T>(reducer, args.over, operands); };
    if (!args.take_root || !std::isinf(args.order)) {
      return with_power_sum<V>(args.order, args.take_root, with);
    }
    args.order > 0 ? with(ComparingMagnitudes<V, true>()) : with(ComparingMagnitudes<V, false>());
  });
}

void run(const ShrinkFactors& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> {
    const T limit = args.max_norm;
    for (T& norm : std::span(operands[0].data<T>(), operands[0].numel())) {
      norm = norm > limit ? limit / (norm + T(1e-7)) : 1;
    }
  });
}

void run(const Variance& args, Operands operands) {
  reduce<double>(Spreading{args.correction, args.take_root}, args.over, operands, 2);
}

}  // namespace mapdev::kernels
