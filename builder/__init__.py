"""Builds the native libraries with ninja, for setup.py and for `make`.

torch.utils.cpp_extension builds one library with one set of flags. We need a library for each
instruction set, and precompiled headers to keep the build short.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import codegen
from builder.ninja_file import render_ninja_file
from builder.toolchain import BuildError, Toolchain

ROOT = Path(__file__).resolve().parent.parent


def build(package: Path) -> list[Path]:
    """Build what has changed, copy it into the folder `package`, and return the files there."""
    toolchain = Toolchain.detect()
    folder = Path("build", toolchain.tag)  # Relative to ROOT, where ninja runs.
    try:
        generated = codegen.generate(ROOT)
    except codegen.OpListError as error:
        raise BuildError(str(error)) from None
    generated["build.json"] = json.dumps({"version": 1, "torch": toolchain.torch_version}) + "\n"
    for name, text in generated.items():
        _write_if_changed(ROOT / folder / "generated" / name, text)

    files, libraries = render_ninja_file(ROOT, folder, toolchain, list(generated))
    for path, text in files.items():
        _write_if_changed(ROOT / path, text)
    jobs = os.environ.get("MAX_JOBS") or str(len(os.sched_getaffinity(0)))
    command = [toolchain.ninja, "-f", str(folder / "build.ninja"), "-j", jobs, "-k", "0"]
    if subprocess.run(command, cwd=ROOT, check=False).returncode != 0:
        raise BuildError("the C++ build failed; the compiler's messages are above.")

    data = [folder / "generated" / name for name in generated if name.endswith(".json")]
    return _install([ROOT / path for path in libraries + data], package)


def _write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _install(files: list[Path], package: Path) -> list[Path]:
    targets = [package / ("" if f.name.startswith("_C.") else "lib") / f.name for f in files]
    # A kernel library left by another build would be picked up with this one's front ends.
    for stale in set(package.glob("lib/*")) - set(targets):
        stale.unlink()
    for file, target in zip(files, targets, strict=True):
        if target.exists() and target.stat().st_mtime_ns == file.stat().st_mtime_ns:
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)  # Writing over a loaded library would crash its process.
        shutil.copy2(file, target)
    return targets
