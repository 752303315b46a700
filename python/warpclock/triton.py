"""Triton kernels without a GPU: their launches are caught, executed on the host, and simulated."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest import mock

import numpy
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from . import _native
from ._request import Path, Settings, job
from .results import RunResult

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Simulation", "simulate"]

_Parameter = bytes | tuple[int, int, int]
# The layout of each of Triton's scalar types, as `struct` names it.
_SCALARS = {
    "i1": "b", "i8": "b", "i16": "h", "i32": "i", "i64": "q", "u1": "B", "u8": "B", "u16": "H", "u32": "I", "u64": "Q",
    "fp16": "e", "fp32": "f", "fp64": "d",
}  # fmt: skip
_NULL = bytes(8)


class Simulation:
    """What `simulate` gives."""

    result: RunResult
    """The run of every launch, once the `with` block has ended."""


@contextmanager
def simulate(trace: Path | None = None, **settings: Unpack[Settings]) -> Iterator[Simulation]:
    """Runs the kernels that the block launches, on NumPy arrays or CPU tensors. `trace` is a `.wct` to keep."""
    launch = JITFunction.run

    def run(function: Any, *arguments: Any, **named: Any) -> Any:
        return launch(function, *map(_as_tensor, arguments), **{key: _as_tensor(one) for key, one in named.items()})

    simulation, device = Simulation(), _Driver(job(settings, trace=""), trace)
    with mock.patch.object(JITFunction, "run", run), mock.patch.object(driver, "_active", device):
        yield simulation
    simulation.result = RunResult._of(device.capture.finish())


class _Array:
    """A NumPy array, as Triton expects a tensor."""

    def __init__(self, array: numpy.ndarray[Any, Any]) -> None:
        self.array, self.dtype = array, array.dtype

    def data_ptr(self) -> int:
        return int(self.array.ctypes.data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array, name)


def _as_tensor(argument: Any) -> Any:
    if type(argument) in (tuple, list):
        return tuple(map(_as_tensor, argument))
    if isinstance(argument, numpy.generic):
        return argument.item()
    return _Array(argument) if isinstance(argument, numpy.ndarray) else argument


def _pointer(tensor: Any) -> _Parameter:
    """Where a tensor starts, and the memory that its elements span."""
    if isinstance(tensor, _Array):
        start, end = numpy.lib.array_utils.byte_bounds(tensor.array)
        return tensor.data_ptr(), start, end if tensor.array.size else start
    tensor = getattr(tensor, "base", tensor) if not hasattr(tensor, "untyped_storage") else tensor
    if isinstance(tensor, _Array):
        return _pointer(tensor)
    if not hasattr(tensor, "untyped_storage") or tensor.device.type != "cpu":
        raise _native.Error(f"a buffer must be a NumPy array or a tensor on the CPU, not {type(tensor).__name__}")
    storage = tensor.untyped_storage()
    return tensor.data_ptr(), storage.data_ptr(), storage.data_ptr() + storage.nbytes()


def _parameters(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[_Parameter]:
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield from _parameters(kind, value)
        elif kind.startswith("*"):
            yield _NULL if value is None else _pointer(value)
        elif kind == "bf16":
            yield struct.pack("<f", value)[2:]
        elif kind in _SCALARS:
            yield struct.pack("<" + _SCALARS[kind], value)
        elif kind != "constexpr":
            raise _native.Error(f"a kernel's argument of the type {kind} is not supported")


class _Launcher:
    """Triton keeps one for each compiled kernel, across simulations."""

    def __init__(self, source: Any, metadata: Any) -> None:
        self.kinds, self.metadata = list(source.signature.values()), metadata

    def __call__(self, x: int, y: int, z: int, _stream: int, code: tuple[bytes, str], *rest: Any) -> None:
        if x * y * z == 0:
            return
        about, device = self.metadata, driver.active
        # Every kernel has two more parameters, for scratch memory.
        each = (about.global_scratch_size, about.profile_scratch_size)
        scratch = [_Array(numpy.zeros(x * y * z * about.num_ctas * size, "u1")) if size else None for size in each]
        parameters = list(_parameters([*self.kinds, "*u8", "*u8"], [*rest[4:], *scratch]))
        if code not in device.kernels:
            device.kernels[code] = device.capture.load(*code)
        grid, sizes = (x * about.num_ctas, y, z), (32 * about.num_warps, about.num_ctas, about.shared)
        flags = (about.launch_cooperative_grid, about.launch_pdl)
        sys.stdout.write(device.capture.launch(device.kernels[code], grid, sizes, flags, parameters))


class _Driver:
    """What Triton asks of a device."""

    launcher_cls = _Launcher

    def __init__(self, request: str, trace: Path | None) -> None:
        self.request, self.capture = request, _native.Capture(request, trace)
        self.kernels: dict[tuple[bytes, str], int] = {}
        properties = {"max_shared_mem": self.capture.shared_bytes, "multiprocessor_count": self.capture.sm_count}
        self.utils = SimpleNamespace(
            get_device_properties=lambda _device: {**properties, "warpSize": 32},
            # With no module, Triton has nothing to unload when this driver is gone.
            load_binary=lambda name, cubin, _shared, _device: (None, (cubin, name), 0, 0, 1024),
        )

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.capture.architecture, 32)

    def get_current_device(self) -> int:
        # Triton keeps compiled kernels by this number, so GPUs that need other code have other numbers.
        return self.capture.architecture << 32 | self.capture.shared_bytes

    def get_current_stream(self, _device: int) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return sys.modules["torch"].device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _benchmark


def _benchmark(call: Callable[[], None], *, quantiles: Sequence[float]) -> list[float]:
    """An autotuner's trial: its simulated milliseconds, on a GPU of its own."""
    device = _Driver(driver.active.request, None)
    with mock.patch.object(driver, "_active", device):
        call()
    kernels = RunResult._of(device.capture.finish()).kernels
    return [sum(kernel.duration_ns for kernel in kernels) / 1e6] * len(quantiles)
