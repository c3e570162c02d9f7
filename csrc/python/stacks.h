// Turns captured tracebacks into lists of frames, the innermost first.
#pragma once

#include <pybind11/pybind11.h>
#include <torch/csrc/profiler/combined_traceback.h>

namespace mapdev {

// Many at once, since each symbol is then looked up only once.
inline std::vector<pybind11::list> stacks_of(
    const std::vector<torch::CapturedTraceback*>& tracebacks) {
  using namespace pybind11::literals;
  const torch::SymbolizedTracebacks symbols = torch::symbolize(tracebacks);
  std::vector<pybind11::dict> frames;
  for (const auto& frame : symbols.all_frames) {
    frames.emplace_back("filename"_a = frame.filename, "line"_a = frame.lineno,
                        "name"_a = frame.funcname);
  }
  std::vector<pybind11::list> stacks;
  for (const auto& indices : symbols.tracebacks) {
    pybind11::list& stack = stacks.emplace_back();
    for (const uint64_t index : indices) stack.append(frames[index]);
  }
  return stacks;
}

}  // namespace mapdev
