// [1 makefile]
// PyTorch's headers take seconds to read, so the Makefile compiles the common ones once.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>
