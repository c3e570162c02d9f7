"""Describes the build to ninja. It makes these files:

libmapdrv.so                  the driver, which links with nothing of PyTorch
libmapdev_kernels_<isa>.so    the module of kernels, once for each instruction set
libmapdev.so                  the plugin: the runtime, the ops and the collectives
_C.<python>.so                its Python bindings
disguise/_native.<python>.so  what --as-cuda and --dry-run cannot do in Python
"""

import os
import shlex
import sysconfig
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from builder.toolchain import Toolchain

_RULES = """\
rule precompile
  command = $cxx $flags -MMD -MF $out.d -x c++-header $in -o $out
  depfile = $out.d
  deps = gcc
  description = Precompiling $label
rule compile
  command = $cxx $flags -MMD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
  description = Compiling $label
rule link
  command = $cxx -shared $in $flags -o $out
  description = Linking $label
"""

_COMMON = "-std=c++20 -fPIC -fno-plt -pthread -DNDEBUG -Wall -Wno-psabi -Icsrc"
_HOST = "-DAT_PER_OPERATOR_HEADERS -fvisibility-inlines-hidden -fno-semantic-interposition"
# Nothing here changes a result: contraction is off, so only an explicit fma() is fused.
_KERNELS = (
    "-O2 -falign-loops=32 -fvisibility=hidden -fwrapv -fno-strict-aliasing "
    "-ffp-contract=off -fno-math-errno -fno-trapping-math"
)
_STRICT = "-pthread -ldl -Wl,--no-undefined"
# GCC takes each file of a bundle for a header and warns of its anonymous namespace, and it sees
# uninitialised values in its own AVX-512 intrinsics.
_GCC = "-Wno-subobject-linkage -Wno-maybe-uninitialized -Wno-uninitialized"
# Clang would warn that the one C function of a module returns a C++ type.
_CLANG = "-Wno-return-type-c-linkage"
# What Clang does at -O2 unasked.
_GCC_KERNELS = "-fvect-cost-model=dynamic -funswitch-loops"


def render_ninja_file(
    root: Path, folder: Path, toolchain: Toolchain, generated: list[str]
) -> tuple[dict[Path, str], dict[Path, str]]:
    """Return the files to write, and what they build with the folder of each in the package.

    Paths are relative to `root`.
    """
    graph = _Graph(folder)

    def written(pattern: str) -> list[Path]:
        return sorted(path.relative_to(root) for path in root.glob(f"csrc/{pattern}"))

    def made(prefix: str) -> list[Path]:
        return [folder / "generated" / name for name in generated if name.startswith(prefix)]

    include, lib = _quote(toolchain.torch / "include"), _quote(toolchain.torch / "lib")
    common = f"{_COMMON} {_CLANG if toolchain.is_clang else _GCC} -isystem {include}"
    common += f" {_escape(os.environ.get('CXXFLAGS', ''))}"
    host = f"{common} {_HOST}"
    # These resolve to the libraries that `import torch` has already loaded.
    torch = f"-L{lib} -ltorch_cpu -lc10 {_escape(os.environ.get('LDFLAGS', ''))}"

    sources = graph.bundle(written("driver/**/*.cpp"), unit="driver")
    driver = graph.link(
        "libmapdrv.so",
        graph.compile("host", sources, f"{common} -O2 -fno-semantic-interposition"),
        f"{_escape(os.environ.get('LDFLAGS', ''))} {_STRICT} -Wl,-soname,libmapdrv.so "
        "-Wl,--version-script=csrc/driver/exports.map",
    )

    # Front ends and wrappers mostly call into PyTorch, so optimising them harder buys little.
    aten = graph.precompile("host", "ops/precompiled.h", f"{host} -O1")
    kineto = f"-DUSE_KINETO -DFMT_HEADER_ONLY -isystem {include}/kineto"
    # The precompiled header is of no use here: GCC crashes if the levels of optimisation differ.
    on_every_launch = written("ops/support/*.cpp")
    units = graph.bundle(on_every_launch)
    units += graph.bundle(written("runtime/*.cpp") + written("compiler/*.cpp"), unit="runtime")
    objects = graph.compile("host", units, f"{host} {kineto} -O2")
    sources = [
        path for path in written("ops/*/*.cpp") + made("ops/") if path not in on_every_launch
    ]
    objects += graph.compile("host", graph.bundle(sources), f"{host} -O1", aten)
    objects += graph.compile(
        "host", graph.bundle(written("distributed/*.cpp")), f"{host} -O1", aten
    )
    strict = f"{torch} {_STRICT}"
    plugin = graph.link(
        "libmapdev.so",
        [*objects, driver],
        f"{strict} -Wl,-soname,libmapdev.so -Wl,-Bsymbolic-functions {_rpath('.')}",
    )

    python = f"{host} -fvisibility=hidden -isystem {_quote(sysconfig.get_path('include'))}"
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    objects = graph.compile("host", graph.bundle(written("python/*.cpp")), f"{python} -O1", aten)
    bindings = graph.link(
        f"_C{suffix}", [*objects, plugin, driver], f"{torch} -ltorch_python {_rpath('lib')}"
    )
    objects = graph.compile("host", graph.bundle(written("disguise/*.cpp")), f"{python} -O1", aten)
    disguise = graph.link(
        f"_native{suffix}", [*objects, plugin, driver], f"{torch} -ltorch_python {_rpath('../lib')}"
    )

    places = {driver: "lib", plugin: "lib", bindings: "", disguise: "disguise"}
    kernels = f"{common} {_KERNELS} {'' if toolchain.is_clang else _GCC_KERNELS}"
    for isa, isa_flags in toolchain.isa_flags.items():
        flags = f"{kernels} {isa_flags}"
        header = graph.precompile(isa, "kernels/precompiled.h", flags)
        # Generated kernels link with the module, for what the compiler's folders have prebuilt.
        sources = written("kernels/*/*.cpp") + made("kernels/") + written("compiler/*/*.cpp")
        name = f"libmapdev_kernels_{isa}.so"
        objects = graph.compile(isa, sources, flags, header)
        places[graph.link(name, objects, f"{strict} -Wl,-soname,{name}")] = "lib"

    preamble = f"builddir = {folder}\ncxx = {_escape(toolchain.compiler)}\n{_RULES}"
    return graph.files | {folder / "build.ninja": preamble + "".join(graph.steps)}, places


def _escape(text: str) -> str:
    return text.replace("$", "$$")


def _rpath(folder: str) -> str:
    return f"-Wl,-rpath,{_quote(f'$ORIGIN/{folder}')}"


def _quote(path: Path | str) -> str:
    return _escape(shlex.quote(str(path)))


class _Graph:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.steps: list[str] = []
        self.files: dict[Path, str] = {}

    def bundle(self, sources: list[Path], unit: str | None = None) -> list[Path]:
        """Make one translation unit of each folder, with the generated file of the same name, or
        else one `unit` of all.

        Even precompiled, ATen's headers cost each unit three seconds of template instantiation.
        """
        units: dict[Path, str] = defaultdict(str)
        for source in sources:
            if source.is_relative_to(self.folder):
                name, member = source.stem, ".." / source.relative_to(self.folder)
            else:
                name, member = source.parent.name, source.relative_to("csrc")
            units[self.folder / "bundles" / f"{unit or name}.cpp"] += f'#include "{member}"\n'
        self.files |= units
        return list(units)

    def precompile(self, variant: str, header: str, flags: str) -> Path:
        # The compiler looks for header.gch in each include folder before it looks for the header.
        output = self.folder / variant / "precompiled" / f"{header}.gch"
        return self._add("precompile", output, f"csrc/{header}", flags, f"{header} ({variant})")

    def compile(
        self, variant: str, sources: Iterable[Path], flags: str, header: Path | None = None
    ) -> list[Path]:
        after = ""
        if header:
            precompiled = self.folder / variant / "precompiled"
            name = header.relative_to(precompiled).with_suffix("")
            flags, after = f"-I{precompiled} {flags} -Winvalid-pch -include {name}", f" | {header}"
        objects = []
        for source in sources:
            name = source.relative_to(self.folder if self.folder in source.parents else "csrc")
            output = self.folder / variant / name.with_suffix(".o")
            objects.append(
                self._add("compile", output, f"{source}{after}", flags, f"{name} ({variant})")
            )
        return objects

    def link(self, name: str, inputs: list[Path], flags: str) -> Path:
        return self._add("link", self.folder / name, " ".join(map(str, inputs)), flags, name)

    def _add(self, rule: str, output: Path, inputs: str, flags: str, label: str) -> Path:
        self.steps.append(
            f"build {output}: {rule} {inputs}\n  flags = {flags}\n  label = {label}\n"
        )
        return output
