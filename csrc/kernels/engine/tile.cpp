#include "kernels/engine/tile.h"

#include "kernels/engine/widen.h"

namespace mapdev::kernels {
namespace {

template <class Body>
void dispatch_stored(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::Bool: return body.template operator()<bool>();
    case DType::UInt8: return body.template operator()<uint8_t>();
    case DType::UInt16: return body.template operator()<uint16_t>();
    case DType::UInt32: return body.template operator()<uint32_t>();
    case DType::UInt64: return body.template operator()<uint64_t>();
    case DType::Int8: return body.template operator()<int8_t>();
    case DType::Int16: return body.template operator()<int16_t>();
    case DType::Int32: return body.template operator()<int32_t>();
    case DType::Int64: return body.template operator()<int64_t>();
    case DType::Half: return body.template operator()<Half>();
    case DType::BFloat16: return body.template operator()<BFloat16>();
    case DType::Float: return body.template operator()<float>();
    case DType::Double: return body.template operator()<double>();
    case DType::ComplexHalf: return body.template operator()<c10::complex<Half>>();
    case DType::ComplexBFloat16:
      if constexpr (kExists<DType::ComplexBFloat16>) {
        return body.template operator()<c10::complex<BFloat16>>();
      }
      break;
    case DType::ComplexFloat: return body.template operator()<ComplexFloat>();
    case DType::ComplexDouble: return body.template operator()<ComplexDouble>();
    case DType::Float8_e5m2: return body.template operator()<c10::Float8_e5m2>();
    case DType::Float8_e4m3fn: return body.template operator()<c10::Float8_e4m3fn>();
    case DType::Float8_e5m2fnuz: return body.template operator()<c10::Float8_e5m2fnuz>();
    case DType::Float8_e4m3fnuz: return body.template operator()<c10::Float8_e4m3fnuz>();
    case DType::Float8_e8m0fnu: return body.template operator()<c10::Float8_e8m0fnu>();
  }
  unsupported(dtype);
}

// The optimiser vectorises this loop, except for the pairs that are overloaded below.
template <class To, class From>
[[gnu::noinline]] void convert(To* __restrict target, const From* __restrict source,
                               int64_t count) {
  for (int64_t i = 0; i < count; ++i) target[i] = cast<To>(source[i]);
}

// A view of bytes as bool can hold any value, and all but 0 are true.
template <class To>
void convert(To* __restrict target, const bool* __restrict source, int64_t count) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(source);
  for (int64_t i = 0; i < count; ++i) target[i] = To(bytes[i] != 0);
}

using V = Vec<float>;

template <class T>
concept HalfPrecision = std::same_as<T, Half> || std::same_as<T, BFloat16>;

constexpr int kHalvesInLine = 32;

// These fetch the next tile now, since nothing touches memory while this one is worked on.
template <HalfPrecision Narrow>
void convert(float* target, const Narrow* source, int64_t count, int64_t to_next = kTile) {
  int64_t i = 0;
  for (; i + kHalvesInLine <= count; i += kHalvesInLine) {
    __builtin_prefetch(source + i + to_next, 0, 2);
#pragma GCC unroll 8
    for (int j = 0; j < kHalvesInLine; j += V::kLanes) {
      load_widened(source + i + j).store(target + i + j);
    }
  }
  for (; i + V::kLanes <= count; i += V::kLanes) load_widened(source + i).store(target + i);
  for (; i < count; ++i) target[i] = source[i];
}

inline void convert(BFloat16* target, const float* source, int64_t count) {
  int64_t i = 0;
  for (; i + kHalvesInLine <= count; i += kHalvesInLine) {
    __builtin_prefetch(target + i + kTile, 1, 2);
#pragma GCC unroll 4
    for (int j = 0; j < kHalvesInLine; j += 2 * V::kLanes) {
      isa::store_upper_halves(target + i + j, round_to_bfloats(V::load(source + i + j)),
                              round_to_bfloats(V::load(source + i + j + V::kLanes)));
    }
  }
  for (; i + V::kLanes <= count; i += V::kLanes) store_narrowed(target + i, V::load(source + i));
  for (; i < count; ++i) target[i] = source[i];
}

#ifdef MAPDEV_HALF_INSTRUCTIONS
inline void convert(Half* target, const float* source, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + V::kLanes <= count; i += V::kLanes) {
    store_narrowed(target + i, V::load(source + i));
  }
  for (; i < count; ++i) target[i] = source[i];
}
#endif

template <class To, class From>
void convert_runs(To* target, int64_t target_stride, const From* source, int64_t source_stride,
                  int64_t runs, int64_t count) {
  if (runs > 1 && target_stride == count && source_stride == count) {
    return convert_runs(target, runs * count, source, runs * count, 1, runs * count);
  }
  for (int64_t run = 0; run < runs; ++run, target += target_stride, source += source_stride) {
    if constexpr (std::same_as<To, From>) {
      for_each_vec<To>(
          count, [&](int64_t i, auto n) { Vec<To>::load(source + i, n).store(target + i, n); });
    } else if constexpr (std::same_as<To, float> && HalfPrecision<From>) {
      convert(target, source, count, /*to_next=*/runs * source_stride);
    } else {
      convert(target, source, count);
    }
  }
}

// Strided elements are packed here before a cast, or unpacked from here after one.
using Staging = Tile<ComplexDouble>;

}  // namespace

template <class T>
void load(const void* source, DType dtype, int64_t stride, int64_t count, T* tile) {
  if (dtype == kDType<T>) return move_elements(tile, 1, source, stride, count, sizeof(T));
  dispatch_stored(dtype, [&]<class Stored> {
    const auto* elements = static_cast<const Stored*>(source);
    if (stride == 1) return convert(tile, elements, count);
    Staging staging;
    for (int64_t done = 0; done < count; done += kTile) {
      const int64_t n = std::min(kTile, count - done);
      move_elements(staging.bytes, 1, elements + done * stride, stride, n, sizeof(Stored));
      convert(tile + done, reinterpret_cast<const Stored*>(staging.bytes), n);
    }
  });
}

template <class T>
void store(void* target, DType dtype, int64_t stride, int64_t count, const T* tile) {
  if (dtype == kDType<T>) return move_elements(target, stride, tile, 1, count, sizeof(T));
  dispatch_stored(dtype, [&]<class Stored> {
    auto* elements = static_cast<Stored*>(target);
    if (stride == 1) return convert(elements, tile, count);
    Staging staging;
    for (int64_t done = 0; done < count; done += kTile) {
      const int64_t n = std::min(kTile, count - done);
      convert(reinterpret_cast<Stored*>(staging.bytes), tile + done, n);
      move_elements(elements + done * stride, stride, staging.bytes, 1, n, sizeof(Stored));
    }
  });
}

template <class T>
void load_runs(const void* source, DType dtype, Runs runs, T* tile) {
  dispatch_stored(dtype, [&]<class Stored> {
    convert_runs(tile, runs.tile_stride, static_cast<const Stored*>(source), runs.memory_stride,
                 runs.runs, runs.count);
  });
}

template <class T>
void store_runs(void* target, DType dtype, Runs runs, const T* tile) {
  dispatch_stored(dtype, [&]<class Stored> {
    convert_runs(static_cast<Stored*>(target), runs.memory_stride, tile, runs.tile_stride,
                 runs.runs, runs.count);
  });
}

template <class T>
void round_to(DType dtype, int64_t count, T* tile) {
  if (dtype == kDType<T>) return;
  Staging staging;
  for (int64_t done = 0; done < count; done += kTile) {
    const int64_t n = std::min(kTile, count - done);
    store(staging.bytes, dtype, 1, n, tile + done);
    load(staging.bytes, dtype, 1, n, tile + done);
  }
}

#define INSTANTIATE(T)                                           \
  template void load(const void*, DType, int64_t, int64_t, T*);  \
  template void store(void*, DType, int64_t, int64_t, const T*); \
  template void load_runs(const void*, DType, Runs, T*);         \
  template void store_runs(void*, DType, Runs, const T*);        \
  template void round_to(DType, int64_t, T*);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
