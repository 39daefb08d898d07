"""check, assert_correct and reference."""

import gc
import pickle
import re
import sys
import weakref

import numpy as np
import pytest
from numpy_kernels import drops_the_tail, layernorm, rmsnorm, rounds_before_the_scale

import ulpian


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


X, W = normal(6, 35), normal(35)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_correct_kernel_passes(dtype):
    x, w = X.astype(dtype), W.astype(dtype)
    result = ulpian.assert_correct("rmsnorm.fwd", x=x, scale=w, bias=None, y=rmsnorm(x, w, 1e-6), eps=1e-6)
    assert result.verdict == "pass"
    assert result.outputs["y"].elements == 210


def test_a_failure_raises_with_its_diagnosis():
    y, _, _ = layernorm(X, 1e-5, -1, ddof=1)
    with pytest.raises(AssertionError, match=r"layernorm\.fwd: wrong") as raised:
        ulpian.assert_correct("layernorm.fwd", x=X, y=y)
    result = raised.value.result
    assert result.causes[0].id == "unbiased-variance"
    assert result.causes[0].summary in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_check_returns_where_it_fails():
    y = rmsnorm(X, W, 1e-5)
    y[4, 17] = np.nan
    result = ulpian.check("rmsnorm.fwd", x=X, scale=W, y=y)
    assert not result
    assert (result.outputs["y"].failed, result.outputs["y"].worst) == (1, (4, 17))
    assert "y" in result.patterns
    assert not ulpian.check("rmsnorm.fwd", x=X, scale=W, y=y, diagnose=False).patterns


@pytest.mark.parametrize(
    "x",
    [X.T.copy().T, normal(6, 80)[:, 3:73:2], X[::-1, ::-1], np.broadcast_to(W, (6, 35)), normal(2, 1, 3, 35)],
    ids=["transposed", "strided", "reversed", "read-only broadcast", "rank 4"],
)
def test_strides_are_honoured(x):
    assert ulpian.check("rmsnorm.fwd", x=x, scale=W, y=rmsnorm(x, W, 1e-5))
    assert not ulpian.check("rmsnorm.fwd", x=x, scale=W, y=drops_the_tail(x, W, 1e-5))


def test_weights_at_an_odd_address_are_read():
    w = np.frombuffer(b"odd" + W[::-1].tobytes(), np.float32, offset=3)[::-1]
    assert ulpian.check("rmsnorm.fwd", x=X, scale=w, y=rmsnorm(X, W, 1e-5))


def test_nothing_is_copied():
    huge = np.broadcast_to(W, (2**40, 35))
    assert ulpian.check("contraction", eq="ij,k->k", a=huge, b=normal(0), d=normal(0))


def test_a_contract_or_a_rule_changes_the_verdict():
    x, w = X.astype(np.float16), W.astype(np.float16)
    tensors = {"x": x, "scale": w, "y": rounds_before_the_scale(x, w, 1e-5)}
    assert not ulpian.check("rmsnorm.fwd", **tensors)
    assert "intermediate=f16" in ulpian.assert_correct("rmsnorm.fwd", contract="llama-rmsnorm", **tensors).contract
    assert ulpian.check("rmsnorm.fwd", rule="atol=1e-3,rtol=1e-2", **tensors)


def test_a_mode_may_be_summed_before_it_meets_an_infinity():
    a, b = np.float32([2, -1]), np.float32([np.inf])
    assert np.isnan(ulpian.reference("contraction", eq="k,n->n", a=a, b=b).d)
    assert ulpian.check("contraction", eq="k,n->n", a=a, b=b, d=a.sum() * b)
    assert not ulpian.check("contraction", eq="k,n->n", a=a, b=b, d=np.float32([2]))


def test_alpha_may_be_applied_to_a_subnormal_factor():
    a, b = X[:, :1] * np.float32(1e-40), 1000 + X[:1]
    d = (np.float32(0.3) * a) @ b
    assert ulpian.check("contraction", a=a, b=b, d=d, alpha=np.float32(0.3))
    assert not ulpian.check("contraction", a=a, b=b, d=0 * d, alpha=np.float32(0.3))


def test_a_pass_that_proves_nothing_warns():
    with pytest.warns(ulpian.VacuousWarning) as caught:
        ulpian.assert_correct("rmsnorm.fwd", x=0 * X, y=0 * X)
    assert caught[0].filename == __file__


def test_an_inconclusive_result_is_neither_a_pass_nor_a_mismatch():
    x = X * np.float32(1e30)
    with pytest.raises(ulpian.Inconclusive, match=r"^rmsnorm\.fwd: inconclusive\n") as raised:
        ulpian.assert_correct("rmsnorm.fwd", x=x, y=np.nan * x)
    assert isinstance(raised.value, AssertionError) and not isinstance(raised.value, ulpian.Mismatch)
    result = raised.value.result
    assert not (result or result.passed or result.failed or result.causes)
    assert result.verdict == result.outputs["y"].verdict == "inconclusive"
    assert re.search(r"\by\b", result.unjudged) and result.unjudged in str(raised.value)
    assert "y: inconclusive; 210 of 210 elements cannot be judged" in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert ulpian.check("rmsnorm.fwd", x=x, y=np.nan * x, contract="arithmetic=f64").failed


def test_each_output_has_a_verdict_of_its_own():
    x, dy = X * np.float32(1e30), X[::-1]
    dbias = ulpian.reference("rmsnorm.bwd", x=x, dy=dy).dbias
    result = ulpian.check("rmsnorm.bwd", x=x, dy=dy, dx=np.nan * x, dbias=dbias)
    assert (result.verdict, result.outputs["dbias"].verdict) == ("inconclusive", "pass")
    with pytest.raises(ulpian.Mismatch, match="dx: inconclusive"):
        ulpian.assert_correct("rmsnorm.bwd", x=x, dy=dy, dx=np.nan * x, dbias=dbias + 1)


@pytest.mark.parametrize(("dtype", "eps"), [(np.float16, 2**-23), (np.float32, 2**-23), (np.float64, 2**-52)])
def test_an_eps_of_none_is_the_epsilon_of_the_arithmetic(dtype, eps):
    x = (X * eps**0.5).astype(dtype)
    y = rmsnorm(x, 1, eps)
    assert ulpian.check("rmsnorm.fwd", x=x, y=y, eps=None)
    assert ulpian.check("rmsnorm.fwd eps=None", x=x, y=y)
    assert ulpian.debug(lambda x, eps: rmsnorm(x, 1, eps), "rmsnorm.fwd", x=x, eps=None).options["eps"] == eps
    assert ulpian.check("rmsnorm.fwd", x=x, y=y).failed
    assert ulpian.check("layernorm.fwd", x=x, y=layernorm(x, 1e-5, -1)[0], eps=None)


def test_an_input_that_was_overwritten_is_refused():
    x = rmsnorm(X, 1, 0)
    with pytest.raises(ValueError, match="copy"):
        ulpian.check("rmsnorm.fwd", x=x, y=x, eps=0)


@pytest.mark.parametrize(
    ("op", "arguments", "error", "words"),
    [
        ("rmsnorm", {}, ValueError, "rmsnorm.fwd"),
        ("rmsnorm.fwd dtype=f16", {}, ValueError, "only the options eps, axis"),
        ("rmsnorm.fwd", {"y": None}, TypeError, "nothing to judge"),
        ("rmsnorm.fwd", {"x": None}, ValueError, "x is absent"),
        ("rmsnorm.fwd", {"weight": W}, TypeError, "called scale"),
        ("rmsnorm.fwd", {"momentum": 0.1}, TypeError, "no 'momentum'"),
        ("rmsnorm.fwd", {"scale": W[1:]}, ValueError, "scale has shape 34"),
        ("rmsnorm.fwd", {"scale": [1.0]}, TypeError, "scale is a list"),
        ("rmsnorm.fwd", {"scale": W.astype(np.int32)}, TypeError, r"scale \(int32\)"),
        ("rmsnorm.fwd", {"scale": W.astype(">f4")}, TypeError, "byte order"),
        ("rmsnorm.fwd", {"x": np.ones((1,) * 17)}, TypeError, "rank is 17"),
        ("rmsnorm.fwd", {"eps": -1}, ValueError, "eps"),
        ("rmsnorm.fwd", {"eps": "1 axis=0"}, ValueError, "eps"),
        ("rmsnorm.fwd", {"axis": 1.5}, TypeError, "axis cannot be 1.5"),
        ("rmsnorm.fwd", {"contract": "tf33"}, ValueError, "tf33"),
        ("rmsnorm.fwd", {"rule": "close"}, ValueError, "close"),
    ],
)
def test_bad_arguments_are_named(op, arguments, error, words):
    with pytest.raises(error, match=words):
        ulpian.check(op, **{"x": X, "y": X.copy()} | arguments)


def test_reference_gives_each_output_its_usual_shape_and_type():
    x = normal(2, 3, 4, dtype=np.float16)
    out = ulpian.reference("layernorm.fwd", x=x, axis=1)
    assert {name: (array.shape, array.dtype) for name, array in out.items()} == {
        "y": ((2, 3, 4), np.float16),
        "mean": ((2, 1, 1), np.float32),
        "rstd": ((2, 1, 1), np.float32),
    }
    for ours, theirs in zip(out.values(), layernorm(x, 1e-5, -2), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    gradients = ulpian.reference("batchnorm.bwd", x=x, dy=x, scale=normal(3))
    assert (gradients.dscale.shape, gradients.dscale.dtype) == ((3,), np.float32)


def test_reference_takes_every_option():
    x, old = normal(5, 3), normal(3)
    out = ulpian.reference(
        "batchnorm.train", x=x, running_mean=old, momentum=0.25, running="onnx", act=(-0.5, 1), dtype=np.float64
    )
    np.testing.assert_allclose(out.next_running_mean, 0.25 * old + 0.75 * x.mean(0), rtol=1e-5)
    assert (out.y.min(), out.y.max()) == (-0.5, 1)
    d = ulpian.reference("contraction", eq="ij, ij -> ", a=x, b=x, c=np.float32(2), alpha=2, beta=-1).d
    assert d == pytest.approx(2 * np.sum(x * x) - 2)


def test_reference_never_writes_a_given_output():
    y = np.zeros(X.shape, np.float16)
    out = ulpian.reference("rmsnorm.fwd", x=X, y=y)
    assert list(out) == ["y"]
    assert out.y.dtype == np.float16
    assert out.y.all() and not y.any()


def test_reference_gives_the_bounds_of_a_contract():
    arguments = {"eq": "mk,nk->mn", "a": X, "b": X, "dtype": "f64"}
    strict = ulpian.reference("contraction", bounds=True, **arguments)
    loose = ulpian.reference("contraction", contract="tf32", **arguments)
    assert (abs(X @ X.T - strict.d) <= strict.bounds["d"] + 2**-24 * abs(strict.d)).all()
    assert (loose.bounds["d"] > 10 * strict.bounds["d"]).all()


def test_arrays_are_released_and_results_outlive_the_call():
    x = X.copy()
    before, alive = sys.getrefcount(x), weakref.ref(x)
    row = ulpian.reference("rmsnorm.fwd", x=x).y[3]
    assert sys.getrefcount(x) == before
    del x
    gc.collect()
    assert alive() is None
    ulpian.reference("rmsnorm.fwd", x=-X)
    np.testing.assert_array_equal(row, rmsnorm(X, 1, 1e-5)[3])


class OldProducer:
    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.device


def test_any_dlpack_producer_will_do():
    assert ulpian.check("rmsnorm.fwd", x=OldProducer(X), y=OldProducer(rmsnorm(X, 1, 1e-5)))


def test_bfloat16_in_numpy():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x = X.astype(bfloat16)
    y = ulpian.reference("rmsnorm.fwd", x=x).y
    assert y.dtype == bfloat16
    np.testing.assert_allclose(y.astype(np.float32), rmsnorm(x.astype(np.float32), 1, 1e-5), rtol=2**-8)
