"""Time norm checks in seeded random layouts, each against the packed layout of the same case, and print the slowest."""

from __future__ import annotations

import argparse
import json
import math
import random
import statistics
import subprocess

LARGE_TENSORS = {
    "batchnorm.infer": ("x", "y"),
    "batchnorm.train": ("x", "y"),
    "batchnorm.bwd": ("x", "dy", "dx"),
    "layernorm.fwd": ("x", "y"),
    "layernorm.bwd": ("x", "dy", "dx"),
    "rmsnorm.fwd": ("x", "y"),
    "rmsnorm.bwd": ("x", "dy", "dx"),
}
EXTENTS = (2, 3, 5, 7, 8, 14, 16, 24, 32, 56, 64, 100, 128, 197, 256, 512, 768, 1000, 1024, 4096)
LIMIT = 4


def draw_dims(rng: random.Random, elements: int) -> list[int]:
    rank = rng.randint(2, 5)
    while True:
        dims = [rng.choice(EXTENTS) for _ in range(rank - 1)]
        if 2 <= (rest := elements // math.prod(dims)) <= elements // 64:
            dims.insert(rng.randrange(rank), rest)
            return dims


def draw_strides(rng: random.Random, dims: list[int]) -> str:
    """The axes in any order. Some are reversed, and some leave a gap after each index."""
    strides, step = [0] * len(dims), 1
    for axis in rng.sample(range(len(dims)), len(dims)):
        if rng.random() < 0.1:
            step += rng.randint(1, min(step, 64))
        strides[axis] = -step if rng.random() < 0.1 else step
        step *= dims[axis]
    return ",".join(map(str, strides))


def draw_pair(rng: random.Random, elements: int) -> tuple[str, str]:
    """A packed case, and the same with one, some or all of its large tensors laid out otherwise."""
    op = rng.choice(list(LARGE_TENSORS))
    dims = draw_dims(rng, elements)
    packed = f"{op} x={'x'.join(map(str, dims))} dtype={rng.choice(('f32', 'f16', 'bf16'))}"
    if not op.startswith("batchnorm"):
        packed += f" axis={rng.randrange(1, len(dims))}"
    moved = rng.sample(LARGE_TENSORS[op], rng.randint(1, len(LARGE_TENSORS[op])))
    shared = draw_strides(rng, dims) if rng.random() < 0.5 else None
    return packed, " ".join([packed, *(f"{name}.strides={shared or draw_strides(rng, dims)}" for name in moved)])


def time_checks(command: str, device: str, lines: list[str]) -> list[float]:
    """Each case gets a seed of its own, or equal ones would be timed once."""
    cases = "".join(f"{line} seed={seed}\n" for seed, line in enumerate(lines))
    seconds = 0.02 if device == "cpu" else 0.002
    options = ["--print-json", f"--seconds={seconds}", f"--device={device}", "--cases=-"]
    done = subprocess.run([command, "bench", *options], input=cases, text=True, stdout=subprocess.PIPE, check=True)
    return [case["check"] for case in json.loads(done.stdout)["cases"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the path of ulpian")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--elements", type=int, default=8_000_000, help="in each large tensor, at most")
    parser.add_argument("--count", type=int, default=200, help="of layouts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=10, help="how many of the slowest to print")
    options = parser.parse_args()
    if options.elements < 128 or options.count < 1:
        parser.error("--elements must be at least 128, and --count at least 1")
    rng = random.Random(options.seed)
    lines = [line for _ in range(options.count) for line in draw_pair(rng, options.elements)]
    seconds = time_checks(options.command, options.device, lines)
    rows = sorted(((seconds[i] / seconds[i - 1], seconds[i], lines[i]) for i in range(1, len(lines), 2)), reverse=True)
    print("| Case | Check, ms | Over the packed layout's |\n|---|--:|--:|")
    for ratio, taken, line in rows[: options.show]:
        print(f"| `{line}` | {taken * 1e3:.2f} | {ratio:.1f}x |")
    ratios = [row[0] for row in rows]
    within = sum(ratio <= LIMIT for ratio in ratios)
    print(
        f"\n{within} of {len(rows)} take at most {LIMIT} times as long. The median is {statistics.median(ratios):.2f}."
    )


if __name__ == "__main__":
    main()
