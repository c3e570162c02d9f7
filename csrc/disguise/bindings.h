// The parts of mapdevice.disguise._native, each in a file of its own.
#pragma once

#include <pybind11/pybind11.h>

namespace mapdev::disguise {

void bind_rules(pybind11::module_& module);
void bind_bypasses(pybind11::module_& module);
void bind_dry_run(pybind11::module_& module);

}  // namespace mapdev::disguise
