"""Time the command and the Python package on a small input, a large one and one ten times as large.

Usage: bench_interfaces.py BUILD [WORD]...    with words, only the rows that hold one of them

It needs NumPy and the build's test plug-ins, and prints a Markdown table. Each figure is the best of three runs.
Memory is a command's peak, the files that it maps included, or how far a Python call raises its process's.
"""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

WIDTH = 1000
ROWS = (4, 4000, 40000)
CASES = (10, 1000, 10000)
RUNS = 3

FILES = "'layernorm.fwd x=x.npy scale=scale.npy bias=bias.npy y={}.npy'"
LARGE = f"'layernorm.fwd x={{size}}x{WIDTH}'"
MANY = "--case 'layernorm.fwd x=5x33 seed={{1..{size}}}'"
RIGHT = "--backend {build}/tools/own_time_cpu.so"
FAULTY = "--backend {build}/tests/kernels/faulty.so"
REPORTS = "--json all.json --junit all.xml --html all.html"

# The title, the arguments and the exit status.
Command = tuple[str, str, int]
ON_TENSORS: list[Command] = [
    ("`check`, a pass", "check " + FILES.format("right"), 0),
    ("`check`, a failure with its diagnosis and reports", f"check {FILES.format('wrong')} {REPORTS}", 1),
    ("`check --rule`, a pass", f"check {FILES.format('right')} --rule assert-close", 0),
    ("`ref`", f"ref {LARGE} -o golden.safetensors", 0),
    ("`run`, a pass", f"run {RIGHT} --case {LARGE}", 0),
    ("`debug`", f"debug {LARGE} {FAULTY}", 1),
]
ON_CASES: list[Command] = [
    ("`list`", f"list {MANY}", 0),
    ("`import`", "import miopen.log", 0),
    ("`run`, passes, with reports", f"run {RIGHT} {MANY} {REPORTS}", 0),
    ("`run`, failures, with reports", f"run {FAULTY} {MANY} {REPORTS}", 1),
    ("`merge` of those failures, with reports", f"merge shard-0.json shard-1.json {REPORTS}", 1),
]
CALLS = ("reference", "assert_correct, a pass", "check, a failure without diagnosis", "check, a failure", "debug")


def kernel(x: Any, scale: Any, bias: Any, ddof: int = 0) -> Any:
    """A layernorm in float32. With ddof=1 it is wrong."""
    return (x - x.mean(-1, keepdims=True)) / (x.var(-1, keepdims=True, ddof=ddof) + 1e-5) ** 0.5 * scale + bias


def save_tensors(rows: int) -> None:
    import numpy as np

    random = np.random.default_rng(0)
    shapes = {"x": (rows, WIDTH), "scale": (WIDTH,), "bias": (WIDTH,)}
    inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    for name, array in {**inputs, "right": kernel(**inputs, ddof=0), "wrong": kernel(**inputs, ddof=1)}.items():
        np.save(name, array)


def resident(key: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(key + ":")[1].split()[0])


def time_call(title: str) -> None:
    import numpy as np

    import ulpian

    op = "layernorm.fwd"
    inputs = {name: np.load(name + ".npy") for name in ("x", "scale", "bias")}
    right, wrong = np.load("right.npy"), np.load("wrong.npy")
    calls: list[Callable[[], object]] = [
        lambda: ulpian.reference(op, **inputs),
        lambda: ulpian.assert_correct(op, y=right, **inputs),
        lambda: ulpian.check(op, y=wrong, diagnose=False, **inputs),
        lambda: ulpian.check(op, y=wrong, **inputs),
        lambda: ulpian.debug(lambda x, scale, bias: kernel(x, scale, bias, ddof=1), op, **inputs),
    ]
    before, samples = resident("VmRSS"), []
    for _ in range(RUNS):
        start = time.perf_counter()
        calls[CALLS.index(title)]()
        samples.append(time.perf_counter() - start)
    print(min(samples), resident("VmHWM") - before)


def in_child(function: str, argument: object) -> list[float]:
    """Tensors never enter this process, whose peak memory each command would inherit."""
    code = f"import bench_interfaces; bench_interfaces.{function}({argument!r})"
    done = subprocess.run([sys.executable, "-B", "-W", "ignore", "-c", code], stdout=subprocess.PIPE, check=True)
    return [float(word) for word in done.stdout.split()]


def time_command(build: Path, arguments: str, expected: int, size: int, runs: int = RUNS) -> list[float]:
    words = [str(build / "ulpian"), *(word.format(build=build, size=size) for word in shlex.split(arguments))]
    samples = []
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        samples.append([time.perf_counter() - start, 1024.0 * usage.ru_maxrss])
        if process.returncode != expected:
            sys.exit(f"ulpian {arguments} exited with {process.returncode}, not {expected}")
    return min(samples)


def save_cases(build: Path, count: int) -> None:
    line = "MIOpen(HIP): Command [LogCmdBNorm] ./bin/MIOpenDriver bnorm -n {} -c 8 -H 7 -W 7 -m 1 --forw 1 -s 1 -r 1\n"
    Path("miopen.log").write_text("".join(line.format(n + 1) for n in range(count)))
    for shard in range(2):
        time_command(build, f"run {FAULTY} {MANY} --shard {shard}/2 --json shard-{shard}.json", 1, count, runs=1)


def print_table(unit: str, sizes: list[int], rows: dict[str, list[list[float]]]) -> None:
    print("| Work | " + " | ".join(f"{size:,} {unit}" for size in sizes) + " |\n|---|" + "--:|" * len(sizes))
    for title, figures in rows.items():
        cells = (f"{float(f'{seconds * 1e3:.2g}'):,g} ms, {size / 1e6:.0f} MB" for seconds, size in figures)
        print(f"| {title} | {' | '.join(cells)} |")
    print(flush=True)


def main(build: Path, words: list[str]) -> None:
    os.environ["PYTHONPATH"] = f"{build / 'python'}:{Path(__file__).resolve().parent}"
    os.environ["ULPIAN_FAULT"] = "unbiased_variance"

    def wanted(title: str) -> bool:
        return not words or any(word in title for word in words)

    def time_commands(commands: list[Command], size: int, rows: dict[str, list[list[float]]]) -> None:
        for title, arguments, status in commands:
            if wanted(title):
                rows.setdefault(title, []).append(time_command(build, arguments, status, size))

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows: dict[str, list[list[float]]] = {}
        for size in ROWS:
            in_child("save_tensors", size)
            time_commands(ON_TENSORS, size, rows)
            for call in CALLS:
                if wanted(title := f"Python: {call}"):
                    rows.setdefault(title, []).append(in_child("time_call", call))
        print_table("elements", [size * WIDTH for size in ROWS], rows)
        rows = {}
        for size in CASES:
            save_cases(build, size)
            time_commands(ON_CASES, size, rows)
        print_table("cases", list(CASES), rows)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
