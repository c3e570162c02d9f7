#include "kernels/quantized/blocks.h"

#include "kernels/engine/flat.h"
#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/quantized/code_table.h"

namespace mapdev::kernels {
namespace {

// Calls `body(first, count, buffer)` on runs of whole blocks.
template <class Body>
void for_each_run(int64_t total, int64_t block, Body body) {
  parallel_for(total, round_up(kGrain / 4, block), [&](int64_t begin, int64_t end) {
    const Scratch<float> buffer(end - begin);
    body(begin, end - begin, buffer.data());
  });
}

}  // namespace

void run(const QuantizeBlocks& args, Operands operands) {
  const Flat numbers(operands[2]);
  const Encoder table(operands[3]);
  for_each_run(numbers.size(), args.block, [&](int64_t first, int64_t count, float* buffer) {
    const float* const values = numbers.read(first, count, buffer);
    for (int64_t i = 0; i < count; i += args.block) {
      uint8_t* const codes = operands[0].data<uint8_t>() + table.offset(first + i);
      operands[1].data<float>()[(first + i) / args.block] =
          table.encode(values + i, std::min(args.block, count - i), codes);
    }
  });
}

void run(const DequantizeBlocks& args, Operands operands) {
  const Flat numbers(operands[0]);
  const CodeTable table(operands[3]);
  for_each_run(numbers.size(), args.block, [&](int64_t first, int64_t count, float* buffer) {
    float* const values = numbers.destination(first, count, buffer);
    for (int64_t i = 0; i < count; i += args.block) {
      table.decode(operands[1].data<uint8_t>() + table.offset(first + i),
                   operands[2].data<float>()[(first + i) / args.block],
                   std::min(args.block, count - i), values + i);
    }
    numbers.store(first, count, values);
  });
}

}  // namespace mapdev::kernels
