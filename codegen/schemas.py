"""ATen's op schemas, from the torchgen that comes with the installed PyTorch."""

from functools import cache
from pathlib import Path

import torchgen
from torchgen.gen import get_grouped_native_functions, parse_native_yaml
from torchgen.model import DispatchKey, NativeFunction, NativeFunctionsGroup


class Schemas:
    def __init__(self) -> None:
        folder = Path(torchgen.__file__).parent / "packaged/ATen/native"
        parsed = parse_native_yaml(str(folder / "native_functions.yaml"), str(folder / "tags.yaml"))
        self._backends = parsed.backend_indices
        self.functions = {str(f.func.name): f for f in parsed.native_functions}
        self._groups = {
            f.func.name: group
            for group in get_grouped_native_functions(parsed.native_functions)
            if isinstance(group, NativeFunctionsGroup)
            for f in group.functions()
        }

    def group(self, f: NativeFunction) -> NativeFunctionsGroup | None:
        """The functional, in-place and out= forms of one op."""
        return self._groups.get(f.func.name)

    def structured_group(self, f: NativeFunction) -> NativeFunctionsGroup | None:
        group = self.group(f)
        return group if group and (f.structured or f.structured_delegate) else None

    def forms(self, f: NativeFunction) -> list[NativeFunction]:
        """`f`, and those of its other forms that PyTorch leaves to each backend."""
        group = self.group(f)
        return [
            form
            for form in (group.functions() if group else [f])
            if form is f or form.structured_delegate or self.has_backend_kernel(form)
        ]

    def has_backend_kernel(self, f: NativeFunction) -> bool:
        return any(self._backends[key].has_kernel(f) for key in (DispatchKey.CPU, DispatchKey.CUDA))

    def shared_kernel(self, f: NativeFunction) -> str | None:
        """The function in at::native that serves both the CPU and CUDA, if one does."""
        group = self.structured_group(f)
        cpu, cuda = (
            self._backends[key].get_kernel(group.out if group else f)
            for key in (DispatchKey.CPU, DispatchKey.CUDA)
        )
        return cpu.kernel if cpu and cuda and cpu.kernel == cuda.kernel else None


@cache
def load_schemas() -> Schemas:
    return Schemas()
