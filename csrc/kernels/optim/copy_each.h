#pragma once

namespace mapdev::kernels {

// Many copies in one launch. Operands: a target and a source for each, as Copy takes them.
struct CopyEach {};

}  // namespace mapdev::kernels
