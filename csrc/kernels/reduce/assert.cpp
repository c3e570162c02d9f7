// A check that the host does not wait for. Its failure is raised at the next synchronisation.
#include "kernels/reduce/assert.h"

#include "kernels/engine/flat.h"

namespace mapdev::kernels {

void run(const Assert& args, Operands operands) {
  ComplexDouble value;
  Flat(operands[0]).load(0, 1, &value);
  if (value == ComplexDouble(0)) throw std::runtime_error(args.message);
}

}  // namespace mapdev::kernels
