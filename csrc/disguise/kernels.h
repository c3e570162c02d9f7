// Puts a functor of ours in the place of an op's kernel, for the life of the process.
#pragma once

#include <torch/library.h>

namespace mapdev::disguise {

template <class Functor>
void replace_kernel(const std::string& op, c10::DispatchKey key, std::unique_ptr<Functor> functor) {
  // PyTorch warns of a kernel that replaces another, which is just what we mean to do.
  struct Silence final : c10::WarningHandler {
    void process(const c10::Warning&) override {}
  } silence;
  const c10::WarningUtils::WarningHandlerGuard quietly(&silence);
  static auto& library =
      *new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  library.impl(op.c_str(), key, torch::CppFunction::makeFromBoxedFunctor(std::move(functor)));
}

}  // namespace mapdev::disguise
