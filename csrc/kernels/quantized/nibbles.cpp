// The codes of one group of one column stand for just 16 numbers. Those are worked out once, and
// kept in registers as a table, from which shuffles pick 32 weights at a time.
//
// The weights then come out of order, so the inputs are put in that order.
#include "kernels/quantized/nibbles.h"

#include <ranges>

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

// A format gives the codes of some columns, one column after another, and a table for each group.
// `term` says which of a unit's 32 terms is in the low or the high half of one of its bytes.

class TiledWeight {
 public:
  using Table = isa::BfloatTable;

  bool is_known_finite = false;

  TiledWeight(const Operand& tiles, const Operand& pairs)
      : tiles_(tiles), pairs_(pairs.data<BFloat16>()), columns_(pairs.size(1)) {
    const size_t bytes = tiles.numel() * sizeof(uint32_t);
    const Packing packing{
        tiles.bytes, tiles.bytes + bytes, {kColumnsOfCodes, tiles.size(1), tiles.size(3)}, bytes};
    kept_ = find_packed<uint8_t>(packing, [&](uint8_t* codes) {
      parallel_for(columns_, kStrip, [&](int64_t begin, int64_t end) {
        untile(begin, end, codes + begin * (bytes / columns_));
      });
    });
#ifdef MAPDEV_BFLOAT_TABLE
    // Such a table takes longer to make than to fetch.
    groups_ = pairs.size(0);
    const int64_t count = groups_ * columns_;
    const Packing of_tables{pairs.bytes,
                            pairs.bytes + pairs.numel() * sizeof(BFloat16),
                            {kTablesOfCodes, groups_},
                            count * sizeof(Table) + sizeof(bool)};
    kept_tables_ = find_packed<Table>(of_tables, [&](Table* tables) {
      parallel_for(columns_, kStrip, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin * groups_; i < end * groups_; ++i)
          tables[i] = table(i / groups_, i % groups_);
      });
      const auto is_modest = [](float x) { return std::abs(x) < 1e30f; };
      *reinterpret_cast<bool*>(tables + count) = std::all_of(pairs_, pairs_ + 2 * count, is_modest);
    });
    is_known_finite = kept_tables_ && *reinterpret_cast<const bool*>(kept_tables_ + count);
#endif
  }

  const Table* kept_tables(int64_t column) const {
    return kept_tables_ ? kept_tables_ + column * groups_ : nullptr;
  }

  // A word has 8 of a unit's codes, as one thread of a tensor core's warp wants them.
  static int term(int byte, int high) {
    const int nibble = byte % 4 * 2 + high;
    return nibble % 4 * 8 + byte / 4 * 2 + nibble / 4;
  }

  const uint8_t* codes(int64_t begin, int64_t end, int64_t bytes_each, uint8_t* buffer) const {
    if (kept_) return kept_ + begin * bytes_each;
    untile(begin, end, buffer);
    return buffer;
  }

  Table table(int64_t column, int64_t group) const {
    static constexpr float kSteps[16] = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
    const auto* const pair = reinterpret_cast<const int32_t*>(pairs_) + group * columns_ + column;
    __builtin_prefetch(pair + 16);
    Vec<int32_t> both = *pair;
    isa::keep_in_register(both.native);
    const V scale = std::bit_cast<V>(both << 16), zero = std::bit_cast<V>(both & ~0xFFFF);
    return Table(map_sixteen(kSteps, [&](V steps) {
      // A NaN that comes of bfloat16 numbers has no low bits, so it rounds to itself.
      const auto bits = std::bit_cast<Vec<int32_t>>(fma(steps, scale, zero));
      return (bits + 0x7FFF + (bits >> 16 & 1)).native;
    }));
  }

 private:
  // The tiles are [columns / 8, depth / (32 * words), 8, 4, words].
  void untile(int64_t begin, int64_t end, uint8_t* codes) const {
    const int64_t deep = tiles_.size(1), words = tiles_.size(3);
    auto* to = reinterpret_cast<uint32_t*>(codes);
    for (int64_t column = begin; column < end; ++column) {
      const uint32_t* from =
          tiles_.data<uint32_t>() + (column / 8 * deep * 8 + column % 8) * 4 * words;
      for (int64_t tile = 0; tile < deep; ++tile, from += 32 * words) {
        for (int64_t word = 0; word < words; ++word) {
          for (int thread = 0; thread < 4; ++thread) *to++ = from[thread * words + word];
        }
      }
    }
  }

  const Operand& tiles_;
  const BFloat16* const pairs_;
  const int64_t columns_;
  int64_t groups_ = 0;
  const uint8_t* kept_;
  const Table* kept_tables_ = nullptr;
};

template <class Stored>
struct BlockwiseWeight {
  using Table =
      std::conditional_t<std::same_as<Stored, BFloat16>, isa::BfloatTable, isa::NibbleTable>;

  const uint8_t* all_codes;
  const float *scales, *values;
  int64_t groups;  // In each column.
  static constexpr bool is_known_finite = false;

  static int term(int byte, int high) { return 2 * byte + 1 - high; }

  const Table* kept_tables(int64_t) const { return nullptr; }

  const uint8_t* codes(int64_t begin, int64_t, int64_t bytes_each, uint8_t*) const {
    return all_codes + begin * bytes_each;
  }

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
  std::ranges::transform(bytes, halves, order.begin(), Weight::term);
  return order;
}

// Calls `body(k, weights)` for each unit of the first `depth` terms of a column.
template <class Weight, class Body>
[[gnu::always_inline]] inline void for_each_unit(const Weight& weight, const uint8_t* codes,
                                                 int64_t column, int64_t group, int64_t depth,
                                                 Body body) {
  using Table = typename Weight::Table;
  int64_t k = 0;
  const auto use = [&](const Table* table, int64_t last) __attribute__((always_inline)) {
    for (; k < last; ++table) {
      __builtin_prefetch(codes + 2048);
      __builtin_prefetch(table + 64);
      for (const int64_t end = std::min(k + group, last); k < end;
           k += kUnit, codes += kUnitBytes) {
        body(k, (*table)(codes));
      }
    }
  };
  if (const Table* kept = weight.kept_tables(column)) return use(kept, depth);
  // A table is a long chain of instructions. Several are made side by side, or each would be
  // waited for.
  constexpr int64_t kTables = 16;
  Table tables[kTables];
  for (int64_t first = 0; k < depth; first += kTables) {
    const int64_t last = std::min(k + kTables * group, depth);
    for (int64_t i = 0; k + i * group < last; ++i) tables[i] = weight.table(column, first + i);
    use(tables, last);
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

// torchao pads its rows with zeros. Times finite weights they change no sum.
Matrix without_padding(Matrix a) {
  const auto ends_in_zeros = [&](int64_t row) {
    const float* const end = a.direct<float>() + row * a.row_stride + a.columns;
    return std::all_of(end - kUnit, end, [](float x) { return x == 0; });
  };
  while (a.columns > 0 &&
         std::ranges::all_of(std::views::iota(int64_t{0}, a.rows), ends_in_zeros)) {
    a.columns -= kUnit;
  }
  return a;
}

// `product` has no b.
template <class Weight>
void multiply_codes(Product product, const Weight& weight, int64_t group) {
  static constexpr std::array kByRows{add_up<Weight, 1>, add_up<Weight, 2>, add_up<Weight, 3>,
                                      add_up<Weight, kMostRows>};
  const int64_t rows = product.c.rows, bytes_each = product.a.columns / 2;
  const Scratch<float> inputs(rows * product.a.columns);
  product.a = arrange_inputs<Weight>(product.a, inputs);
  const Matrix a =
      rows <= kMostRows && weight.is_known_finite ? without_padding(product.a) : product.a;
  parallel_for(product.c.columns, kStrip, [&](int64_t begin, int64_t end) {
    const Scratch<uint8_t> buffer(kStrip * bytes_each);
    const uint8_t* codes = weight.codes(begin, end, bytes_each, buffer);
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

void run(const Int4Product& args, Operands operands) {
  multiply_codes({.a = Matrix::of(operands[1]), .c = Matrix::of(operands[0])},
                 TiledWeight(operands[2], operands[3]), args.group);
}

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
