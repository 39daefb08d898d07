"""Shrinking by slicing the caller's tensors."""

import numpy as np
import pytest
from numpy_kernels import changes_its_input, drops_the_tail, ignores_the_batch, layernorm, rmsnorm, writes_its_output
from test_judge import normal

import ulpian


@pytest.mark.parametrize("function", [rmsnorm, writes_its_output, changes_its_input])
def test_a_correct_result_is_left_alone(function):
    x = normal(4, 20)
    found = ulpian.debug(function, "rmsnorm.fwd", x=x, scale=normal(20))
    assert found and found.trials == 1
    np.testing.assert_array_equal(x, normal(4, 20))


def test_a_lost_tail_shrinks_to_one_short_row():
    x, w = normal(5, 40, 1003), normal(1003)
    found = ulpian.debug(drops_the_tail, "rmsnorm.fwd", x=x, scale=w, eps=1e-6)
    assert not found
    assert found.inputs["x"].shape == (1, 1, 9)
    np.testing.assert_array_equal(found.inputs["x"], x[found.slices["x"]])
    np.testing.assert_array_equal(found.inputs["scale"], w[found.slices["scale"]])
    y = drops_the_tail(**found.inputs, eps=1e-6)
    assert not ulpian.check("rmsnorm.fwd", **found.inputs, **found.options, y=y)
    assert "passes when dimension 2 of x is 8 or 16, not 9" in str(found)


def test_the_value_that_matters_is_kept():
    def squares_in_f16(x, eps):
        with np.errstate(over="ignore"):
            return (x / np.sqrt(np.mean(x * x, -1, np.float64, keepdims=True) + eps)).astype(x.dtype)

    x = normal(300, 200, dtype=np.float16)
    x[211, 77] = 400
    found = ulpian.debug(squares_in_f16, "rmsnorm.fwd", x=x)
    assert found.inputs["x"].size <= 2
    assert 400 in found.inputs["x"]


def test_strides_that_matter_are_kept_and_named():
    def assumes_packed_rows(x, eps):
        return rmsnorm(np.lib.stride_tricks.as_strided(x, strides=(x.shape[1] * 4, 4)), 1, eps)

    found = ulpian.debug(assumes_packed_rows, "rmsnorm.fwd", x=normal(30, 64)[:, :50])
    assert len(found.inputs["x"]) == 2
    assert found.inputs["x"].strides[0] == 256
    assert "It passes when the inputs are contiguous and aligned." in found.notes


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_packed_tensors_stay_packed():
    def checks_its_layout(x, eps, axis):
        assert x.T.flags.c_contiguous
        return layernorm(x, eps, axis, ddof=1)

    found = ulpian.debug(checks_its_layout, "layernorm.fwd", x=np.asfortranarray(normal(9, 6, 7)), axis=1)
    assert found.inputs["x"].size <= 3
    assert found.result.causes[0].id == "unbiased-variance"


def test_a_contraction_may_have_the_default_eq():
    found = ulpian.debug(lambda a, b: 2 * a @ b, "contraction", a=normal(9, 11), b=normal(11, 13))
    assert not found.result
    assert found.inputs["a"].size < 9 * 11


def test_the_modes_of_a_contraction_are_sliced_together():
    found = ulpian.debug(ignores_the_batch, "contraction", eq="bmk,bkn->bmn", a=normal(7, 9, 11), b=normal(7, 11, 13))
    assert len(found.inputs["a"]) == len(found.inputs["b"]) == 2
    assert found.inputs["a"].size <= 8


def test_saved_statistics_follow_the_slice():
    def wrong_past_four_rows(x, dy, mean, rstd, eps):
        np.testing.assert_allclose(mean, x.mean(0), atol=1e-6)
        return ulpian.reference("batchnorm.bwd", x=x, dy=dy, mean=mean, rstd=rstd, eps=eps).dx + (len(x) > 4)

    x = normal(40, 6)
    saved = ulpian.reference("batchnorm.train", x=x, outputs=("mean", "rstd"))
    assert 5 <= ulpian.debug(wrong_past_four_rows, "batchnorm.bwd", x=x, dy=x[::-1], **saved).inputs["x"].size <= 8


def test_an_exception_on_the_whole_input_is_not_hidden():
    with pytest.raises(ZeroDivisionError):
        ulpian.debug(lambda x: 1 // 0, "rmsnorm.fwd", x=normal(2, 2))
    with pytest.raises(TypeError, match="bias is given"):
        ulpian.debug(rmsnorm, "rmsnorm.fwd", x=normal(2, 2), scale=normal(2), bias=normal(2))
