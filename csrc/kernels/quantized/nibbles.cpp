// The codes of one group of one column stand for just 16 numbers. Those are worked out once, and
// kept in registers as a table, from which shuffles pick 32 weights at a time.
//
// The weights then come out of order, so the inputs are put in that order.
#include "kernels/quantized/nibbles.h"

#include "kernels/engine/scratch.h"
#include "kernels/engine/tile.h"
#include "kernels/engine/widen.h"
#include "kernels/matmul/multiply.h"

namespace mapdev::kernels {
namespace {

using V = Vec<float>;
using Sixteen = isa::FloatRegisters<16>;

constexpr int kUnit = 32, kUnitBytes = 16;  // The codes that a table takes at once.
constexpr int kMostRows = 4;
constexpr int64_t kStrip = 64;  // Columns that a thread takes.

template <class Function>
[[gnu::always_inline]] inline Sixteen map_sixteen(const float* numbers, Function function) {
  Sixteen results;
#pragma GCC unroll 4
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = isa::Floats(function(V::load(numbers + i * V::kLanes)));
  }
  return results;
}

// The codes of each column, one after another, and a table for each group.
template <class Stored>
struct BlockwiseWeight {
  using Table =
      std::conditional_t<std::same_as<Stored, BFloat16>, isa::BfloatTable, isa::NibbleTable>;

  const uint8_t* all_codes;
  const float *scales, *values;
  int64_t groups;  // In each column.

  Table table(int64_t column, int64_t group) const {
    return Table{map_sixteen(values, [scale = V(scales[column * groups + group])](V value) {
      if constexpr (std::same_as<Stored, BFloat16>) {
        return round_to_bfloats(value * scale);
      } else if constexpr (std::same_as<Stored, Half>) {
        Half rounded[V::kLanes];
        store_narrowed(rounded, value * scale);
        return load_widened(rounded).native;
      } else {
        return (value * scale).native;
      }
    })};
  }
};

// Asks the table itself which term it puts in each place.
template <class Weight>
std::array<int, kUnit> order_of_terms() {
  static constexpr float kIdentity[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const typename Weight::Table table{map_sixteen(kIdentity, [](V x) { return x.native; })};
  uint8_t own_number[kUnitBytes], one_if_high[kUnitBytes];
  for (int byte = 0; byte < kUnitBytes; ++byte)
    own_number[byte] = 0x11 * byte, one_if_high[byte] = 0x10;
  using Places = std::array<float, kUnit>;
  const auto bytes = std::bit_cast<Places>(table(own_number));
  const auto halves = std::bit_cast<Places>(table(one_if_high));
  std::array<int, kUnit> order;
  std::ranges::transform(bytes, halves, order.begin(),
                         [](int byte, int is_high) { return 2 * byte + 1 - is_high; });
  return order;
}

// Calls `body(k, weights)` for each unit of a column.
template <class Weight, class Body>
[[gnu::always_inline]] inline void for_each_unit(const Weight& weight, const uint8_t* codes,
                                                 int64_t column, int64_t group, int64_t depth,
                                                 Body body) {
  using Table = typename Weight::Table;
  // A table is a long chain of instructions. Several are made side by side, or each would be
  // waited for.
  constexpr int64_t kTables = 16;
  Table tables[kTables];
  for (int64_t first = 0, k = 0; k < depth; first += kTables) {
    const int64_t last = std::min(k + kTables * group, depth);
    for (int64_t i = 0; k + i * group < last; ++i) tables[i] = weight.table(column, first + i);
    for (const Table* table = tables; k < last; ++table) {
      __builtin_prefetch(codes + 2048);
      for (const int64_t end = k + group; k < end; k += kUnit, codes += kUnitBytes) {
        body(k, (*table)(codes));
      }
    }
  }
}

template <class Weight, int Rows>
[[gnu::flatten]] void add_up(const Weight& weight, const uint8_t* codes, int64_t column,
                             int64_t group, const Matrix& a, float* sums) {
  constexpr int kParts = kUnit / V::kLanes, kChains = std::min(kParts, Rows > 2 ? 2 : 4);
  const float* const inputs = a.direct<float>();
  V dots[Rows][kChains] = {};
  for_each_unit(weight, codes, column, group, a.columns, [&](int64_t k, const auto& weights) {
#pragma GCC unroll 32
    for (int n = 0; n < Rows * kParts; ++n) {
      const int i = n / kParts, part = n % kParts;
      V& dot = dots[i][part % kChains];
      dot = fma(V::load(inputs + i * a.row_stride + k + part * V::kLanes), weights[part], dot);
    }
  });
#pragma GCC unroll 4
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int chain = 1; chain < kChains; ++chain) dots[i][0] += dots[i][chain];
    sums[i * kStrip] = sum_lanes(dots[i][0]);
  }
}

// Writes `a` in the order of the weights.
template <class Weight>
Matrix arrange_inputs(const Matrix& a, float* arranged) {
  static const std::array<int, kUnit> order = order_of_terms<Weight>();
  a.load(arranged, a.columns);
  for (float* unit = arranged; unit < arranged + a.rows * a.columns; unit += kUnit) {
    float plain[kUnit];
    std::copy_n(unit, kUnit, plain);
    for (int place = 0; place < kUnit; ++place) unit[place] = plain[order[place]];
  }
  return Matrix::row_major(arranged, a.rows, a.columns, a.columns);
}

// `product` has no b.
template <class Weight>
void multiply_codes(Product product, const Weight& weight, int64_t group) {
  static constexpr std::array kByRows{add_up<Weight, 1>, add_up<Weight, 2>, add_up<Weight, 3>,
                                      add_up<Weight, kMostRows>};
  const int64_t rows = product.c.rows, bytes_each = product.a.columns / 2;
  const Scratch<float> inputs(rows * product.a.columns);
  const Matrix a = product.a = arrange_inputs<Weight>(product.a, inputs);
  parallel_for(product.c.columns, kStrip, [&](int64_t begin, int64_t end) {
    const uint8_t* codes = weight.all_codes + begin * bytes_each;
    Product strip = product.block(0, begin, rows, end - begin);
    if (rows <= kMostRows) {
      float sums[kMostRows * kStrip];
      for (int64_t column = begin; column < end; ++column, codes += bytes_each) {
        kByRows[rows - 1](weight, codes, column, group, a, sums + (column - begin));
      }
      return store_sums(strip, sums, kStrip);
    }
    // More rows pay for a wide copy of the strip, which stays in the cache.
    const int64_t pitch = a.columns + V::kLanes;
    const Scratch<float> wide(kStrip * pitch);
    for (int64_t column = begin; column < end; ++column, codes += bytes_each) {
      for_each_unit(weight, codes, column, group, a.columns, [&](int64_t k, const auto& weights) {
        std::memcpy(wide + (column - begin) * pitch + k, &weights, sizeof weights);
      });
    }
    strip.b = Matrix::row_major(wide.data(), end - begin, a.columns, pitch).transposed();
    multiply(strip);
  });
}

}  // namespace

void run(const BlockwiseProduct& args, Operands operands) {
  Product product{.a = Matrix::of(operands[1]), .c = Matrix::of(operands[0])};
  if (operands[5])
    product.addend = Matrix::of(operands[5]).expanded(product.c.rows, product.c.columns);
  try_dispatch_widened<float>(product.a.dtype, [&]<class Stored> {
    const BlockwiseWeight<Stored> weight{operands[2].data<uint8_t>(), operands[3].data<float>(),
                                         operands[4].data<float>(), product.a.columns / args.block};
    multiply_codes(product, weight, args.block);
  });
}

}  // namespace mapdev::kernels
