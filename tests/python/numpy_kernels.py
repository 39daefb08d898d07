"""Kernels in NumPy, right and wrong. They are called in-process, and also serve as backends."""

import ctypes
import time

import numpy as np

import ulpian


def widened(x):
    return x.astype(np.float64)


@ulpian.kernel("rmsnorm.fwd")
def rmsnorm(x, scale, eps):
    with np.errstate(all="ignore"):
        mean_square = np.sum(widened(x) ** 2, axis=-1, keepdims=True) / x.shape[-1]
        return (x / np.sqrt(mean_square + eps) * scale).astype(x.dtype)


@ulpian.kernel("rmsnorm.fwd")
def drops_the_tail(x, scale, eps):
    whole = x.shape[-1] // 8 * 8 or x.shape[-1]
    mean_square = np.sum(widened(x[..., :whole]) ** 2, axis=-1, keepdims=True) / x.shape[-1]
    return (x / np.sqrt(mean_square + eps) * scale).astype(x.dtype)


@ulpian.kernel("rmsnorm.fwd")
def writes_its_output(x, scale, eps, y):
    y[...] = rmsnorm(x, scale, eps)


@ulpian.kernel("rmsnorm.fwd")
def changes_its_input(x, scale, eps):
    y = rmsnorm(x, scale, eps)
    x[..., -1] = 0
    return y


@ulpian.kernel("rmsnorm.fwd")
def writes_past_the_end(x, scale, eps, y):
    writes_its_output(x, scale, eps, y)
    np.lib.stride_tricks.as_strided(y, (y.size + 1,), (y.itemsize,))[-1] = 0


@ulpian.kernel("rmsnorm.fwd")
def misbehaves(x, scale, eps):
    if len(x) == 2:
        ctypes.string_at(0)
    if len(x) == 3:
        raise KeyError("three rows")
    if len(x) == 4:
        raise ulpian.Unsupported("four rows")
    if len(x) == 5:
        time.sleep(600)
    print("a kernel may print")
    return rmsnorm(x, scale, eps)


@ulpian.kernel("rmsnorm.fwd", returns=("y", "rstd"))
def shortchanges(x, scale, eps):
    y, rstd = rmsnorm(x, scale, eps), 1 / np.sqrt(np.mean(widened(x) ** 2, axis=-1) + eps)
    return y.astype(np.float16) if len(x) == 2 else y, None if len(x) == 3 else rstd


@ulpian.kernel("rmsnorm.fwd", contract=lambda x: "intermediate=f16" if x.dtype == np.float16 else None)
def rounds_before_the_scale(x, scale, eps):
    return rmsnorm(x, 1, eps) * scale


@ulpian.kernel("layernorm.fwd", returns=("y", "mean", "rstd"))
def layernorm(x, eps, axis, scale=1, bias=0, ddof=0):
    axes = tuple(range(axis, 0))
    mean = widened(x).mean(axes, keepdims=True)
    rstd = 1 / np.sqrt(widened(x).var(axes, keepdims=True, ddof=ddof) + eps)
    return ((x - mean) * rstd * scale + bias).astype(x.dtype), mean.astype(np.float32), rstd.astype(np.float32)


@ulpian.kernel("contraction eq=bmk,bkn->bmn")
def ignores_the_batch(a, b):
    return a @ b[:1]


def undeclared(x):
    return x
