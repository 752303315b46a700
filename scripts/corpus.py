"""What the scripts that measure warpclock on the H100 corpus have in common."""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

CHECKOUT = Path(__file__).resolve().parent.parent
RELEASE = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"
Row = dict[str, str]


def program() -> Path:
    """The program that WARPCLOCK names, or else one that is built now."""
    if "WARPCLOCK" not in os.environ:
        subprocess.run([CHECKOUT / "scripts/start", "--version"], stdout=sys.stderr, check=True)
        os.environ["WARPCLOCK"] = str(RELEASE / "warpclock")
    return Path(os.environ["WARPCLOCK"])


def example(name: str) -> Path:
    """One of examples/*.rs: from the folder that WARPCLOCK_EXAMPLES names, or else built now."""
    if "WARPCLOCK_EXAMPLES" not in os.environ:
        build = f'source "$0" && cargo build --locked --release --features "$FEATURES" --example {name}'
        subprocess.run(["bash", "-c", build, CHECKOUT / "scripts/setup.sh"], stdout=sys.stderr, check=True)
    return Path(os.environ.get("WARPCLOCK_EXAMPLES", RELEASE / "examples"), name)


class Done(NamedTuple):
    """What a command printed, and what it and its children took."""

    output: str
    cpu_seconds: float
    peak_mib: float


def measure(*words: object) -> Done:
    """Runs a command, and ends the script if it fails."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, words)), stdout=output, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(errors.read().rstrip())
        peak_mib = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
        return Done(output.read(), usage.ru_utime + usage.ru_stime, peak_mib)


def warpclock(*words: object) -> tuple[str, float]:
    """The standard output and the CPU seconds of a command."""
    return measure(program(), *words)[:2]


def result(*words: object) -> Any:
    """The JSON result of a command."""
    return json.loads(warpclock(*words, "--json", "-")[0])


def read_rows(path: Path) -> list[Row]:
    if not path.is_file():
        sys.exit(f"{path}: no such file")
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table(headings: list[str], rows: list[list[str]], labels: int = 1) -> str:
    """A Markdown table whose columns line up. All but the first `labels` columns are numbers."""
    widths = [max(3, *map(len, column)) for column in zip(headings, *rows)]
    rule = ["-" * width if column < labels else "-" * (width - 1) + ":" for column, width in enumerate(widths)]

    def line(cells: list[str]) -> str:
        padded = (cell.ljust(widths[i]) if i < labels else cell.rjust(widths[i]) for i, cell in enumerate(cells))
        return f"| {' | '.join(padded)} |\n"

    return "".join(map(line, [headings, rule, *rows]))


def parser(description: str | None) -> argparse.ArgumentParser:
    """The arguments of a script that needs the whole corpus."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("corpus", type=Path, help="the folder that has index.csv, packs and unpack")
    arguments.add_argument(
        "--traces", type=Path, default=CHECKOUT / "target/corpus", help="where imported traces are kept between runs"
    )
    return arguments


def imported(corpus: Path, traces: Path, workload: str) -> Path:
    """A workload's .wct in `traces`, with its export beside it. It is imported if it is not there."""
    trace = traces / f"{workload}.wct"
    traces.mkdir(parents=True, exist_ok=True)
    if not trace.exists():
        with tempfile.TemporaryDirectory(dir=traces) as folder:
            unpack = [str(corpus / "unpack"), "--compress", "zstd", folder, workload]
            subprocess.run(unpack, stdout=subprocess.DEVNULL, check=True)
            warpclock("import", Path(folder, workload), "-o", trace)
    shutil.copyfile(corpus / "packs" / workload / "ncu.csv", trace.with_suffix(".ncu.csv"))
    return trace


def as_measured(row: Row) -> list[str]:
    """The options under which a row of the corpus's index was measured."""
    return ["--gpu", "h100-sxm", "--set", f"sm.clock_mhz={row['sm_mhz']}", "--cold"]
