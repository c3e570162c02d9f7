// The LAPACK routines, as the dispatch stubs that PyTorch's linalg front ends call. Its CUDA
// counterpart is BatchLinearAlgebraLib.cpp.
//
// A front end hands a stub dense column-major operands. Each stub here queues a host task, in which
// the CPU's entry of the same stub (`DEFAULT`) calls whichever LAPACK torch was built with.
#include <ATen/Parallel.h>
#include <ATen/TensorOperators.h>
#include <ATen/native/BatchLinearAlgebra.h>
#include <ATen/native/TransposeType.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/where.h>
#include <c10/util/accumulate.h>

#include "ops/linalg/lapack.h"
#include "ops/support/host_task.h"

namespace mapdev::ops {
namespace {

namespace native = at::native;
using native::TransposeType;

// The work of a method, in LU factorisations.
enum Method { kDirect = 1, kIterative = 16 };

// The problems on `matrices` and, for a solver, on its right-hand `sides`. Checks their dtypes,
// which the front ends leave to the stub.
Batch problems(const char* op, Method method, const Tensor& matrices, const Tensor& sides = {}) {
  constexpr int64_t kWorkOfACall = 4096;
  constexpr int64_t kNeverThreaded = 16;
  const ScalarType dtype = matrices.scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(dtype == at::kFloat || dtype == at::kDouble ||
                                  dtype == at::kComplexFloat || dtype == at::kComplexDouble,
                              '"', op, "\" not implemented for '", dtype, "'");
  const auto [shorter, longer] = std::minmax({matrices.size(-2), matrices.size(-1)});
  int64_t longest = longer;
  if (sides.defined()) {
    expect_dtype(sides, dtype);
    longest = std::max({longest, sides.size(-2), sides.size(-1)});
  }
  return {.dims = static_cast<int>(matrices.dim() - 2),
          .work = method * (shorter * longer * longest + kWorkOfACall),
          .may_deny_threads = longest <= kNeverThreaded};
}

// Broadcasts dense items of `item_dims` dimensions to the batch of `sides`. A lone one is shared.
Tensor for_each_of(const Tensor& sides, const Tensor& items, int item_dims) {
  const IntArrayRef item = items.sizes().slice(items.dim() - item_dims);
  const Tensor expanded = items.expand(joined(batch_sizes(sides), item));
  return items.numel() == c10::multiply_integers(item) ? expanded : expanded.contiguous();
}

// Cholesky

struct Potrf {
  static constexpr auto kName = "Potrf";
  bool upper;

  void operator()(Views t) const { native::cholesky_stub.DEFAULT(t[0], t[1], upper); }
};

void potrf(const Tensor& a, const Tensor& info, bool upper) {
  launch_host_task(Potrf{upper}, problems("cholesky", kDirect, a), {updates(a), writes(info)});
}

struct Potri {
  static constexpr auto kName = "Potri";
  bool upper;

  void operator()(Views t) const { native::cholesky_inverse_stub.DEFAULT(t[0], t[1], upper); }
};

// LU and LDL

struct Getrf {
  static constexpr auto kName = "Getrf";

  // The CPU's stub spreads a batch over OpenMP's threads, where MKL's own threading goes wrong.
  void operator()(Views t) const {
    const int64_t step = at::get_num_threads() > 1 ? 1 : t[0].size(0);
    for (int64_t i = 0; i < t[0].size(0); i += step) {
      const auto some = [&](const Tensor& all) { return all.narrow(0, i, step); };
      native::lu_factor_stub.DEFAULT(some(t[0]), some(t[1]), some(t[2]), /*compute_pivots=*/true);
    }
  }
};

// LU without pivoting, which CUDA has and LAPACK does not. As there, a zero pivot is reported in
// `info`, and every NaN becomes zero, which is what PyTorch does to cuSOLVER's result.
void eliminate_in_order(const Tensor& a, const Tensor& pivots, const Tensor& info) {
  info.zero_();
  for (int64_t k = 0; k < pivots.size(-1); ++k) {
    const Tensor row = a.narrow(-2, k, 1), below = a.slice(-2, k + 1);
    const Tensor pivot = row.narrow(-1, k, 1), is_zero = pivot.eq(0);
    info.masked_fill_(is_zero.reshape(info.sizes()).logical_and(info.eq(0)), k + 1);
    const Tensor factors = below.narrow(-1, k, 1).div_(pivot.masked_fill(is_zero, NAN));
    below.slice(-1, k + 1).addcmul_(factors, row.slice(-1, k + 1), -1);
    pivots.select(-1, k).fill_(k + 1);
  }
  a.masked_fill_(a.isnan(), 0);
}

void getrf(const Tensor& a, const Tensor& pivots, const Tensor& info, bool pivot) {
  Batch batch = problems("lu", kDirect, a);
  if (!pivot) return eliminate_in_order(a, pivots, info);
  batch.may_deny_threads = std::max(a.size(-2), a.size(-1)) <= 128;  // This one is threaded late.
  launch_host_task(Getrf{}, batch, {updates(a), writes(pivots), writes(info)});
}

// The CPU's stub checks the pivots.
struct Getrs {
  static constexpr auto kName = "Getrs";
  TransposeType transpose;

  void operator()(Views t) const { native::lu_solve_stub.DEFAULT(t[1], t[2], t[0], transpose); }
};

void getrs(const Tensor& lu, const Tensor& pivots, const Tensor& b, TransposeType transpose) {
  const Tensor factors = for_each_of(b, lu.mT(), 2).mT();
  launch_host_task(Getrs{transpose}, problems("linalg.lu_solve", kDirect, factors, b),
                   {updates(b), reads(factors), reads(for_each_of(b, pivots, 1))});
}

struct Sytrf {
  static constexpr auto kName = "Sytrf";
  bool upper, hermitian;

  void operator()(Views t) const {
    native::ldl_factor_stub.DEFAULT(t[0], t[1], t[2], upper, hermitian);
  }
};

void sytrf(const Tensor& a, const Tensor& pivots, const Tensor& info, bool upper, bool hermitian) {
  launch_host_task(Sytrf{upper, hermitian}, problems("ldl_factor", kDirect, a),
                   {updates(a), writes(pivots), writes(info)});
}

// LAPACK follows pivots blindly. A negative one marks a 2 by 2 block, and so needs its partner.
void check_ldl_pivots(const Tensor& pivots) {
  const auto rows = pivots.accessor<const int32_t, 2>();
  const int64_t n = pivots.size(1);
  for (int64_t row = 0; row < pivots.size(0); ++row) {
    for (int64_t i = 0; i < n; ++i) {
      const int64_t pivot = rows[row][i];
      const bool is_whole = pivot > 0 || (++i < n && rows[row][i] == pivot);
      TORCH_CHECK(pivot != 0 && std::abs(pivot) <= n && is_whole,
                  "Pivots given to ldl_solve must all satisfy 1 <= |pivot| <= LD.size(-2), with ",
                  "negative ones in equal pairs, but got ", pivot,
                  ". Did you properly pass the result of ldl_factor?");
    }
  }
}

struct Sytrs {
  static constexpr auto kName = "Sytrs";
  bool upper, hermitian;

  void operator()(Views t) const {
    check_ldl_pivots(t[2]);
    native::ldl_solve_stub.DEFAULT(t[1], t[2], t[0], upper, hermitian);
  }
};

void sytrs(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool upper, bool hermitian) {
  const Tensor factors = for_each_of(b, ld.mT(), 2).mT();
  // A pivot that is too wide for an int must stay a bad one.
  const Tensor narrow = pivots.to(at::kLong).clamp(-INT_MAX, INT_MAX).to(at::kInt);
  launch_host_task(Sytrs{upper, hermitian}, problems("ldl_solve", kDirect, factors, b),
                   {updates(b), reads(factors), reads(for_each_of(b, narrow, 1))});
}

// Triangular systems

struct Trsm {
  static constexpr auto kName = "Trsm";
  bool left, upper, unit;
  TransposeType transpose;

  void operator()(Views t) const {
    native::triangular_solve_stub.DEFAULT(t[1], t[0], left, upper, transpose, unit);
  }
};

// The front end has folded the lazy bits, and a row-major `a`, into the flags.
void trsm(const Tensor& a, const Tensor& b, bool left, bool upper, TransposeType transpose,
          bool unit) {
  launch_host_task(Trsm{left, upper, unit, transpose}, problems("triangular_solve", kDirect, a, b),
                   {updates(b), reads(a)});
}

// QR

struct Geqrf {
  static constexpr auto kName = "Geqrf";

  void operator()(Views t) const { native::geqrf_stub.DEFAULT(t[0], t[1]); }
};

void geqrf(const Tensor& a, const Tensor& tau) {
  launch_host_task(Geqrf{}, problems("geqrf", kDirect, a), {updates(a), writes(tau)});
}

struct Orgqr {
  static constexpr auto kName = "Orgqr";

  void operator()(Views t) const { native::orgqr_stub.DEFAULT(t[0], t[1]); }
};

Tensor& orgqr(Tensor& a, const Tensor& tau) {
  launch_host_task(Orgqr{}, problems("orgqr", kDirect, a), {updates(a), reads(tau)});
  return a;
}

struct Ormqr {
  static constexpr auto kName = "Ormqr";
  bool left, transpose;

  void operator()(Views t) const { native::ormqr_stub.DEFAULT(t[1], t[2], t[0], left, transpose); }
};

// LAPACK writes to the reflectors and restores them, which another stream could see.
void ormqr(const Tensor& reflectors, const Tensor& tau, const Tensor& c, bool left,
           bool transpose) {
  launch_host_task(Ormqr{left, transpose}, problems("ormqr", kDirect, reflectors, c),
                   {updates(c), updates(column_major_copy(reflectors)), reads(tau)});
}

struct Gels {
  static constexpr auto kName = "Gels";
  double rcond;
  char driver[6];

  void operator()(Views t) const {
    // gelsd finds the same solution, but refuses a matrix that is not finite.
    if (kGelsyGetsGarbage && driver == std::string_view("gelsy") &&
        t[0].isfinite().all().item<bool>()) {
      at::DimVector sizes(t[0].sizes().slice(0, t[0].dim() - 2));
      sizes.push_back(std::min(t[0].size(-2), t[0].size(-1)));
      Tensor unused = t[0].new_empty(sizes, c10::toRealValueType(t[0].scalar_type()));
      return native::lstsq_stub.DEFAULT(t[0], t[1], t[2], unused, t[4], rcond, "gelsd");
    }
    native::lstsq_stub.DEFAULT(t[0], t[1], t[2], t[3], t[4], rcond, driver);
  }
};

// Eigenvalues and singular values

struct Syevd {
  static constexpr auto kName = "Syevd";
  bool upper, with_vectors;

  void operator()(Views t) const {
    native::linalg_eigh_stub.DEFAULT(t[1], t[0], t[2], upper, with_vectors);
  }
};

void syevd(const Tensor& values, const Tensor& a, const Tensor& info, bool upper,
           bool with_vectors) {
  launch_host_task(Syevd{upper, with_vectors}, problems("linalg_eigh", kIterative, a),
                   {updates(a), writes(values), updates(info)});
}

struct Geev {
  static constexpr auto kName = "Geev";

  void operator()(Views t) const {
    native::linalg_eig_stub.DEFAULT(t[1], t[2], t[3], t[0], t[2].defined());
  }
};

// MKL can crash on a matrix that is not finite. linalg.eig refuses one, but linalg.eigvals does
// not.
void geev(Tensor& values, Tensor& vectors, Tensor& info, const Tensor& a, bool with_vectors) {
  const Batch batch = problems("linalg_eig", kIterative, a);
  if (a.numel() == 0) return;
  const Tensor is_bad = ~a.isfinite().flatten(-2).all(-1, /*keepdim=*/true);
  launch_host_task(
      Geev{}, batch,
      {reads(column_major_copy(a).masked_fill_(is_bad.unsqueeze(-1), 0)), writes(values),
       with_vectors ? writes(vectors) : Operand(), writes(info.view(batch_sizes(a)))});
  values.masked_fill_(is_bad, NAN);
}

// For a real matrix, LAPACK packs a conjugate pair of vectors u + iv and u - iv as columns u and v.
void unpack_eigenvectors(const Tensor& vectors, const Tensor& values, const Tensor& packed) {
  const Tensor height = at::imag(values).unsqueeze(-2);
  const Tensor is_first = height > 0, is_second = height < 0;
  const Tensor real = at::where(is_second, packed.roll(1, -1), packed);
  const Tensor imag = at::where(is_first, packed.roll(-1, -1), at::where(is_second, -packed, 0));
  vectors.copy_(at::complex(real, imag));
}

struct Gesdd {
  static constexpr auto kName = "Gesdd";
  bool full_matrices;

  void operator()(Views t) const {
    native::svd_stub.DEFAULT(t[0], full_matrices, t[1].defined(), {}, t[1], t[2], t[3], t[4]);
  }
};

void gesdd(const Tensor& a, bool full_matrices, bool with_vectors,
           const std::optional<std::string_view>& /*driver*/, const Tensor& u, const Tensor& s,
           const Tensor& vh, const Tensor& info) {
  launch_host_task(Gesdd{full_matrices}, problems("linalg_svd", kIterative, a),
                   {reads(column_major(a)), with_vectors ? writes(u) : Operand(), writes(s),
                    with_vectors ? writes(vh) : Operand(), writes(info)});
}

}  // namespace

void potri(const Tensor& factors, const Tensor& info, bool upper) {
  launch_host_task(Potri{upper}, problems("cholesky_inverse", kDirect, factors),
                   {updates(factors), writes(info)});
}

void gels(const Tensor& a, const Tensor& b, const Tensor& rank, const Tensor& singular_values,
          const Tensor& info, double rcond, std::string_view driver) {
  Gels routine{rcond, {}};
  driver.copy(routine.driver, sizeof(routine.driver) - 1);
  const Method method = singular_values.defined() ? kIterative : kDirect;
  launch_host_task(routine, problems("linalg_lstsq", method, a, b),
                   {updates(a), updates(b), writes(rank), writes(singular_values), writes(info)});
}

}  // namespace mapdev::ops

namespace at::native {

REGISTER_PRIVATEUSE1_DISPATCH(cholesky_stub, &mapdev::ops::potrf)
REGISTER_PRIVATEUSE1_DISPATCH(lu_factor_stub, &mapdev::ops::getrf)
REGISTER_PRIVATEUSE1_DISPATCH(lu_solve_stub, &mapdev::ops::getrs)
REGISTER_PRIVATEUSE1_DISPATCH(ldl_factor_stub, &mapdev::ops::sytrf)
REGISTER_PRIVATEUSE1_DISPATCH(ldl_solve_stub, &mapdev::ops::sytrs)
REGISTER_PRIVATEUSE1_DISPATCH(triangular_solve_stub, &mapdev::ops::trsm)
REGISTER_PRIVATEUSE1_DISPATCH(geqrf_stub, &mapdev::ops::geqrf)
REGISTER_PRIVATEUSE1_DISPATCH(orgqr_stub, &mapdev::ops::orgqr)
REGISTER_PRIVATEUSE1_DISPATCH(ormqr_stub, &mapdev::ops::ormqr)
REGISTER_PRIVATEUSE1_DISPATCH(linalg_eigh_stub, &mapdev::ops::syevd)
REGISTER_PRIVATEUSE1_DISPATCH(linalg_eig_stub, &mapdev::ops::geev)
REGISTER_PRIVATEUSE1_DISPATCH(linalg_eig_make_complex_eigenvectors_stub,
                              &mapdev::ops::unpack_eigenvectors)
REGISTER_PRIVATEUSE1_DISPATCH(svd_stub, &mapdev::ops::gesdd)

}  // namespace at::native
