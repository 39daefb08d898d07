"""Cases as pytest parameters, and the calling convention of kernels."""

import os
import subprocess
import sys
import types
import unittest
from pathlib import Path

import numpy as np
import pytest
from numpy_kernels import drops_the_tail, layernorm, rmsnorm, rounds_before_the_scale, undeclared, writes_its_output

import ulpian

SMALL = ulpian.Case("rmsnorm.fwd x=3x21")


@pytest.mark.parametrize("case", ulpian.cases("layernorm.fwd x=2x3x17 axis={-1,1} {,pad=3 x.offset=1,inplace=y:x}"))
def test_cases_parametrise_a_test(case, request):
    assert case.line in request.node.name
    assert list(case.assert_correct(layernorm).outputs) == ["mean", "rstd", "y"]


def test_a_tier_is_cut_down_to_what_a_kernel_takes():
    selected = ulpian.cases("quick", kernel=rmsnorm, filter="*dtype=f32*", tag="tail")
    assert len(selected) >= 5
    assert all(case.op == "rmsnorm.fwd" and "bias=none" in case.line for case in selected)
    assert all(case.check(rmsnorm) for case in selected[:20])
    assert not all(case.check(drops_the_tail) for case in selected)


def test_a_case_file_is_read(tmp_path):
    (tmp_path / "mine.txt").write_text("# two cases\nrmsnorm.fwd x={1,2}x8\n")
    assert len(ulpian.cases(tmp_path / "mine.txt")) == 2


def test_a_case_file_may_have_no_break_spaces_and_include_from_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "sizes.txt").write_text("N\xa0=\xa08\xa0# pasted\n", "utf-8")
    (tmp_path / "mine.txt").write_text("include\xa0~/sizes.txt\n\xa0\nrmsnorm.fwd x=$N\xa0@mine\n", "utf-8")
    assert ulpian.cases(tmp_path / "mine.txt", tag="mine") == ulpian.cases("rmsnorm.fwd x=8\xa0@mine", tag="mine")


@pytest.mark.parametrize(
    ("source", "keywords", "words"),
    [("quick", {"filter": "groupnorm*"}, "no case"), ("quik", {}, "quik"), ("rmsnorm.fwd x=3xx", {}, "3xx")],
)
def test_an_empty_selection_is_an_error(source, keywords, words):
    with pytest.raises(ValueError, match=words):
        ulpian.cases(source, **keywords)


def test_inputs_can_be_used_by_hand():
    case = ulpian.Case("batchnorm.infer x=2x5x3 dtype=f16 layout=nlc eps=0.5")
    inputs = case.inputs(arrays="numpy")
    assert inputs["x"].strides == (30, 2, 10)
    assert inputs["scale"].shape == inputs["var"].shape == (5,)
    assert case.options["eps"] == 0.5
    np.testing.assert_array_equal(inputs["x"], case.inputs(arrays="numpy")["x"])
    assert (inputs["x"] != ulpian.Case(case.line, seed=1).inputs(arrays="numpy")["x"]).any()
    ulpian.assert_correct(case.op, **inputs, **case.options, **ulpian.reference(case.op, **inputs, **case.options))


def test_outputs_may_be_written_or_returned_by_name():
    assert SMALL.check(writes_its_output)
    assert SMALL.check(lambda x, scale, eps: {"y": rmsnorm(x, scale, eps)})
    assert SMALL.check(lambda x, y: None).causes[0].id == "unwritten"


@pytest.mark.parametrize(("lost", "passes"), [(0, True), (1, False)])
def test_exact_data_allows_a_dbias_from_the_mean_but_no_lost_term(lost, passes):
    @ulpian.kernel("batchnorm.bwd", returns="dbias")
    def from_the_mean(x, dy):
        return (dy.sum(0) - lost) * np.float32(1 / len(dy)) * np.float32(len(dy))

    result = ulpian.Case("batchnorm.bwd x=20011x32 data=exact").check(from_the_mean)
    assert result.passed == passes
    assert result.outputs["dbias"].rounded < 32


def test_the_kernel_states_its_contract():
    case = ulpian.Case("rmsnorm.fwd x=8x64 dtype=f16")
    assert "intermediate=f16" in case.assert_correct(rounds_before_the_scale).contract
    assert not case.check(lambda x, scale, eps: rounds_before_the_scale(x, scale, eps))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("layernorm.fwd x=3x8", "does not compute"),
        ("rmsnorm.fwd x=3x8 axis=0", "takes no axis"),
        ("rmsnorm.fwd x=3x8 scale=none", "needs scale"),
        ("rmsnorm.fwd x=3x8 y=none", "does not have"),
        ("rmsnorm.fwd x=3x8 dtype=f16 y.dtype=f32", "returns y as f16"),
    ],
)
def test_a_case_that_a_kernel_cannot_take_is_skipped(line, words):
    with pytest.raises(unittest.SkipTest, match=words):
        ulpian.Case(line).assert_correct(rmsnorm)


def test_an_option_that_is_not_taken_can_be_declared():
    fixed = ulpian.kernel("rmsnorm.fwd eps=0.5")(lambda x: rmsnorm(x, 1, 0.5))
    assert ulpian.Case("rmsnorm.fwd x=3x8 eps=0.5").check(fixed)
    with pytest.raises(NotImplementedError, match="takes no eps"):
        SMALL.check(fixed)
    like_torch = ulpian.kernel("rmsnorm.fwd eps=None")(lambda x: rmsnorm(x, 1, 2**-23))
    assert ulpian.Case("rmsnorm.fwd x=3x8 eps=none data=tiny").check(like_torch)


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x, weight=None: x, TypeError, "called scale"),
        (lambda x, residual: x, TypeError, "no 'residual'"),
        (lambda scale: scale, TypeError, "must take x"),
        (lambda x: None, TypeError, "returned nothing"),
        (lambda x: x.T, ValueError, r"shape \(21, 3\)"),
        (lambda x: (x, x[:, 0]), TypeError, r"returns=\('y', 'rstd'\)"),
        (lambda x: {"out": x}, TypeError, "no 'out'"),
    ],
)
def test_a_kernel_that_breaks_the_convention_is_told_how(function, error, words):
    with pytest.raises(error, match=words):
        SMALL.check(function)


def backward(returns):
    return ulpian.kernel("rmsnorm.bwd", returns=("dx", "dscale"))(lambda x, dy, scale=None: returns(x, scale))


@pytest.mark.parametrize(
    ("keys", "returns", "error", "words"),
    [
        ("", lambda x, w: (x, None), TypeError, "returned no dscale"),
        ("", lambda x, w: x, TypeError, "returned no dscale"),
        ("", lambda x, w: {"dscale": w}, TypeError, "returned no dx"),
        ("", lambda x, w: (x.astype("f2"), w), TypeError, "returned dx as f16, not f32"),
        ("dtype=f64", lambda x, w: (x.astype("f4"), w), TypeError, "returned dx as f32, not f64"),
        ("dtype=f16 scale.dtype=f32", lambda x, w: (x, w.astype("f2")), TypeError, "returned dscale as f16, not f32"),
        ("dx.dtype=f64", lambda x, w: (x.astype("f2"), w), TypeError, "returned dx as f16, not f64"),
        # The function cannot know that the case wants these.
        ("dx.dtype=f64", lambda x, w: (x, w), ulpian.Unsupported, "returns dx as f32"),
        ("scale=none", lambda x, w: (x, None), ulpian.Unsupported, "no dscale without scale"),
        # That does not excuse another output.
        ("dx.dtype=f64", lambda x, w: (x, None), TypeError, "returned no dscale"),
        ("dx.dtype=f64", lambda x, w: (x, w.astype("f2")), TypeError, "returned dscale as f16"),
        ("scale=none", lambda x, w: (x.astype("f2"), None), TypeError, "returned dx as f16"),
    ],
)
def test_a_missing_or_narrower_output_is_an_error(keys, returns, error, words):
    with pytest.raises(error, match=words):
        ulpian.Case(f"rmsnorm.bwd x=3x8 {keys}").check(backward(returns))


def test_debug_needs_every_declared_output_too():
    x = np.ones((3, 8))
    with pytest.raises(TypeError, match="returned no dscale"):
        ulpian.debug(backward(lambda x, w: (x, None)), "rmsnorm.bwd", x=x, dy=x, scale=x[0])


def test_debug_does_not_shrink_an_inconclusive_result():
    found = ulpian.debug(lambda x: np.nan * x, "rmsnorm.fwd", x=np.full((4, 8), 1e30, np.float32))
    assert (bool(found), found.trials) == (False, 1)
    assert str(found).startswith("rmsnorm.fwd: inconclusive")


@pytest.mark.parametrize(
    ("options", "words"),
    [([], "1 failed, 1 skipped, 1 xfailed"), (["-rx"], "inconclusive: "), (["--runxfail"], "2 failed, 1 skipped")],
)
def test_pytest_counts_inconclusive_cases_apart(tmp_path, options, words):
    (tmp_path / "test_mine.py").write_text(
        "import numpy, pytest, ulpian\n"
        "@pytest.mark.parametrize('case', ulpian.cases('rmsnorm.fwd x=64x768 {,axis=0,data=large:1e30}'))\n"
        "def test(case):\n"
        "    case.assert_correct(lambda x: numpy.nan * x)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(ulpian.__file__).parents[1])}
    command = [sys.executable, "-m", "pytest", "-vv", *options]
    assert words in subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout


def test_outside_pytest_an_inconclusive_case_raises(monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    with pytest.raises(ulpian.Inconclusive):
        ulpian.Case("rmsnorm.fwd x=64x768 data=large:1e30").assert_correct(lambda x: np.nan * x)


def test_another_import_does_not_change_what_a_kernel_gets(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", types.ModuleType("torch"))
    assert SMALL.check(lambda x, scale, eps: rmsnorm(x, scale, eps))


def test_the_decorator_needs_an_operation():
    with pytest.raises(TypeError, match="name the operation"):
        ulpian.kernel(undeclared)
