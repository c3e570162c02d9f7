// When the driver keeps a packed copy of a weight, and when it drops one. It is compiled together
// with driver_test.cpp, whose TEST and CHECK it uses.
#include "driver/packed_copies.h"

namespace mapdev::driver {
namespace {

// Asks for a copy of `bytes` as a kernel does, `uses` times. Returns how often it had to pack.
int packs_in(int uses, std::byte* source, size_t bytes = 4096) {
  int packs = 0;
  for (const Launch launch; uses > 0; --uses) {
    const UsingPackedCopies scope(launch);
    const auto count = [](void* counter, void*) { ++*static_cast<int*>(counter); };
    UsingPackedCopies::find({source, source + 100, {}, bytes}, count, &packs);
  }
  return packs;
}

TEST(a_packed_copy_is_dropped_exactly_when_its_source_changes) {
  const DevicePtr segment = *memory().allocate(0, Memory::kGranule);
  std::byte* const source = memory().translate(segment) + 1000;
  CHECK(packs_in(3, source) == 0 && packs_in(9, source) == 1 && packs_in(9, source + 50) == 1);
  drop_packed_copies({source - 10, source});
  drop_packed_copies({source + 150, source + 160});
  CHECK(packed_bytes() == 2 * 4096);
  drop_packed_copies({source + 100, source + 101});
  CHECK(packs_in(9, source) == 0 && packs_in(9, source + 50) == 1);
  memory().free(segment);
  CHECK(packed_bytes() == 0);
}

TEST(packed_copies_are_bounded_and_given_up_for_an_allocation) {
  std::byte* const source = memory().translate(*memory().allocate(0, Memory::kGranule));
  const size_t total = HostMemory().total();
  CHECK(packs_in(9, source, total / 3) == 0);
  for (int round = 0; round < 20; ++round) {
    for (int i = 0; i < 30; ++i) packs_in(1, source + 100 * i, total / 64);
  }
  CHECK(packed_bytes() == total / 64 * 16);
  for (int i = 0; i < 20'000; ++i) packs_in(1, source + 100 * (30 + i));
  CHECK(packed_bytes() == 0 && packs_in(9, source) == 1);
  CHECK(memory().has_host_room(1) && packed_bytes() > 0);
  CHECK(!memory().has_host_room(2 * total) && packed_bytes() == 0);
}

TEST(streams_may_pack_and_write_at_once) {
  std::byte* const source = memory().translate(*memory().allocate(0, Memory::kGranule));
  const auto work = [&] {
    for (int i = 0; i < 300; ++i) packs_in(5, source), drop_packed_copies({source, source + 1});
  };
  {
    const std::jthread first(work), second(work);
  }
  CHECK(packed_bytes() == 0);
}

}  // namespace
}  // namespace mapdev::driver
