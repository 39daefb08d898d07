"""Time `ulpian.check` from Python on what PyTorch's own GPU kernels return, and on the same outputs made wrong.

`ulpian bench` checks the rounded reference, which has no error at all. This shows what real errors cost.
It needs the ulpian package, and prints a Markdown table. Each figure is the median of five calls.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

import ulpian

Arguments = dict[str, Any]
Draw = Callable[..., torch.Tensor]
ROWS, WIDTH = 70000, 3072


def layernorm_forward(draw: Draw) -> Arguments:
    x, scale, bias = draw(ROWS, WIDTH), draw(WIDTH), draw(WIDTH)
    y, mean, rstd = torch.native_layer_norm(x, [WIDTH], scale, bias, 1e-5)
    return {"x": x, "scale": scale, "bias": bias, "mean": mean, "rstd": rstd, "y": y}


def layernorm_backward(draw: Draw) -> Arguments:
    t, dy = layernorm_forward(draw), draw(ROWS, WIDTH)
    saved = t["mean"], t["rstd"], t["scale"], t.pop("bias")
    dx, dscale, dbias = torch.ops.aten.native_layer_norm_backward(dy, t["x"], [WIDTH], *saved, [True] * 3)
    del t["y"]
    return {**t, "dy": dy, "dbias": dbias, "dscale": dscale, "dx": dx}


def batchnorm(draw: Draw) -> Arguments:
    x = draw(300, 96, 88, 88).contiguous(memory_format=torch.channels_last)
    scale, bias = draw(96).float(), draw(96).float()
    return {"x": x, "scale": scale, "bias": bias, "y": functional.batch_norm(x, None, None, scale, bias, training=True)}


def product(draw: Draw) -> Arguments:
    a, b = draw(384, 640, 80), draw(384, 80, 640)
    return {"a": a, "b": b, "d": a @ b}


# The last argument is the large output.
WORK = [
    (f"{ROWS}x{WIDTH}", "layernorm.fwd", layernorm_forward),
    (f"{ROWS}x{WIDTH}", "layernorm.bwd", layernorm_backward),
    ("300x96x88x88, NHWC", "batchnorm.train", batchnorm),
    ("384x(640x640x80)", "contraction", product),
]


def time_check(op: str, arguments: Arguments) -> str:
    samples = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = ulpian.check(op, diagnose=False, **arguments)
        samples.append(time.perf_counter() - start)
    return f"{statistics.median(samples) * 1e3:.3g} ({result.verdict})"


def main() -> None:
    print("| Check, ms | Type | The reference | PyTorch's output | That, a tenth too large |\n|---|---|--:|--:|--:|")
    for shape, op, make in WORK:
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            arguments = make(lambda *dims, dtype=dtype: torch.randn(dims, dtype=dtype, device="cuda"))
            name, output = arguments.popitem()
            outputs = ("dbias", "dscale") if op.endswith("bwd") else ("mean", "rstd")
            inputs = {key: value for key, value in arguments.items() if key not in outputs}
            exact = torch.empty_like(output).copy_(ulpian.reference(op, **inputs)[name])
            cells = [time_check(op, {**arguments, name: candidate}) for candidate in (exact, output, output * 1.1)]
            print(f"| `{op}`, {shape} | {str(dtype).removeprefix('torch.')} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
