// [14 prelude]
// What every generated kernel begins with. They are in C, which compiles in a moment.
#include <mapdrv.h>
#include <string.h>
#include <tgmath.h>

// Kernels compute in float, and round to the two half types where the program says so.
typedef _Float16 float16;
typedef uint16_t bfloat16;

static inline float from_bfloat16(bfloat16 half) {
  const uint32_t bits = (uint32_t)half << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline bfloat16 to_bfloat16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;  // Ties go to even.
}

// C's division rounds towards zero, and Python's down.
static inline int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) mapdrv_fail_kernel(MAPDRV_KERNEL_FAILED, "division by zero");
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// Python's %, whose result has the sign of the divisor. It serves floats and integers alike.
static inline long double modulo(long double a, long double b) {
  return fmod(a, b) * b < 0 ? fmod(a, b) + b : fmod(a, b);
}

static inline int64_t checked_index(int64_t index, int64_t size) {
  if (index < 0 || index >= size) mapdrv_fail_kernel(MAPDRV_BAD_INDEX, "index out of range");
  return index;
}

// The nth number of SplitMix64. Inductor draws the seed from the device's generator.
static inline uint64_t random_bits(uint64_t seed, uint64_t n) {
  uint64_t bits = seed + (n + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

static inline float random_uniform(uint64_t seed, uint64_t n) {
  return (random_bits(seed, n) >> 40) * 0x1p-24f;
}

static inline float random_normal(uint64_t seed, uint64_t n) {
  const float radius = sqrt(-2 * log(1 - random_uniform(seed, 2 * n)));
  return radius * cos(2 * M_PI * random_uniform(seed, 2 * n + 1));
}
