"""A fast, deterministic, trace-driven, cycle-level GPU simulator.

Each function is the `warpclock` command of its name, and its result has the keys of that command's JSON.
"""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from . import _native
from ._native import Error
from ._request import Path, Settings, Value, job, pairs, paths, typed
from .results import CacheResult, Explanation, Prediction, Result, RunResult, SweepResult, Trace

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "CacheResult", "Error", "Explanation", "Prediction", "Result", "RunResult", "Settings", "SweepResult", "Trace",
    "cache", "explain", "predict", "run", "sweep", "trace",
]  # fmt: skip
__version__ = _native.VERSION

Error.partial = None
_is_program = os.path.basename(sys.argv[0]) == "warpclock"
_launcher = os.path.abspath(sys.argv[0]) if _is_program else os.path.join(sysconfig.get_path("scripts"), "warpclock")
_native.embed(_launcher, _native.__file__, sys.path)


def run(
    trace: Path,
    *,
    like: Path | None = None,
    detail: bool = False,
    source: Path | None = None,
    sample: float | None = None,
    store: Path | None = None,
    **settings: Unpack[Settings],
) -> RunResult:
    """Simulates a trace or a `.cu` file."""
    options = {"detail": detail, "sample": sample, "store": store}
    return RunResult._of(_native.run(job(settings, options, trace=trace, source=source), like))


def explain(trace: Path, **settings: Unpack[Settings]) -> Explanation:
    """Finds what limits each kernel, by relaxing one resource at a time and simulating."""
    return Explanation._of(_native.explain(job(settings, trace=trace)))


def cache(trace: Path, *, exact: bool = False, **settings: Unpack[Settings]) -> CacheResult:
    """Says why kernels miss in the L1 and L2, and what would help."""
    return CacheResult._of(_native.cache(job(settings, trace=trace), exact))


def predict(
    trace: Path, *, from_gpu: Path | None = None, calibration: Path | None = None, **settings: Unpack[Settings]
) -> Prediction:
    """Gives cycles from the interval model, calibrated by simulating `from_gpu` or read from `calibration`."""
    return Prediction._of(_native.predict(job(settings, trace=trace), from_gpu, calibration))


def sweep(
    traces: Path | Iterable[Path],
    vary: Mapping[str, Iterable[Value]],
    *,
    baseline: Mapping[str, Value] | None = None,
    per_kernel: bool = False,
    model: bool = False,
    from_gpu: Path | None = None,
    timings: bool = False,
    store: Path | None = None,
    jobs: int | None = None,
    slurm: Iterable[str] | None = None,
    **settings: Unpack[Settings],
) -> SweepResult:
    """Tries every combination of the values of `vary`. `slurm` has the options for `sbatch`, and may be empty."""
    fields = {
        "traces": paths(traces),
        "vary": [{"key": key, "values": [typed(value) for value in values]} for key, values in vary.items()],
        "baseline": pairs(baseline),
        "per_kernel": per_kernel,
        "model": model,
        "from": from_gpu,
        "timings": timings,
        "store": store,
        "jobs": jobs,
        "slurm": None if slurm is None else list(slurm),
    }
    return SweepResult._of(_native.sweep(job(settings, None, **fields)))


def trace(program: Path, output: Path, **settings: Unpack[Settings]) -> Trace:
    """Runs a `.cu` file or an executable without a GPU, with your rights, and writes its trace to a `.wct`."""
    outcome, printed = _native.trace(job(settings, trace=program), output)
    return Trace._of(outcome, path=os.fspath(output), stdout=printed)
