// A tensor together with indices into it. Each indexing op differs only in how it lays the two out,
// and kernels/index/indexing.h describes the common form.
#pragma once

#include "kernels/index/indexing.h"
#include "ops/support/front_end.h"

namespace mapdev::ops {

using kernels::Combine;

class Indexed {
 public:
  using Indices = c10::SmallVector<Tensor, 2>;

  // `frame` is the tensor in the shape of the result. The indices, which broadcast to that shape,
  // choose from further dimensions of the given sizes and strides.
  Indexed(const Tensor& frame, Indices indices, IntArrayRef sizes, IntArrayRef strides,
          kernels::IndexRules rules);

  // Whole slices along `dim`, one for each element of a vector, as in index_select.
  static Indexed slices(const Tensor& self, int64_t dim, const Tensor& index);
  // Single elements along `dim`, one for each element of `index`, as in gather.
  static Indexed elements(const Tensor& self, int64_t dim, const Tensor& index);

  IntArrayRef shape() const { return table_.sizes().slice(indices_.size()); }

  void read_into(const Tensor& out) const;
  // `source` broadcasts. To be assigned, it may be a 0-dim CPU tensor.
  void write(const Tensor& source, Combine how = Combine::Assign) const;
  // `reduce` is one of the names that scatter_reduce takes.
  void reduce(const Tensor& source, std::string_view reduce, bool include_self) const;

 private:
  Indexed(Tensor table, Indices indices, kernels::IndexRules rules)
      : table_(std::move(table)), indices_(std::move(indices)), rules_(rules) {}

  // The same indices into `stand_in`, which is shaped like the table's distinct elements.
  Indexed over(const Tensor& stand_in) const;
  void divide_by_counts(bool include_self) const;
  template <class Args>
  void launch_with(const Args& args, Operand table, Operand dense) const;

  Tensor table_;
  Indices indices_;
  kernels::IndexRules rules_;
};

// Indexing treats a 0-dim tensor as a vector of one element.
inline Tensor at_least_1d(const Tensor& tensor) {
  return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
}

// Lets `update` work on a contiguous form of `self`.
template <class Update>
void update_contiguous(const Tensor& self, Update update) {
  const Tensor dense = self.contiguous();
  update(dense);
  if (!dense.is_same(self)) self.copy_(dense);
}

}  // namespace mapdev::ops
