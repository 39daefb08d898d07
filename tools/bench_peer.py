"""Run `ulpian bench`, then time PyTorch's float64 path on the same cases, and print the ratios as a Markdown table.

Usage: bench_peer.py PATH/TO/ulpian [OPTION OF ulpian bench]...
"""

from __future__ import annotations

import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
EPS = 1e-5
Tensors = dict[str, torch.Tensor]


def measure(work: Callable[[], object], device: str) -> float:
    """The fastest of four runs by the host's clock: PyTorch's large allocations make its times uneven."""
    samples = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        samples.append(time.perf_counter() - start)
    return min(samples)


def allocate(case: dict[str, Any], device: str) -> Tensors:
    tensors = {}
    for name, t in case["tensors"].items():
        tensor = torch.empty_strided(t["dims"], t["strides"], dtype=DTYPES[t["dtype"]], device=device)
        tensors[name] = tensor.uniform_(0.5, 1) if name in ("var", "rstd", "running_var") else tensor.uniform_(-1, 1)
    return tensors


def gradients(family: str, t: Tensors, shape: list[int]) -> tuple[torch.Tensor, ...]:
    """PyTorch's own backward kernels, given the saved statistics as Ulpian is."""
    aten = torch.ops.aten
    x, dy, scale, rstd = t["x"], t["dy"], t["scale"], t["rstd"]
    wanted = [True] * 3
    if family == "batchnorm":
        saved = t["mean"].flatten(), rstd.flatten()
        return tuple(aten.native_batch_norm_backward(dy, x, scale.flatten(), None, None, *saved, True, EPS, wanted))
    scale = scale.reshape(shape)
    if family == "layernorm":
        return tuple(aten.native_layer_norm_backward(dy, x, shape, t["mean"], rstd, scale, scale, wanted))
    rows = list(range(x.dim() - len(shape)))
    if x.is_cuda:
        return (*aten._fused_rms_norm_backward(dy, x, shape, rstd, scale, wanted[:2]), dy.sum(rows))
    xhat, g = x * rstd, dy * scale
    dx = rstd * (g - xhat * (g * xhat).mean(list(range(len(rows), x.dim())), keepdim=True))
    return dx, (dy * xhat).sum(rows), dy.sum(rows)


def reference(case: dict[str, Any], given: Tensors) -> Tensors:
    """Upcast and run. Of a forward pass only y is kept, as most tests do; Ulpian checks the statistics too."""
    family, _, direction = case["op"].partition(".")
    t = {name: v.double() for name, v in given.items() if name not in ("y", "dx", "dscale", "dbias", "c", "d")}
    if family == "contraction":
        return {"d": torch.einsum(case["eq"], *(t[name] for name in ("a", "b", "b2") if name in t))}
    shape = list(t["x"].shape[case["axis"] :])
    if direction == "bwd":
        return dict(zip(("dx", "dscale", "dbias"), gradients(family, t, shape), strict=True))
    if family == "batchnorm":
        train = direction == "train"
        names = ("running_mean", "running_var") if train else ("mean", "var")
        mean, var, scale, bias = (t[name].flatten() for name in (*names, "scale", "bias"))
        return {"y": functional.batch_norm(t["x"], mean, var, scale, bias, train, 0.1, EPS)}
    scale, bias = t["scale"].reshape(shape), t["bias"].reshape(shape)
    if family == "layernorm":
        return {"y": functional.layer_norm(t["x"], shape, scale, bias, EPS)}
    return {"y": functional.rms_norm(t["x"], shape, scale, EPS).add_(bias)}


def time_peer(case: dict[str, Any], device: str) -> tuple[float, float, float]:
    """Seconds for uniform_ on the first input, the reference, and the whole check."""
    tensors = allocate(case, device)
    first = tensors["x" if "x" in tensors else "a"]
    fill = measure(lambda: first.uniform_(-1, 1), device)

    def rounded() -> Tensors:
        outputs = reference(case, tensors)
        return {name: v.to(tensors[name].dtype).reshape(tensors[name].shape) for name, v in outputs.items()}

    def check() -> None:
        for name, expected in rounded().items():
            torch.testing.assert_close(tensors[name], expected)

    for name, value in rounded().items():
        tensors[name].copy_(value)
    return fill, measure(rounded, device), measure(check, device)


def dgemm_rate(device: str) -> float:
    size = 4096 if device == "cuda" else 1536
    a = torch.rand(size, size, dtype=torch.float64, device=device)
    return 2 * size**3 / measure(lambda: a @ a, device)


def main(command: str, options: list[str]) -> int:
    done = subprocess.run([command, "bench", "--print-json", *options], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        return done.returncode
    report = json.loads(done.stdout)
    device = "cuda" if report["runtime"] in ("cuda", "hip") else "cpu"
    dgemm = dgemm_rate(device)
    print(
        f"{report['device']} ({report['runtime']}), PyTorch {torch.__version__}: "
        f"copy {report['copy'] / 1e9:.0f} GB/s, DGEMM {dgemm / 1e9:.0f} GFLOP/s\n\n"
        "| Case | Check, ms | PyTorch, ms | Check | Of the limit | Reference alone | Fill | Extra memory |\n"
        "|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    norm_ratios = []
    for case in report["cases"]:
        fill, computed, checked = time_peer(case, device)
        least = case["bytes"] / report["copy"]
        if case["op"] == "contraction":
            least = max(least, case["work"] / dgemm)
            memory = f"{case['memory'] / 1e6:.1f} MB"
        else:
            memory = f"{case['memory'] / max(case['work'], 1):.3f} B"
            norm_ratios.append(checked / case["check"])
        print(
            f"| `{case['case']}` | {case['check'] * 1e3:.2f} | {checked * 1e3:.1f} | {checked / case['check']:.3g}x "
            f"| {least / case['check']:.0%} | {computed / case['reference']:.1f}x | {fill / case['fill_first']:.1f}x "
            f"| {memory} |",
            flush=True,
        )
    if norm_ratios:
        mean = math.exp(statistics.fmean(map(math.log, norm_ratios)))
        print(f"\nNorm checks: {mean:.1f}x in the geometric mean, {min(norm_ratios):.1f}x at least.")
    return 0


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], sys.argv[2:]))
