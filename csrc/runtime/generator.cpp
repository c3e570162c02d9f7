#include "runtime/generator.h"

#include <ATen/EmptyTensor.h>

#include <cstring>

#include "runtime/device.h"

namespace mapdev::runtime {
namespace {

// One counter yields four numbers, and PyTorch counts offsets in numbers.
constexpr uint64_t kNumbersPerCounter = 4;

class Generator final : public c10::GeneratorImpl {
 public:
  Generator(c10::DeviceIndex device, PhiloxState state)
      : GeneratorImpl({kDeviceType, device}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        state_(state) {}

  static c10::DeviceType device_type() { return kDeviceType; }

  uint64_t current_seed() const override { return state_.seed; }
  void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return state_.seed;
  }

  uint64_t get_offset() const override { return state_.offset; }
  void set_offset(uint64_t offset) override {
    TORCH_CHECK(offset % kNumbersPerCounter == 0, "offset must be a multiple of 4, not ", offset);
    state_.offset = offset;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof state_}, c10::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof state_);
    return bytes.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof state_, "RNG state is wrong size: mapdev's has ",
                sizeof state_, " bytes, and this one has ", bytes.numel());
    PhiloxState state;
    std::memcpy(&state, bytes.data(), sizeof state);
    set_offset(state.offset);
    state_.seed = state.seed;
  }

  PhiloxState reserve(uint64_t counters) {
    const PhiloxState first = state_;
    state_.offset += counters * kNumbersPerCounter;
    return first;
  }

 private:
  Generator* clone_impl() const override { return new Generator(device().index(), state_); }

  PhiloxState state_;
};

}  // namespace

at::Generator new_generator(c10::DeviceIndex device) {
  // Python passes -1 for Generator("mapdev"), and CUDA keeps that too.
  if (device != -1) resolve_device(device);
  return at::make_generator<Generator>(device, PhiloxState{c10::default_rng_seed_val, 0});
}

const at::Generator& default_generator(c10::DeviceIndex device) {
  static const auto& generators = *[] {
    auto* created = new std::vector<at::Generator>;
    for (c10::DeviceIndex i = 0; i < device_count(); ++i) {
      created->emplace_back(new_generator(i)).seed();
    }
    return created;
  }();
  return generators[resolve_device(device)];
}

PhiloxState reserve_philox(const std::optional<at::Generator>& generator, uint64_t counters) {
  Generator* source = at::get_generator_or_default<Generator>(generator, default_generator(-1));
  const std::lock_guard lock(source->mutex_);
  return source->reserve(counters);
}

}  // namespace mapdev::runtime
