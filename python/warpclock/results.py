"""Results, whose attributes are the keys of the program's JSON. The commands' docs describe them."""

from __future__ import annotations

import functools
import json
import typing
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    import pandas
    from typing_extensions import Self


class Record:
    """A JSON object. `record["key"]` reads any key as plain JSON, also one that is not declared."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields

    def to_dict(self) -> dict[str, Any]:
        return self._fields

    def __getitem__(self, key: str) -> Any:
        return self._fields[key]

    def __repr__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in self._fields.items() if not isinstance(value, dict | list))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._fields})

    # Hidden from type checkers, which would otherwise accept any name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            kinds = _kinds(type(self))
            if name.startswith("_") or (name not in self._fields and name not in kinds):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
            self.__dict__[name] = value = _wrap(kinds.get(name), self._fields.get(name))
            return value


_kinds = functools.cache(typing.get_type_hints)


def _wrap(kind: Any, value: Any) -> Any:
    """`value` as the declared `kind`. The JSON leaves out what is empty."""
    container, inner = typing.get_origin(kind), typing.get_args(kind)
    if container is list:
        return [_wrap(inner[0], item) for item in value or []]
    if container is dict:
        return {key: _wrap(inner[1], item) for key, item in (value or {}).items()}
    kind = inner[0] if inner else kind
    return kind(value) if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Record) else value


class Origin(Record):
    version: str
    model: str
    trace: str
    options: dict[str, Any]
    base: str
    changes: dict[str, Any]
    gpu: dict[str, Any]


class Result(Record):
    """A command's whole result. `print` gives the program's text."""

    origin: Origin
    notes: list[str]
    _text: str
    _table: str

    @classmethod
    def _of(cls, outcome: _native.Outcome, **more: object) -> Self:
        result = cls({**json.loads(outcome.json()), **more})
        result._outcome = outcome
        if outcome.failure is not None:
            error = _native.Error(outcome.failure)
            error.partial = result
            raise error
        return result

    def to_pandas(self) -> pandas.DataFrame:
        """The table that `--csv` writes."""
        import pandas

        header, rows = json.loads(self._forms("table"))
        return pandas.DataFrame(rows, columns=header)

    def to_json(self) -> str:
        """What `--json` writes, for `diff`, `run --like` or `sweep --load`."""
        return json.dumps(self._fields)

    def __str__(self) -> str:
        return self._forms("text").rstrip()

    def _forms(self, name: str) -> str:
        return str(self.__dict__[f"_{name}"] if self._outcome is None else getattr(self._outcome, name)())

    # A result can be pickled, as for another process, without the library's own copy of it.
    _outcome: _native.Outcome | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"_fields": self._fields, "_table": self._forms("table"), "_text": self._forms("text")}


class CpiStack(Record):
    base: float
    mem_data: float
    mem_struct: float
    com_data: float
    com_struct: float
    control: float
    sync: float
    idle: float
    launch: float


class L1Traffic(Record):
    load_sectors: int
    load_hits: int
    store_sectors: int
    shared_wavefronts: int
    shared_accesses: int


class L2Traffic(Record):
    read_sectors: int
    read_hits: int
    write_sectors: int
    write_hits: int
    atomic_sectors: int
    fabric_sectors: int


class DramTraffic(Record):
    read_sectors: int
    write_sectors: int
    row_opens: int


class PipeUse(Record):
    instructions: int
    operations: int
    busy_cycles: float
    peak_share: float


class Latency(Record):
    count: int
    mean: float
    p50: int
    p90: int
    p99: int
    max: int


class Instruction(Record):
    pc: int
    opcode: str
    sass: str
    line: int | None
    source: str | None
    executions: int
    cpi_stack: CpiStack
    excess_sectors: int | None
    excess_wavefronts: int | None


class Launch(Record):
    id: int
    name: str


class Kernel(Launch):
    grid: list[int]
    block: list[int]
    stream: int
    cycles: int
    clock_mhz: float
    start_ns: float
    duration_ns: float
    warp_instructions: int
    thread_instructions: int
    blocks_per_sm: int
    occupancy: float
    occupancy_limit: str
    l1: L1Traffic
    l2: L2Traffic
    dram: DramTraffic
    miss_latency: Latency
    cpi_stack: CpiStack
    memory_stalls: dict[str, float]
    warp_states: dict[str, int]
    peak_shares: dict[str, float]
    pipes: dict[str, PipeUse]
    instructions: list[Instruction]


class Copy(Record):
    kind: str
    bytes: int
    stream: int
    start_ns: float
    duration_ns: float


class Sampling(Record):
    error_percent: float
    launches: int
    simulated: int


class RunResult(Result):
    gpu: str
    clock_mhz: float
    cycles: int
    elapsed_ns: float
    warp_instructions: int
    interrupted: bool
    kernels: list[Kernel]
    copies: list[Copy]
    sampling: Sampling | None
    host: dict[str, Any]


class Limit(Record):
    resource: str
    settings: list[str]
    cycles: int
    duration_ns: float
    saved: float


class KernelLimits(Launch):
    cycles: int
    duration_ns: float
    cpi_stack: CpiStack
    limits: list[Limit]


class Explanation(Result):
    gpu: str
    cycles: int
    runs: float
    kernels: list[KernelLimits]


class KernelPrediction(Launch):
    cycles: int
    from_cycles: int
    blocks_per_sm: int
    cpi_stack: CpiStack
    from_cpi_stack: CpiStack


class Prediction(Result):
    gpu: str
    clock_mhz: float
    cycles: int
    from_cycles: int
    kernels: list[KernelPrediction]


class CacheLevel(Record):
    cache_kib: float
    ways: int
    misses: dict[str, int]


class L1Cache(CacheLevel):
    load_sectors: int
    load_hits: int


class L2Cache(CacheLevel):
    read_sectors: int
    read_hits: int
    dram_sectors: int


class Advice(Record):
    kind: str
    level: int
    saved_sectors: int
    text: str


class KernelCache(Launch):
    l1: L1Cache
    l2: L2Cache
    advice: list[Advice]


class CacheResult(Result):
    gpu: str
    kernels: list[KernelCache]


class KernelFigures(Launch):
    speedup: float | None
    cycles: int
    time_us: float
    cpi_stack: CpiStack


class Mean(Record):
    settings: dict[str, Any]
    speedup: float | None


class Point(Mean):
    """A point that failed has an `error`, and no figures."""

    trace: str
    gpu: str
    error: str | None
    cycles: int | None
    time_us: float | None
    cpi_stack: CpiStack | None
    kernels: list[KernelFigures]


class SweepResult(Result):
    predicted: bool
    baseline: dict[str, Any]
    means: list[Mean]
    points: list[Point]


class TracedKernel(Launch):
    grid: list[int]
    block: list[int]
    registers: int
    shared_bytes: int
    warp_instructions: int


class Trace(Result):
    """A trace that has been written. It serves as the path of its file."""

    path: str
    stdout: str
    architecture: int
    warp_instructions: int
    kernels: list[TracedKernel]

    def __fspath__(self) -> str:
        return self.path
