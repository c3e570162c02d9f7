// Random ops. Most keep the front end that the CPU and CUDA share, which checks the parameters and
// calls one of the stubs registered at the end of this file. Each launch takes one counter value.
#include "kernels/random/random.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/TensorIterator.h>
#include <ATen/native/Resize.h>
#include <ATen/native/UnaryOps.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/leaky_relu.h>

#include "ops/support/front_end.h"
#include "runtime/generator.h"

namespace mapdev::ops {
namespace {

using at::TensorBase;
using at::TensorIteratorBase;
using Generator = std::optional<at::Generator>;
using runtime::reserve_philox;

Operand filled(const TensorIteratorBase& iter) { return writes(iter.output_base()); }

// How many bits a whole number can have and still be exact in `dtype`.
int exact_bits(ScalarType dtype) {
  switch (dtype) {
    case at::kBool: return 1;
    case at::kBFloat16: return 8;
    case at::kHalf: return 11;
    case at::kFloat: return 24;
    case at::kDouble: return 53;
    default: return 8 * c10::elementSize(dtype) - c10::isSignedType(dtype);
  }
}

void uniform(TensorIteratorBase& iter, double from, double to, Generator generator) {
  launch(kernels::Uniform{reserve_philox(generator), from, to}, {filled(iter)});
}

void normal(const TensorBase& self, double mean, double deviation, Generator generator) {
  // The dtype that was checked is that of a parameter, which an `out=` tensor need not share.
  TORCH_CHECK_NOT_IMPLEMENTED(self.is_floating_point(), "\"normal\" not implemented for '",
                              self.scalar_type(), "'");
  at::assert_no_internal_overlap(self);
  launch(kernels::Normal{reserve_philox(generator), mean, deviation}, {writes(self)});
}

void log_normal(TensorIteratorBase& iter, double mean, double deviation, Generator generator) {
  launch(kernels::Normal{reserve_philox(generator), mean, deviation, /*exponentiate=*/true},
         {filled(iter)});
}

void exponential(TensorIteratorBase& iter, double rate, Generator generator) {
  TORCH_CHECK(at::isFloatingType(iter.dtype()),
              "Exponential distribution is a continuous probability distribution. dtype must be a "
              "floating point but you specified ",
              iter.dtype());
  launch(kernels::Exponential{reserve_philox(generator), rate}, {filled(iter)});
}

void cauchy(TensorIteratorBase& iter, double median, double scale, Generator generator) {
  launch(kernels::Cauchy{reserve_philox(generator), median, scale}, {filled(iter)});
}

void geometric(TensorIteratorBase& iter, double p, Generator generator) {
  launch(kernels::Geometric{reserve_philox(generator), p}, {filled(iter)});
}

void integers(TensorIteratorBase& iter, uint64_t range, int64_t from, Generator generator) {
  launch(kernels::RandomIntegers{reserve_philox(generator), from, range}, {filled(iter)});
}

// From 0 to the end of the run of whole numbers that the dtype holds.
void natural_numbers(TensorIteratorBase& iter, Generator generator) {
  const int bits = exact_bits(iter.dtype());
  const uint64_t range = bits == 64 ? 0 : (uint64_t{1} << bits) + at::isFloatingType(iter.dtype());
  integers(iter, range, 0, std::move(generator));
}

void all_integers(TensorIteratorBase& iter, Generator generator) {
  const ScalarType dtype = iter.dtype();
  TORCH_CHECK(dtype == at::kLong || dtype == at::kUInt64 || dtype == at::kDouble ||
                  dtype == at::kFloat || dtype == at::kBFloat16,
              "random_ over all 64-bit integers handles only int64, double, float and bfloat16");
  integers(iter, 0, INT64_MIN, std::move(generator));
}

void bernoulli_scalar(const TensorBase& self, double p, Generator generator) {
  launch(kernels::Bernoulli{reserve_philox(generator), p}, {writes(self), Operand()});
}

void bernoulli_tensor(const TensorBase& self, const TensorBase& p, Generator generator) {
  TORCH_CHECK_NOT_IMPLEMENTED(p.is_floating_point(),
                              "\"bernoulli\" not implemented for probabilities of '",
                              p.scalar_type(), "'");
  const Tensor out(self);
  const Tensor here = Tensor(p).to(self.device());
  const Tensor apart = here.is_alias_of(out) && !here.is_same(out) ? here.clone() : here;
  launch(kernels::Bernoulli{reserve_philox(generator)},
         {writes(self), reads(apart.expand(self.sizes()))});
}

void multinomial(Tensor& out, const Tensor& weights, int64_t, Generator generator) {
  at::assert_no_internal_overlap(out);
  if (out.numel() == 0) return;
  launch(kernels::Multinomial{reserve_philox(generator)}, {writes(out), reads(weights)});
}

}  // namespace

Tensor& randperm_out(int64_t n, Generator generator, Tensor& out) {
  TORCH_CHECK(n >= 0, "n must be non-negative, got ", n);
  const int bits = exact_bits(out.scalar_type());
  TORCH_CHECK(bits >= 63 || n <= (int64_t{1} << bits) + out.is_floating_point(),
              "n cannot be greater than ", (int64_t{1} << bits) + out.is_floating_point(), " for ",
              out.scalar_type(), " type.");
  out.resize_({n});
  at::assert_no_internal_overlap(out);
  if (n > 0) launch(kernels::Permutation{reserve_philox(generator)}, {writes(out)});
  return out;
}

std::tuple<Tensor, Tensor> native_dropout(const Tensor& input, double p,
                                          std::optional<bool> train) {
  Tensor mask = at::empty_like(input, input.options().dtype(at::kBool));
  if (input.numel() == 0 || train == false) return {input.clone(), mask.fill_(true)};
  TORCH_CHECK(p >= 0 && p <= 1, "dropout probability has to be between 0 and 1, but got ", p);
  TORCH_CHECK(input.is_floating_point() || input.is_complex(),
              "result type Float can't be cast to the desired output type ", input.scalar_type());
  const Tensor out = at::empty_like(input);
  launch(kernels::Dropout{reserve_philox(std::nullopt), 1 - p, p == 1 ? 0 : 1 / (1 - p)},
         {writes(out), writes(mask), reads(input)});
  return {out, mask};
}

Tensor& rrelu_with_noise_out(const Tensor& self, Tensor& noise, const at::Scalar& lower,
                             const at::Scalar& upper, bool training, Generator generator,
                             Tensor& out) {
  TORCH_CHECK(noise.sizes() == self.sizes(), "noise tensor shape must match self tensor shape. ",
              "Got self.shape = ", self.sizes(), " noise.shape = ", noise.sizes());
  const double low = lower.toDouble(), high = upper.toDouble();
  if (!training) return at::leaky_relu_out(out, self, (low + high) / 2);
  TORCH_CHECK(low <= high, "Lower bound should be less than or equal to the upper bound");
  for (const Tensor& written : {noise, out}) {
    expect_dtype(written, self.scalar_type());
    at::assert_no_internal_overlap(written);
    at::assert_no_partial_overlap(written, self);
  }
  at::native::resize_output(out, self.sizes());
  if (self.numel() == 0) return out;
  launch(kernels::RandomizedRelu{reserve_philox(generator), low, high},
         {writes(out), writes(noise), reads(self)});
  return out;
}

Tensor rrelu_with_noise(const Tensor& self, Tensor& noise, const at::Scalar& lower,
                        const at::Scalar& upper, bool training, Generator generator) {
  Tensor out = at::empty_like(self);
  return ops::rrelu_with_noise_out(self, noise, lower, upper, training, generator, out);
}

Tensor& rrelu_with_noise_(Tensor& self, Tensor& noise, const at::Scalar& lower,
                          const at::Scalar& upper, bool training, Generator generator) {
  return ops::rrelu_with_noise_out(self, noise, lower, upper, training, generator, self);
}

}  // namespace mapdev::ops

namespace at::native {
REGISTER_PRIVATEUSE1_DISPATCH(uniform_stub, &mapdev::ops::uniform)
REGISTER_PRIVATEUSE1_DISPATCH(normal_stub, &mapdev::ops::normal)
REGISTER_PRIVATEUSE1_DISPATCH(log_normal_stub, &mapdev::ops::log_normal)
REGISTER_PRIVATEUSE1_DISPATCH(exponential_stub, &mapdev::ops::exponential)
REGISTER_PRIVATEUSE1_DISPATCH(cauchy_stub, &mapdev::ops::cauchy)
REGISTER_PRIVATEUSE1_DISPATCH(geometric_stub, &mapdev::ops::geometric)
REGISTER_PRIVATEUSE1_DISPATCH(random_from_to_stub, &mapdev::ops::integers)
REGISTER_PRIVATEUSE1_DISPATCH(random_stub, &mapdev::ops::natural_numbers)
REGISTER_PRIVATEUSE1_DISPATCH(random_full_64_bits_range_stub, &mapdev::ops::all_integers)
REGISTER_PRIVATEUSE1_DISPATCH(bernoulli_scalar_stub, &mapdev::ops::bernoulli_scalar)
REGISTER_PRIVATEUSE1_DISPATCH(bernoulli_tensor_stub, &mapdev::ops::bernoulli_tensor)
REGISTER_PRIVATEUSE1_DISPATCH(multinomial_with_replacement_stub, &mapdev::ops::multinomial)
}  // namespace at::native
