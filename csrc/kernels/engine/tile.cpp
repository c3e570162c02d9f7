#include "kernels/engine/tile.h"

#include "kernels/engine/vec.h"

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

// The compiler vectorises this loop, except for the pairs that are overloaded below.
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

void convert(BFloat16* __restrict target, const float* __restrict source, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(source[i]);
    const uint32_t nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
    target[i].x = source[i] == source[i] ? nearest_even : 0x7FC0;
  }
}

#ifdef MAPDEV_HALF_INSTRUCTIONS
constexpr int kLanes = Vec<float>::kLanes;

void convert(float* target, const Half* source, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    Vec<float>(isa::load_halves(source + i)).store(target + i);
  for (; i < count; ++i) target[i] = source[i];
}

void convert(Half* target, const float* source, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    isa::store_halves(target + i, Vec<float>::load(source + i).native);
  }
  for (; i < count; ++i) target[i] = source[i];
}
#endif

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
  template void round_to(DType, int64_t, T*);
MAPDEV_FOR_EACH_COMPUTE_TYPE(INSTANTIATE)

}  // namespace mapdev::kernels
