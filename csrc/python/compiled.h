// What the Python code that torch.compile generates calls on each run.
#pragma once

#include <pybind11/pybind11.h>

namespace mapdev {

void bind_compiled(pybind11::module_& module);

}  // namespace mapdev
