// Threads for a launch on many tensors: CUDA's multi_tensor_apply.
#pragma once

#include "abi/launch.h"
#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"

namespace mapdev::kernels {

// `operands` come in groups of `width`, each as long as its first tensor. Calls
// `body(group, begin, end)` on pieces of each. The groups are laid end to end, so that many small
// tensors share a chunk.
template <class Body>
void parallel_for_groups(Operands operands, size_t width, Body body) {
  const size_t groups = operands.size() / width;
  const Scratch<int64_t> starts(groups + 1);
  starts[0] = 0;
  for (size_t group = 0; group < groups; ++group) {
    starts[group + 1] = starts[group] + operands[group * width].numel();
  }
  const int64_t* const last = starts + groups;
  // Equal pieces, in a number that most teams share evenly. They must not follow the threads: the
  // last bit of SLEEF's sine depends on the other lanes of its register.
  const int64_t pieces = round_up(ceil_div(*last + 1, 4 * kGrain), 16);
  parallel_for(*last, std::max(kGrain, round_up(ceil_div(*last, pieces), 64)),
               [&](int64_t begin, int64_t end) {
                 while (begin < end) {
                   const size_t group =
                       std::upper_bound<const int64_t*>(starts, last, begin) - starts - 1;
                   const int64_t stop = std::min(end, starts[group + 1]);
                   body(group, begin - starts[group], stop - starts[group]);
                   begin = stop;
                 }
               });
}

}  // namespace mapdev::kernels
