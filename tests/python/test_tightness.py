"""Sums of one sign get tight bounds, sums with a pattern get room, and a pass is earned."""

import numpy as np
import pytest

import ulpian

F32 = np.float32
DATA = {
    "rand": lambda rng, shape: rng.random(shape, F32),
    "relu": lambda rng, shape: np.maximum(rng.standard_normal(shape, F32), 0),
    "softmax": lambda rng, shape: np.exp(3 * rng.standard_normal(shape, F32)) / F32(90),
    "offset": lambda rng, shape: 100 + rng.standard_normal(shape, F32),
}


def factors(data, depth, side=16):
    rng = np.random.default_rng(depth)
    return DATA[data](rng, (side, depth)), DATA["rand" if data == "softmax" else data](rng, (depth, side))


def cut(values, bits):
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 2**bits), exponent - bits).astype(F32)


def exact(a, b):
    return (a.astype(float) @ b.astype(float)).astype(F32)


def serial(a, b):
    return np.stack([np.cumsum(row[:, None] * b, axis=0, dtype=F32)[-1] for row in a])


def verdict(op="contraction", **arguments):
    return ulpian.check(op, diagnose=False, **arguments).verdict


FAULTS = {
    "tf32": (4096, lambda a, b: exact(cut(a, 11), cut(b, 11))),
    "bf16 factors": (16384, lambda a, b: exact(cut(a, 8), cut(b, 8))),
    "rounded through f16": (16384, lambda a, b: cut(exact(a, b), 11)),
    "32 terms lost": (65536, lambda a, b: exact(a[:, 32:], b[32:])),
    "1% off": (1 << 20, lambda a, b: exact(a, b) * F32(1.01)),
}


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_products_of_one_sign_fail(fault, data):
    depth, kernel = FAULTS[fault]
    a, b = factors(data, depth, 16 if depth < 1 << 20 else 2)
    assert verdict(a=a, b=b, d=serial(a, b)) == "pass"
    assert verdict(a=a, b=b, d=kernel(a, b)) in ("imprecise", "wrong")


@pytest.mark.parametrize("trend", ["decaying", "sorted"])
def test_a_trend_in_the_terms_hides_no_narrow_factors(trend):
    a, b = factors("rand", 4096)
    a = a * np.exp(np.arange(4096, dtype=F32) / -100) if trend == "decaying" else np.sort(a - F32(0.4))
    assert verdict(a=a, b=b, d=serial(a, b)) == "pass"
    assert verdict(a=a, b=b, d=exact(cut(a, 8), cut(b, 8))) in ("imprecise", "wrong")


def test_a_serial_loop_is_not_noisy_where_its_last_terms_are_small():
    a, b = factors("offset", 4096, 8)[0], factors("relu", 4096, 8)[1]
    for start in range(3200, 4096, 100):
        for scale in np.linspace(1, 2, 5, dtype=F32):
            tailed = np.concatenate([b[:start], F32(1e-4) * b[start:]]) * scale
            assert verdict(a=a, b=tailed, d=serial(a, tailed)) == "pass"


@pytest.mark.parametrize(("contract", "bits", "expected"), [("tf32", 11, "pass"), ("inputs=bf16", 8, "inconclusive")])
def test_declared_narrowing_does_not_fail_on_a_factor_with_few_values(contract, bits, expected):
    a, b = factors("rand", 16384, 32)
    a = (a < 0.9) - F32(0.9)
    assert verdict(a=a, b=b, d=exact(cut(a, bits), cut(b, bits)), contract=contract) == expected


def test_a_short_row_may_be_summed_in_one_loop():
    x = DATA["relu"](np.random.default_rng(0), (256, 768))
    mean = np.cumsum(x, 1, dtype=F32)[:, -1:] / F32(768)
    rstd = 1 / np.sqrt(np.cumsum((x - mean) ** 2, 1, dtype=F32)[:, -1:] / F32(768) + F32(1e-5))
    assert verdict("layernorm.fwd", x=x, y=(x - mean) * rstd, rstd=rstd) == "pass"


def test_errors_within_their_bounds_fail_in_bulk():
    a, b = factors("rand", 4096)
    bound = ulpian.reference("contraction", a=a, b=b, bounds=True).bounds["d"]
    errors = np.random.default_rng(0).uniform(-0.9, 0.9, bound.shape) * bound
    result = ulpian.check("contraction", a=a, b=b, d=exact(a, b) + errors.astype(F32))
    assert (result.verdict, result.outputs["d"].failed, result.outputs["d"].noisy) == ("imprecise", 0, True)


def test_equal_rows_are_one_sample():
    a, b = factors("rand", 4096, 1)
    bound = ulpian.reference("contraction", a=a, b=b, bounds=True).bounds["d"]
    off = np.tile(exact(a, b) + (0.9 * bound).astype(F32), (64, 1))
    assert verdict(a=np.tile(a, (64, 1)), b=b, d=off) == "pass"


def test_a_constant_row_does_not_excuse_the_others():
    a, b = factors("rand", 4096)
    a[0], b[:, 0] = 0.1, 0.7
    d = exact(a, b) * F32(1 + 3e-5)
    d[0, 0] = serial(a, b)[0, 0] * F32(1 + 1e-4)
    assert verdict(a=a, b=b, d=serial(a, b)) == "pass"
    assert verdict(a=a, b=b, d=d) == "imprecise"


@pytest.mark.parametrize("rows", [64, 256, 4096])
def test_a_serial_loop_passes_where_the_terms_drift_and_the_factors_do_not(rows):
    x = np.random.default_rng(0).standard_normal((rows, 64), F32)
    b = np.where(np.arange(rows) < rows // 2, F32(1), F32(-1))[:, None] * x
    assert verdict(a=x.T, b=b, d=serial(x.T, b)) == "pass"


PATTERNS = {
    "constant": lambda rng, n: np.full(n, 1 + rng.random()),
    "nearly constant": lambda rng, n: 1 + rng.random() + 1e-6 * rng.standard_normal(n),
    "two values": lambda rng, n: rng.choice(rng.random(2), n),
    "two values that cancel": lambda rng, n: rng.choice([0.1, -0.3], n, p=[0.75, 0.25]) * rng.random(),
    "period 2": lambda rng, n: np.resize(rng.random(2), n),
    "period 768": lambda rng, n: np.resize(rng.random(768), n),
    "sorted": lambda rng, n: np.sort(rng.random(n)),
    "descending": lambda rng, n: -np.sort(-np.exp(3 * rng.standard_normal(n))),
    "padded": lambda rng, n: np.where(np.arange(n) < n // 2, rng.random(n), rng.random()),
    "padded with little": lambda rng, n: np.where(np.arange(n) < n // 2, 1.01 * rng.random(n), rng.random() / 100),
    "a wave": lambda rng, n: np.sin(np.arange(n) * 7 / n + rng.random()),
    "bf16": lambda rng, n: cut(rng.random(n), 8),
}


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("length", [96, 4096, 1 << 18])
def test_every_order_passes_on_terms_with_a_pattern(pattern, length):
    rng = np.random.default_rng(length)
    for _ in range(8):
        terms = PATTERNS[pattern](rng, length).astype(F32)
        for scale in (F32(1), F32(0.3)):
            for lanes in (1, 2, 32):
                for order in (terms, terms[::-1]):
                    parts = np.cumsum(scale * order.reshape(-1, lanes), axis=0, dtype=F32)[-1]
                    total = np.cumsum(parts, dtype=F32)[-1:]
                    assert verdict(eq="mk->m", a=terms[None], d=total, alpha=float(scale)) == "pass"


# In longer groups of softmax data, a chain that starts at a large square may lose as much as this fault does.
@pytest.mark.parametrize(("data", "width"), [("rand", 50000), ("relu", 50000), ("offset", 50000), ("softmax", 32768)])
def test_a_variance_over_n_minus_1_fails(data, width):
    x = DATA[data](np.random.default_rng(width), (16, width))
    mean = x.mean(1, dtype=float, keepdims=True)
    for ddof, verdicts in ((0, ["pass"]), (1, ["imprecise", "wrong"])):
        rstd = 1 / np.sqrt(x.var(1, dtype=float, ddof=ddof, keepdims=True) + 1e-5)
        assert verdict("layernorm.fwd", x=x, rstd=rstd.astype(F32)) in verdicts
        # Beside a mean of 100, the mean's own rounding error hides it in y.
        assert data == "offset" or verdict("layernorm.fwd", x=x, y=((x - mean) * rstd).astype(F32)) in verdicts


def test_a_long_sum_passes_only_if_it_is_close():
    a, b = factors("relu", 1 << 23, 1)
    assert verdict(a=a, b=b, d=exact(a, b)) == "pass"
    assert verdict(a=a, b=b, d=np.zeros((1, 1), F32)) == "wrong"
    assert verdict(a=a, b=b, d=exact(a, b) * F32(0.9)) != "pass"
    a, b = np.full_like(a, 0.1), np.full_like(b, 0.7)
    assert verdict(a=a, b=b, d=exact(a, b) * F32(0.9)) == "inconclusive"


@pytest.mark.parametrize("masked", [0.7, np.nan, np.inf])
def test_a_mask_of_the_least_float_is_judged(masked):
    a, b = factors("rand", 64, 64)
    c = np.triu(np.full((64, 64), np.finfo(F32).min), 1)
    d = exact(a, b) + c
    assert verdict(a=a, b=b, c=c, d=d, beta=1) == "pass"
    assert verdict(a=a, b=b, c=c, d=np.where(c < 0, F32(masked), d), beta=1) == "wrong"


def test_overflow_excuses_only_what_it_can_give():
    a, b = np.array([[3e38, 3e38, -3e38]], F32), np.ones((3, 1), F32)
    verdicts = {got: verdict(a=a, b=b, d=np.full((1, 1), got, F32)) for got in (3e38, np.inf, 0.7)}
    assert verdicts == {3e38: "pass", np.inf: "inconclusive", 0.7: "wrong"}


def test_each_output_must_earn_its_pass():
    rng = np.random.default_rng(0)
    x, dy = 1e4 + rng.standard_normal((8192, 96), F32), rng.standard_normal((8192, 96), F32)
    right = ulpian.reference("layernorm.bwd", x=x, dy=dy, outputs=["dx", "dscale"])
    assert verdict("layernorm.bwd", x=x, dy=dy, **right) == "pass"
    assert verdict("layernorm.bwd", x=x, dy=dy, dx=right.dx, dscale=0 * right.dscale) != "pass"
    result = ulpian.check("layernorm.bwd", x=x, dy=dy, dx=right.dx, dscale=0.95 * right.dscale)
    assert (result.outputs["dx"].verdict, result.outputs["dscale"].verdict) == ("pass", "inconclusive")
    assert "dscale is inconclusive" in str(result) and "smaller mean" in str(result)


def test_one_row_with_wide_bounds_must_earn_it_too():
    x = np.random.default_rng(0).standard_normal((4096, 256), F32)
    x[7] += 1e5
    y = ulpian.reference("layernorm.fwd", x=x).y
    y[7] += 0.15
    assert verdict("layernorm.fwd", x=x, y=y) == "inconclusive"


def test_one_channel_with_a_wide_dscale_must_earn_it_too():
    rng = np.random.default_rng(0)
    x, dy = rng.standard_normal((4096, 512), F32), rng.random((4096, 512), F32)
    x[:, 7] += 300
    dscale = ulpian.reference("batchnorm.bwd", x=x, dy=dy, outputs="dscale").dscale
    assert verdict("batchnorm.bwd", x=x, dy=dy, dscale=dscale) == "pass"
    dscale.flat[7] += 6
    assert verdict("batchnorm.bwd", x=x, dy=dy, dscale=dscale) == "inconclusive"


def test_a_result_that_cancels_to_nothing_passes():
    x = np.random.default_rng(0).standard_normal((8, 512), F32)
    noise = np.float32(1e-4) * x[::-1]
    assert verdict("layernorm.bwd", x=x, dy=np.ones_like(x), dx=noise, contract="arithmetic=bf16") == "pass"
