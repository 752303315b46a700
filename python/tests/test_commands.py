"""The installed package gives what its program gives."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import typing
from pathlib import Path

import pytest

import warpclock
from warpclock.results import Record

PROGRAM = Path(sysconfig.get_path("scripts"), "warpclock")
HEADER = """-kernel name = copy
-kernel id = 1
-grid dim = (40,1,1)
-block dim = (32,1,1)
-shmem = 0
-nregs = 16
-binary version = 90
-shmem base_addr = 0x00007e0000000000
-local mem base_addr = 0x00007d0000000000
-accelsim tracer version = 5
-enable lineinfo = 0

#traces format
"""
BLOCK = """#BEGIN_TB
thread block = {block},0,0
warp = 0
insts = 3
0000 ffffffff 1 R4 LDG.E 1 R2 4 1 {address:#x} 128 0
0010 ffffffff 1 R4 FADD 2 R4 R4 0 0
0020 ffffffff 0 EXIT 0 0 0
#END_TB
"""


@pytest.fixture
def trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Path("t").mkdir()
    blocks = (BLOCK.format(block=block, address=0x7F0000000000 + 4096 * block) for block in range(40))
    Path("t/kernel-1.traceg").write_text(HEADER + "".join(blocks))
    Path("t/kernelslist.g").write_text("kernel-1.traceg\n" * 2)
    return "t"


def program(line):
    return subprocess.run([PROGRAM, *line.split()], capture_output=True, text=True, check=False)


def check_declared(record):
    """Every attribute that the types declare is in the JSON, unless it may be empty."""
    for name, kind in typing.get_type_hints(type(record)).items():
        if name.startswith("_"):
            continue
        value = getattr(record, name)
        if typing.get_origin(kind) is None:
            assert isinstance(value, int | float if kind is float else kind), f"{type(record).__name__}.{name}"
        for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]:
            if isinstance(inner, Record):
                check_declared(inner)


CALLS = {
    "run t --detail": lambda **common: warpclock.run("t", detail=True, **common),
    "explain t": lambda **common: warpclock.explain("t", **common),
    "cache t --exact": lambda **common: warpclock.cache("t", exact=True, **common),
    "predict t --from h100-sxm": lambda **common: warpclock.predict("t", from_gpu="h100-sxm", **common),
    "sweep t --vary l2.ways=4,8 --baseline l2.ways=8 --per-kernel": lambda **common: warpclock.sweep(
        "t", {"l2.ways": [4, 8]}, baseline={"l2.ways": 8}, per_kernel=True, **common
    ),
}


@pytest.mark.parametrize("line", CALLS)
def test_each_call_has_the_json_and_the_table_of_its_command(trace, line):
    import pandas

    result = CALLS[line](gpu="a100", set={"sm.count": 54, "l1.bypass": False}, cold=True, kernels=[2])
    flags = "--gpu a100 --set sm.count=54 --set l1.bypass=false --cold --kernels 2 --json - --csv r.csv"
    assert {**result.to_dict(), "host": 0} == {**json.loads(program(f"{line} {flags}").stdout), "host": 0}
    frame, written = pickle.loads(pickle.dumps(result)).to_pandas(), pandas.read_csv("r.csv")
    assert (list(frame.columns), len(frame)) == (list(written.columns), len(written))
    assert set(frame["sm.count"]) == {54} and "a100" in str(result)
    check_declared(result)


def test_a_result_is_repeated_from_its_json(trace):
    first = warpclock.run(Path(trace), set={"l2.size_mib": 5}, cold=True)
    Path("first.json").write_text(first.to_json())
    assert warpclock.run(trace, like="first.json").cycles == first.cycles
    assert first.kernels[0].l1.load_sectors == 40 * 32


def test_errors_have_the_programs_message_and_the_finished_kernels(trace):
    with pytest.raises(warpclock.Error) as refusal:
        warpclock.run(trace, set={"sm.cuont": 1})
    said = program("run t --set sm.cuont=1")
    assert (said.returncode, said.stderr, refusal.value.partial) == (2, f"error: {refusal.value}\n", None)

    Path("t/kernel-2.traceg").write_text(Path("t/kernel-1.traceg").read_text()[:-60])
    Path("t/kernelslist.g").write_text("kernel-1.traceg\nkernel-2.traceg\n")
    with pytest.raises(warpclock.Error, match="kernel-2.traceg") as failure:
        warpclock.run(trace)
    assert len(failure.value.partial.kernels) == 1
    with pytest.raises(TypeError, match="colds"):
        warpclock.run(trace, colds=True)


def test_another_thread_runs_meanwhile_and_ctrl_c_stops_the_work(trace):
    Path("t/kernelslist.g").write_text("kernel-1.traceg\n" * 500_000)
    # A shell starts its background jobs with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt():
        began = time.process_time()
        while time.process_time() < began + 0.5:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        warpclock.run(trace, threads=1)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_a_program_is_traced_and_its_trace_is_run(trace):
    Path("count.cu").write_text("""#include <cstdio>
        __global__ void count(int* sum) { atomicAdd(sum, 1); }
        int main(int, char** words) {
          int* sum; cudaMallocManaged(&sum, 4); *sum = 0;
          count<<<atoi(words[1]), 64>>>(sum); cudaDeviceSynchronize(); printf("%d\\n", *sum);
        }""")
    traced = warpclock.trace("count.cu", "count.wct", gpu="a100", arguments=[3])
    assert (traced.stdout, traced.architecture, list(traced.to_pandas()["blocks"])) == ("192\n", 80, [3])
    check_declared(traced)
    assert warpclock.run(traced).warp_instructions == traced.warp_instructions


def test_the_example_runs(trace):
    example = Path(__file__).parents[1] / "examples/what_if.py"
    printed = subprocess.run([sys.executable, example, trace], capture_output=True, text=True, check=True).stdout
    assert "cycles on half an A100" in printed and "h200" in printed and "the limit is" in printed
