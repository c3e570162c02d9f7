"""The generator, on a small project of its own. EXPECTTEST_ACCEPT=1 rewrites the snapshots."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
import yaml
from expecttest import assert_expected_inline

import codegen
from support import ROOT

SOURCES = {
    "kernels/pointwise/activation.h": "struct Softplus {\n};\nstruct Less {\n};\n",
    "kernels/pointwise/arithmetic.h": (
        "struct Add {\n  Scalar alpha;\n\n  V operator()(V a, V b) const {}\n};\n"
        "struct Addcdiv {\n  V operator()(V x, V a, V b) const {}\n};\n"
    ),
    "kernels/matmul/gemm.cpp": "void run(const Gemm& args, Operands operands) {}\n",
    "ops/sparse/sums.cpp": "Tensor& add_out_sparse(...) {}\n",
    "ops/matmul/matmul.cpp": (
        "namespace {\nvoid bmm() {}\n}  // namespace\nvoid mm(...) {}\nTensor dot(...) {}\n"
        "Tensor addbmm(...) {}\n"
    ),
}
GOOD = "  - {op: mm, tier: kernel, kernel: Gemm, dtypes: numeric}"


@pytest.fixture
def generate(tmp_path):
    for name, text in SOURCES.items():
        (tmp_path / "csrc" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "csrc" / name).write_text(text)

    def run(*entries, header="version: 1\nops:", encoding="utf-8", newline="\n"):
        text = "\n".join([header, *entries]) + "\n"
        (tmp_path / "ops.yaml").write_text(text, encoding=encoding, newline=newline)
        return codegen.generate(tmp_path)

    return run


def function(text, name):
    return re.search(rf"^[^\n]* {name}\(.*?^}}$", text, re.MULTILINE | re.DOTALL)[0]


def test_a_structured_pointwise_op_needs_only_its_functor(generate):
    files = generate("  - {op: softplus, tier: kernel, kernel: Softplus, dtypes: floating}")
    assert_expected_inline(
        function(files["ops/pointwise.cpp"], "wrap_softplus"),
        """\
at::Tensor wrap_softplus(const at::Tensor & self, const at::Scalar & beta, const at::Scalar & threshold) {
  const runtime::OpScope scope("aten::softplus", device_among(self));
  Structured<at::meta::structured_softplus> op(Variant::Functional, {});
  op.meta(self, beta, threshold);
  check_dtype("softplus", op.common_dtype(), kFloating);
  launch_pointwise<struct Softplus>(op, {at::Scalar(beta), at::Scalar(threshold)});
  return op.outputs.finish(0);
}""",
    )
    assert_expected_inline(
        files["kernels/pointwise_activation.cpp"],
        """\
// Generated from ops.yaml. Do not edit.
#include "kernels/engine/pointwise.h"
#include "kernels/pointwise/activation.h"

namespace mapdev::kernels {

void runSoftplus(const Launch& launch) { pointwise<Softplus, float, double>(launch); }

}  // namespace mapdev::kernels
""",
    )


def test_an_unstructured_pointwise_op_gets_an_iterator(generate):
    files = generate("  - {op: isnan, tier: kernel, kernel: Less, dtypes: all, result: bool}")
    assert_expected_inline(
        function(files["ops/pointwise.cpp"], "wrap_isnan"),
        """\
at::Tensor wrap_isnan(const at::Tensor & self) {
  const runtime::OpScope scope("aten::isnan", device_among(self));
  static Shortcut shortcut;
  if (shortcut.is_open({self})) return shortcut.run(kernel_for<struct Less>(), {self}, {});
  const PointwiseIterator iter(Result::Bool, at::Tensor(), {self});
  launch_pointwise<struct Less>(iter, {});
  shortcut.learn({self}, iter);
  return iter.output();
}""",
    )


def test_a_foreach_op_needs_only_its_functor(generate):
    files = generate("  - {op: _foreach_add.List, tier: kernel, kernel: Add, dtypes: real}")
    assert_expected_inline(
        function(files["ops/optim.cpp"], "wrap__foreach_add_List"),
        """\
::std::vector<at::Tensor> wrap__foreach_add_List(at::TensorList self, at::TensorList other, const at::Scalar & alpha) {
  const runtime::OpScope scope("aten::_foreach_add.List", device_among(self, other));
  constexpr ListOp op{kernel_for<struct Add>, kFloating | kIntegral, 2, /*rounds_field=*/true};
  return op(at::native::foreach_tensor_add_list_kernel_slow, self, other, alpha);
}""",
    )
    assert "foreach_tensor_add_list_kernel_slow_, self" in function(
        files["ops/optim.cpp"], "wrap__foreach_add__List"
    )


def test_a_foreach_op_with_a_tensor_of_scalars_follows_its_other_forms(generate):
    files = generate(
        "  - {op: _foreach_addcdiv.Tensor, tier: kernel, kernel: Addcdiv, dtypes: all}",
        "  - {op: _foreach_addcdiv.Scalar, tier: kernel, kernel: Addcdiv, dtypes: floating}",
    )
    assert_expected_inline(
        function(files["ops/optim.cpp"], "wrap__foreach_addcdiv__Tensor"),
        """\
void wrap__foreach_addcdiv__Tensor(at::TensorList self, at::TensorList tensor1, at::TensorList tensor2, const at::Tensor & scalars) {
  const runtime::OpScope scope("aten::_foreach_addcdiv_.Tensor", device_among(self, tensor1, tensor2, scalars));
  constexpr ListOp op{kernel_for<struct Addcdiv>, kFloating, 3};
  return op(at::native::foreach_tensor_addcdiv_scalarlist_slow_, self, tensor1, tensor2, at::native::convert_tensor_to_scalar_list(scalars, self.size()));
}""",
    )


@pytest.mark.parametrize(
    ("op", "dtypes", "problem"),
    [
        ("_foreach_abs", "real", "Add takes 2 input"),
        ("_foreach_addcdiv.Scalar", "real", "Add takes 2 input"),
        ("_foreach_add.Tensor", "all", "dtypes of its launch, here or on _foreach_add.Scalar"),
    ],
)
def test_a_foreach_op_that_cannot_be_one_launch_is_reported(generate, op, dtypes, problem):
    with pytest.raises(codegen.OpListError, match=f"ops.yaml:3: .*{problem}"):
        generate(f"  - {{op: {op}, tier: kernel, kernel: Add, dtypes: {dtypes}}}")


def test_a_front_end_serves_every_form(generate):
    files = generate(GOOD, "  - {op: addbmm, tier: kernel, kernel: Gemm, dtypes: real}")
    assert_expected_inline(
        function(files["ops/matmul.cpp"], "wrap_mm_out"),
        """\
at::Tensor & wrap_mm_out(const at::Tensor & self, const at::Tensor & mat2, at::Tensor & out) {
  const runtime::OpScope scope("aten::mm.out", device_among(self, mat2, out));
  std::optional<at::Device> common;
  c10::impl::check_and_update_common_device(common, self, "mm.out", "self");
  c10::impl::check_and_update_common_device(common, mat2, "mm.out", "mat2");
  c10::impl::check_and_update_common_device(common, out, "mm.out", "out");
  Structured<at::meta::structured_mm> op(Variant::Out, {out});
  op.meta(self, mat2);
  check_dtype("mm", self.scalar_type(), kComplex | kFloating | kIntegral);
  ops::mm(self, mat2, op.maybe_get_output(0));
  op.outputs.finish(0);
  return out;
}""",
    )
    assert_expected_inline(
        function(files["ops/matmul.cpp"], "wrap_addbmm_"),
        """\
at::Tensor & wrap_addbmm_(at::Tensor & self, const at::Tensor & batch1, const at::Tensor & batch2, const at::Scalar & beta, const at::Scalar & alpha) {
  const runtime::OpScope scope("aten::addbmm_", device_among(self, batch1, batch2));
  std::optional<at::Device> common;
  c10::impl::check_and_update_common_device(common, self, "addbmm_", "self");
  c10::impl::check_and_update_common_device(common, batch1, "addbmm_", "batch1");
  c10::impl::check_and_update_common_device(common, batch2, "addbmm_", "batch2");
  check_dtype("addbmm", self.scalar_type(), kFloating | kIntegral);
  const auto computed = ops::addbmm(self, batch1, batch2, beta, alpha);
  return self.copy_(computed);
}""",
    )


def test_other_layouts_reuse_what_is_shared_and_leave_the_dense_files_alone(generate):
    files = generate(
        GOOD,
        "  - {op: add.Tensor, tier: composite, reuse: true,",
        "     layouts: [sparse_coo, sparse_compressed]}",
        "  - {op: bmm, layouts: nested, tier: host, reason: rare}",
    )
    text = files.pop("ops/layouts.cpp")
    assert_expected_inline(
        function(text, "wrap_sparse_compressed_add_Tensor"),
        """\
at::Tensor wrap_sparse_compressed_add_Tensor(const at::Tensor & self, const at::Tensor & other, const at::Scalar & alpha) {
  const runtime::OpScope scope("aten::add.Tensor", device_among(self, other));
  return at::native::add_sparse_csr(self, other, alpha);
}""",
    )
    assert "return ops::add_out_sparse(" in function(text, "wrap_sparse_coo_add_out")
    assert re.search(
        r'aten, NestedTensorPrivateUse1, m\) {\s+m.impl\("bmm", .*layout_fallback', text
    )
    manifest = json.loads(files.pop("ops.json"))
    assert list(manifest["ops"]) == ["aten::mm", "aten::mm.out"]
    assert manifest["layouts"]["sparse_coo"]["aten::add_.Tensor"]["tier"] == "composite"
    assert files.items() <= generate(GOOD).items()


def test_one_edit_sends_an_op_to_the_host(generate):
    files = generate("  - {op: mm, tier: host, reason: suspect, kernel: Gemm, dtypes: numeric}")
    assert_expected_inline(
        files["ops/host.cpp"],
        """\
// Generated from ops.yaml. Do not edit.
#include <torch/library.h>

#include "ops/support/wrapper.h"
#include "runtime/fallback.h"

namespace mapdev::ops {


namespace {

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) { m.fallback(torch::CppFunction::makeFromBoxedFunction<&runtime::host_fallback>()); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, m) {
  m.impl("mm", torch::CppFunction::makeFromBoxedFunction<&runtime::host_fallback>());
  m.impl("mm.out", torch::CppFunction::makeFromBoxedFunction<&runtime::host_fallback>());
}

}  // namespace
}  // namespace mapdev::ops
""",
    )
    assert json.loads(files["ops.json"])["ops"]["aten::mm.out"]["reason"] == "suspect"


@pytest.mark.parametrize(
    ("version", "listed"), [("2.9.1", "mm"), ("2.13.0+cpu", "dot"), ("2.14.0a0+git1f", "addbmm")]
)
def test_an_entry_may_be_for_some_versions_of_torch(generate, monkeypatch, version, listed):
    monkeypatch.setattr(codegen, "version", lambda _: version)
    files = generate(
        '  - {op: mm, tier: composite, torch: "<2.13"}',
        '  - {op: dot, tier: composite, torch: [">=2.13", "<2.14"]}',
        '  - {op: addbmm, tier: composite, torch: ">=2.14"}',
        '  - {op: op_of_the_future, tier: composite, torch: ">=9.0"}',
    )
    assert min(json.loads(files["ops.json"])["ops"]) == f"aten::{listed}"


def test_each_mistake_is_reported_with_its_line(generate):
    def message(*lines, **options):
        with pytest.raises(codegen.OpListError) as caught:
            generate(*lines, **options)
        return str(caught.value)

    entries = [
        "{op: softplsu, tier: runtime}",
        "{op: add, tier: runtime}",
        "{op: mm, tier: host, reason: slow}",
        "{op: mm.out, tier: host, reason: slow}",
        "op:\n      - dot\n      - dot\n    tier: composite",
        "{op: softplus, tier: kernel, kernel: SoftPlus, dtypes: floating}",
        "{op: softplus, tier: kernel, dtypes: floating}",
        "{op: bmm, tier: kernel, kernel: Gemm, dtypes: floating}",
        "{op: linear, tier: kernel, kernel: Gemm, dtypes: floating}",
        "{op: bmm, tier: composite, reuse: true}",
        "{op: dot, tier: composite, kernel: Gemm}",
        "{op: dot, tier: host}",
        "{op: dot, tier: fast}",
        "{op: dot, tier: composite, dtypes: [floating, float]}",
        "{op: dot, tier: composite, dtype: floating}",
        "{op: dot, tier: composite, tier: host}",
        "{op: dot, tier: composite, waits: maybe}",
        "{op: dot, tier: composite, torch: 2.13}",
        '{op: dott, tier: composite, torch: ">=2.0"}',
        "{op: dot, tier: composite, layouts: csr}",
        "{op: mm, tier: composite, layouts: sparse_coo}",
        "{op: mm, tier: composite, layouts: [nested, dense]}",
        "{op: [], tier: composite}",
        "{op: dot, tier: composite",
        "dot",
    ]
    messages = [message(GOOD, f"  - {entry}") for entry in entries]
    messages += [
        message(GOOD, header="version: 2\nops:"),
        message(GOOD, header="ops:"),
        message(header=""),
        message(GOOD, "  # café", encoding="cp1252"),
    ]
    assert_expected_inline(
        "\n".join(messages),
        """\
ops.yaml:4: unknown op 'softplsu'. Did you mean softplus or softplus.out?
ops.yaml:4: add needs an overload: add.Tensor, add.out, add.Scalar, add.Scalar_out.
ops.yaml:4: mm is already decided by 'mm' at ops.yaml:3.
ops.yaml:4: mm is already decided by 'mm' at ops.yaml:3.
ops.yaml:6: dot is already decided by 'dot' at ops.yaml:5.
ops.yaml:4: unknown kernel 'SoftPlus'. Did you mean Softplus? Define `struct SoftPlus` in csrc/kernels/pointwise, or `void run(const SoftPlus&, Operands)` in another folder of csrc/kernels.
ops.yaml:4: an op in the kernel tier needs the key 'kernel'.
ops.yaml:4: bmm has no front end. Define `bmm` in a folder of csrc/ops.
ops.yaml:4: PyTorch builds linear and its gradient from other ops, and a kernel would remove that gradient. List those ops instead.
ops.yaml:4: the CPU and CUDA share no front end for bmm to reuse.
ops.yaml:4: an op in the composite tier has no kernel.
ops.yaml:4: an op in the host tier needs the key 'reason'.
ops.yaml:4: unknown tier 'fast'. Use one of: runtime, kernel, composite, library, host, absent.
ops.yaml:4: unknown dtype set 'float'. Use one of: bool, integral, floating, complex, unsigned, float8, complex32, real, numeric, standard, all.
ops.yaml:4: unknown key 'dtype'. Use one of: op, tier, kernel, dtypes, layouts, result, reuse, boxed, own_checks, mixes_devices, waits, reason, torch.
ops.yaml:4: the key 'tier' is given twice.
ops.yaml:4: unknown flag 'maybe'. Use one of: true, false.
ops.yaml:4: '2.13' is no bound on a version. Write "<2.14" or ">=2.14".
ops.yaml:4: unknown op 'dott'. Did you mean dot or vdot or dot.out?
ops.yaml:4: unknown layout 'csr'. Use one of: dense, sparse_coo, sparse_compressed, nested.
ops.yaml:4: mm has no front end. Define `mm_sparse` in a folder of csrc/ops.
ops.yaml:4: mm is already decided by 'mm' at ops.yaml:3.
ops.yaml:4: expected a single value.
ops.yaml:4: not valid YAML: while parsing a flow mapping, expected ',' or '}', but got '<stream end>'.
ops.yaml:4: expected a mapping with the keys op and tier.
ops.yaml:1: this build reads version 1 of the format, not '2'.
ops.yaml:1: the key 'version' is missing.
ops.yaml:1: the file is empty.
ops.yaml:4: not readable as text: invalid continuation byte. Save it as UTF-8.""",
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(generate, encoding):
    assert generate(GOOD, encoding=encoding, newline="\r\n") == generate(GOOD)


@pytest.mark.skipif(torch.__version__ >= "2.14", reason="the file is for the default torch")
def test_an_earlier_op_list_loads_whole(tmp_path):
    """It has no families, and its foreach ops had front ends."""
    (tmp_path / "csrc").symlink_to(ROOT / "csrc")
    shutil.copy(ROOT / "tests/fixtures/f8c7e5b/ops.yaml", tmp_path / "ops.yaml")
    files, current = codegen.generate(tmp_path), codegen.generate(ROOT)
    manifest = json.loads(files["ops.json"])
    loaded = set(manifest["ops"]).union(*manifest["layouts"].values())
    for entry in yaml.safe_load((tmp_path / "ops.yaml").read_text())["ops"]:
        names = entry["op"] if isinstance(entry["op"], list) else [entry["op"]]
        assert {f"aten::{name}" for name in names} <= loaded
    name = "wrap__foreach_div_Tensor"
    assert function(files["ops/optim.cpp"], name) == function(current["ops/optim.cpp"], name)


def test_a_mistake_stops_the_build(tmp_path):
    for folder in ("builder", "codegen", "csrc"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    lines = [*(ROOT / "ops.yaml").read_text().splitlines(), "  - {op: no_such_op, tier: runtime}"]
    (tmp_path / "ops.yaml").write_text("\n".join(lines))
    command = [sys.executable, "-m", "builder"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: ops.yaml:{len(lines)}: unknown op 'no_such_op'.")
    assert not (tmp_path / "build").exists()
