// Precompiled for every file that uses ATen. Files still include what they use, with
// <ATen/ops/name.h> for each function that they call: <ATen/ATen.h> is far slower to compile.
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/TensorIterator.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>
