// Ops that work on each slice along one dimension and give a slice back: scans, sort and topk.
#include <ATen/MemoryOverlap.h>

#include "kernels/reduce/scan.h"
#include "kernels/sort/sort.h"
#include "ops/support/front_end.h"

namespace mapdev::ops {
namespace {

// A kernel reads each slice before it writes it, so an output may be the input itself.
Tensor safe_to_read(const Tensor& self, const Tensor& out) {
  at::assert_no_internal_overlap(out);
  return out.is_alias_of(self) && !out.is_same(self) ? self.clone() : self;
}

int wrap_dim(const Tensor& self, int64_t dim) { return c10::maybe_wrap_dim(dim, self.dim()); }

void scan(const Tensor& out, const Tensor& self, int64_t dim, bool is_product) {
  TORCH_CHECK_NOT_IMPLEMENTED(out.scalar_type() != at::kBool,
                              is_product ? "\"cumprod\"" : "\"cumsum\"",
                              " not implemented for 'Bool'");
  if (out.numel() == 0) return;
  launch(kernels::Scan{wrap_dim(self, dim), is_product},
         {writes(out), reads(safe_to_read(self, out))});
}

void sort_slices(const Tensor& values, const Tensor& indices, const Tensor& self, int64_t dim,
                 bool descending) {
  if (values.numel() == 0) return;
  launch(
      kernels::Sort{wrap_dim(self, dim), descending},
      {writes(values), writes(indices), reads(safe_to_read(safe_to_read(self, values), indices))});
}

}  // namespace

void cumsum(const Tensor& self, int64_t dim, std::optional<ScalarType>, const Tensor& out) {
  scan(out, self, dim, false);
}

void cumprod(const Tensor& self, int64_t dim, std::optional<ScalarType>, const Tensor& out) {
  scan(out, self, dim, true);
}

void sort(const Tensor& self, std::optional<bool>, int64_t dim, bool descending,
          const Tensor& values, const Tensor& indices) {
  TORCH_CHECK_VALUE(!self.is_complex(), "Sort does not support complex dtypes");
  sort_slices(values, indices, self, dim, descending);
}

void topk(const Tensor& self, int64_t, int64_t dim, bool largest, bool, const Tensor& values,
          const Tensor& indices) {
  sort_slices(values, indices, self, dim, largest);
}

}  // namespace mapdev::ops
