"""From keyword arguments to the JSON that the library's jobs are read from."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

Path = str | os.PathLike[str]
Value = str | float | bool | Sequence[int]


class Settings(TypedDict, total=False):
    """What every call takes. Each is the program's option of that name."""

    gpu: Path | None
    config: Path | Sequence[Path]
    set: Mapping[str, Value]
    sass: Path | None
    nvcc: Sequence[str]
    arguments: Sequence[str | float]
    threads: int | None
    partitions: Path | None
    kernels: Iterable[int]
    cold: bool
    slack: int
    coalesce: bool
    in_order: bool
    segments: bool


def _plain(value: Any) -> Any:
    """A path, or a NumPy number or array, as JSON can hold it."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def typed(value: Value) -> str:
    """A key's value as it is typed on the command line."""
    return os.fspath(value) if isinstance(value, str | os.PathLike) else json.dumps(value, default=_plain)


def pairs(values: Mapping[str, Value] | None) -> list[tuple[str, str]]:
    return [(key, typed(value)) for key, value in (values or {}).items()]


def paths(given: Path | Iterable[Path]) -> list[Path]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def job(settings: Settings, options: Mapping[str, object] | None = None, **fields: object) -> str:
    for name in settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    given: dict[str, Any] = {**settings, **(options or {})}
    gpu = {"gpu": given.pop("gpu", None), "config": paths(given.pop("config", [])), "set": pairs(given.pop("set", {}))}
    program = {name: [str(word) for word in given.pop(name, [])] for name in ("nvcc", "arguments")}
    given["kernels"] = [{"start": launch, "end": launch} for launch in given.get("kernels", [])]
    request = {"gpu": gpu, "program": program, "sass": given.pop("sass", None), "options": given, **fields}
    return json.dumps(request, default=_plain)
