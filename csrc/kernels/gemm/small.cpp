// Products that fit in the L1 cache, as those of a batch often do. Packing and planning would take
// longer than their arithmetic, so each matrix is used where it lies if it can be.
#include "kernels/gemm/microkernel.h"
#include "kernels/gemm/multiply.h"
#include "kernels/gemm/pairs.h"

namespace mapdev::kernels {

template <class T>
bool try_multiply_small(const Product& product) {
  constexpr int64_t kRoom = 16 * 1024 / sizeof(T);
  const auto& [a, b, c, alpha, addend, beta] = product;
  const int64_t m = c.rows, n = c.columns, k = a.columns, pitch = round_up(n, Vec<T>::kLanes);
  const bool is_paired = can_multiply_in_pairs(product);
  // Matrices that need a cast are in the cache twice.
  const int64_t largest = c.dtype == kDType<T> || is_paired ? kRoom : kRoom / 2;
  if (std::max({m * k, k * pitch, m * pitch}) > largest || k > 512) return false;

  alignas(64) std::byte memory[3][kRoom * sizeof(T)];
  const auto buffer = [&](int index) { return reinterpret_cast<T*>(memory[index]); };
  DirectProduct<T> direct{.rows = m,
                          .columns = n,
                          .depth = is_paired ? ceil_div(k, 2) : k,
                          .a = reinterpret_cast<const T*>(a.bytes),
                          .a_stride = a.row_stride,
                          .a_step = a.column_stride,
                          .b = b.direct<T>(),
                          .b_stride = b.row_stride,
                          .panel_stride = Microtile<T>::kColumns,
                          .c = c.direct<T>(),
                          .c_stride = c.row_stride,
                          .addend = addend.bytes ? addend.direct<T>() : nullptr,
                          .addend_stride = addend.row_stride,
                          .alpha = value_of<T>(alpha),
                          .beta = value_of<T>(beta),
                          .narrow_c = HalfRows::of(c),
                          .is_paired = is_paired};
  const auto use_copy_of_a = [&] { direct.a = buffer(0), direct.a_stride = k, direct.a_step = 1; };
  const auto use_copy_of_b = [&] { direct.b = buffer(1), direct.b_stride = pitch; };
  if (!is_paired) {
    // Rows that are far apart may all fall into the same few sets of the cache.
    if (a.dtype != kDType<T> || a.conj || k * a.column_stride > kRoom) {
      a.load(buffer(0), k);
      use_copy_of_a();
    }
    if (!direct.b || n < pitch || k * b.row_stride > kRoom) {
      if (n < pitch) std::fill_n(buffer(1), k * pitch, T(0));
      b.load(buffer(1), pitch);
      use_copy_of_b();
    }
  } else if constexpr (std::same_as<T, float>) {
    load_pairs_of_columns(a, buffer(0), k);
    load_pairs_of_rows(b, buffer(1), pitch);
    use_copy_of_a(), use_copy_of_b();
  }
  if (!direct.c) direct.c = buffer(2), direct.c_stride = n;
  if (addend.bytes && !direct.addend) {
    addend.load(direct.c, direct.c_stride);
    direct.addend = direct.c, direct.addend_stride = direct.c_stride;
  }
  multiply_direct(direct);
  if (direct.c == buffer(2) && !direct.narrow_c) c.store(direct.c, n);
  return true;
}

#define INSTANTIATE(T) template bool try_multiply_small<T>(const Product&);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
