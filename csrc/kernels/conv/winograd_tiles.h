// Winograd's F(2x2, 3x3): a tile of 2 x 2 outputs takes 16 multiplications for each pair of
// channels, where the definition takes 36. Inputs and filters are each mixed into 16 planes, the
// planes are multiplied as 16 matrix products, and the results are mixed back.
//
// Larger tiles save more but lose digits. This one only adds and halves, so it is about as accurate
// as the definition, and an output depends on no pixel outside its window.
#pragma once

#include <array>

#include "kernels/conv/bands.h"
#include "kernels/conv/convolution.h"
#include "kernels/image/image.h"
#include "kernels/matmul/microkernel.h"

namespace mapdev::kernels::winograd {

inline constexpr int kPlanes = 16;

// Each mix along one axis, and the adjoints of the two that the filters' gradient goes back
// through.
inline constexpr auto mix_inputs = [](auto d0, auto d1, auto d2, auto d3) {
  return std::array{d0 - d2, d1 + d2, d2 - d1, d1 - d3};
};
inline constexpr auto mix_taps = [](auto g0, auto g1, auto g2) {
  return std::array{g0, (g0 + g2 + g1) * 0.5, (g0 + g2 - g1) * 0.5, g2};
};
inline constexpr auto mix_results = [](auto m0, auto m1, auto m2, auto m3) {
  return std::array{m0 + m1 + m2, m1 - m2 - m3};
};
inline constexpr auto mix_taps_adjoint = [](auto u0, auto u1, auto u2, auto u3) {
  return std::array{u0 + (u1 + u2) * 0.5, (u1 - u2) * 0.5, (u1 + u2) * 0.5 + u3};
};
// The same two for magnitudes, which gives the size of the terms of each result.
inline constexpr auto mix_result_sizes = [](auto m0, auto m1, auto m2, auto m3) {
  return std::array{m0 + (m1 + m2), (m1 + m2) + m3};
};
inline constexpr auto mix_tap_sizes = [](auto u0, auto u1, auto u2, auto u3) {
  return std::array{u0 + (u1 + u2) * 0.5, (u1 + u2) * 0.5, (u1 + u2) * 0.5 + u3};
};
inline constexpr auto mix_results_adjoint = [](auto y0, auto y1) {
  return std::array{y0, y0 + y1, y0 - y1, -y1};
};

// Mixes a square of `Side` values, `get(i * Side + j)`, along both axes. Each result goes to
// `put(index, value)`, numbered in the same way.
template <int Side, class Mix, class Get, class Put>
[[gnu::always_inline]] inline void mix_square(Mix mix, Get get, Put put) {
  [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    const auto mix_row = [&](int i)
                             __attribute__((always_inline)) { return mix(get(i * Side + I)...); };
    const std::array rows{mix_row(I)...};
    constexpr int kResults = std::tuple_size_v<typename decltype(rows)::value_type>;
#pragma GCC unroll 4
    for (int j = 0; j < kResults; ++j) {
      const auto column = mix(rows[I][j]...);
#pragma GCC unroll 4
      for (int i = 0; i < kResults; ++i) put(i * kResults + j, column[i]);
    }
  }(std::make_integer_sequence<int, Side>());
}

inline Bands bands_of_tiles(const Image& output, int64_t target) {
  return {output.batch, ceil_div(output.size[1], 2), ceil_div(output.size[2], 2), target};
}

// Where 16 matrices lie, with a row for each tile and a column for each channel.
template <class T>
struct PlaneLayout {
  static constexpr int64_t kPanel = Microtile<T>::kColumns;

  // Packed ones are laid out as the microkernel's b, and the others by rows.
  PlaneLayout(int64_t rows, int64_t columns, bool packed)
      : row_stride(packed ? kPanel : padded_pitch<T>(columns)),
        panel_stride(packed ? packed_panel_size<T>(rows) : kPanel),
        plane_stride((packed ? ceil_div(columns, kPanel) * panel_stride : rows * row_stride) |
                     kPadding<T>) {}

  int64_t size() const { return kPlanes * plane_stride; }
  int64_t offset(int64_t plane, int64_t row, int64_t column) const {
    return plane * plane_stride + row * row_stride + column / kPanel * panel_stride +
           column % kPanel;
  }

  const int64_t row_stride, panel_stride, plane_stride;
};

// Those of a band.
template <class T>
class Planes : public PlaneLayout<T> {
 public:
  using PlaneLayout<T>::PlaneLayout;

  T* at(int64_t plane, int64_t row, int64_t column) const {
    return memory_ + this->offset(plane, row, column);
  }

 private:
  const Scratch<T> memory_{this->size()};
};

// Fills the planes from the 4 x 4 pixels under each tile of a band.
template <class T>
void mix_input_band(const Image& input, const Window& window, const Bands& bands, int64_t band,
                    const Planes<T>& planes);
// The same from the gradients of each tile's own 2 x 2 pixels.
template <class T>
void mix_gradient_band(const Image& gradient, const Bands& bands, int64_t band,
                       const Planes<T>& planes);

}  // namespace mapdev::kernels::winograd
