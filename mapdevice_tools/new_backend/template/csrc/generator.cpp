// [7 generator]
#include "generator.h"

#include <ATen/EmptyTensor.h>
#include <torch/library.h>

#include <cstring>

// [13 random]
#include "graph.h"
// [end]

namespace backend {
namespace {

struct Generator final : c10::GeneratorImpl {
  mapdrv_philox state;

  explicit Generator(mapdrv_philox start)
      : GeneratorImpl(kDevice, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)), state(start) {}
  static c10::DeviceType device_type() { return c10::kPrivateUse1; }
  Generator* clone_impl() const override { return new Generator(state); }

  uint64_t current_seed() const override { return state.seed; }
  void set_current_seed(uint64_t seed) override { state = {seed, 0}; }
  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return state.seed;
  }
  uint64_t get_offset() const override { return state.offset; }
  void set_offset(uint64_t offset) override { state.offset = offset; }

  // [7 state]
  // Python saves the state as a CPU tensor of bytes.
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof state}, c10::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state, sizeof state);
    return bytes.getIntrusivePtr();
  }
  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof state, "The state of an acme generator has ", sizeof state,
                " bytes, and this one has ", bytes.numel());
    std::memcpy(&state, bytes.data(), sizeof state);
  }
  // [end]
};

}  // namespace

// [7 reserve]
at::Generator new_generator() {
  return at::make_generator<Generator>(mapdrv_philox{c10::default_rng_seed_val, 0});
}

const at::Generator& default_generator() {
  static const at::Generator& generator = *new at::Generator(
      at::make_generator<Generator>(mapdrv_philox{c10::detail::getNonDeterministicRandom(), 0}));
  return generator;
}

// Each element draws from a sequence of its own, and takes at most four numbers of it.
mapdrv_philox reserve_numbers(const std::optional<at::Generator>& generator) {
  const at::Generator& chosen =
      generator && generator->defined() ? *generator : default_generator();
  Generator* const ours = at::check_generator<Generator>(chosen);
  // [13 random]
  if (const auto placeholder = reserve_in_capture(chosen)) return *placeholder;
  // [end]
  const std::lock_guard lock(ours->mutex_);
  return std::exchange(ours->state, {ours->state.seed, ours->state.offset + 4});
}

TORCH_LIBRARY_FRAGMENT(acme, m) {
  m.def("default_generator", [] { return default_generator(); });
}
// [end]

}  // namespace backend
