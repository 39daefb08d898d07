"""Python functions as backends of the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ulpian

COMMAND = Path(ulpian.__file__).parents[2] / "ulpian"
KERNELS = Path(__file__).with_name("numpy_kernels.py")


def command(*arguments):
    environment = os.environ | {"ULPIAN_PYTHON": sys.executable}
    return subprocess.run([COMMAND, *arguments], env=environment, capture_output=True, text=True, check=False)


def run(folder, backend, *arguments):
    done = command("run", "--backend", backend, "--json", folder / "report.json", *arguments)
    assert (folder / "report.json").exists(), done.stderr
    return done.returncode, json.loads((folder / "report.json").read_text())


def test_a_tier_runs_against_a_function(tmp_path):
    status, report = run(tmp_path, f"{KERNELS}:rmsnorm", "--filter", "rmsnorm.fwd*")
    assert status == 0
    assert report["summary"]["pass"] > 100


@pytest.mark.parametrize(
    ("function", "cause"), [("changes_its_input", "input-changed"), ("writes_past_the_end", "out-of-bounds-write")]
)
def test_memory_is_checked(tmp_path, function, cause):
    status, report = run(tmp_path, f"{KERNELS}:{function}", "--case", "rmsnorm.fwd x=3x16")
    assert (status, report["cases"][0]["verdict"], report["cases"][0]["cause"]) == (1, "wrong", cause)


def test_a_crash_an_exception_and_a_hang_each_cost_one_case(tmp_path):
    _, report = run(tmp_path, f"{KERNELS}:misbehaves", "--case", "rmsnorm.fwd x={1..6}x8", "--timeout", "1")
    verdicts = [case["verdict"] for case in report["cases"]]
    assert verdicts == ["pass", "crash", "error", "unsupported", "timeout", "pass"]
    assert "KeyError (numpy_kernels.py:" in report["cases"][2]["message"]


def test_a_missing_or_narrower_output_fails_the_run(tmp_path):
    status, report = run(tmp_path, f"{KERNELS}:shortchanges", "--case", "rmsnorm.fwd x={1..3}x8")
    assert (status, [case["verdict"] for case in report["cases"]]) == (1, ["pass", "error", "error"])
    assert "returned y as f16, not f32" in report["cases"][1]["message"]
    assert "returned no rstd" in report["cases"][2]["message"]


def test_a_case_about_an_output_that_the_function_lacks_is_declined(tmp_path):
    status, report = run(tmp_path, f"{KERNELS}:rmsnorm", "--case", "rmsnorm.fwd x=2x8 y=none")
    assert (status, report["cases"][0]["verdict"]) == (3, "unsupported")


def test_the_contract_reaches_the_report(tmp_path):
    status, report = run(tmp_path, f"{KERNELS}:rounds_before_the_scale", "--case", "rmsnorm.fwd x=8x64 dtype=f16")
    assert status == 0
    assert "intermediate=f16" in json.dumps(report)


def test_a_failure_shrinks():
    done = command("debug", "rmsnorm.fwd x=64x1003", "--backend", f"{KERNELS}:drops_the_tail")
    assert done.returncode == 1
    assert "x=9 " in done.stdout or "x=1x9 " in done.stdout


@pytest.mark.parametrize(
    ("suffix", "words"),
    [(":missing", "no function 'missing'"), (":undeclared", "@ulpian.kernel"), ("", "both compute rmsnorm.fwd")],
)
def test_a_wrong_name_is_explained(suffix, words):
    done = command("run", "--backend", f"{KERNELS}{suffix}")
    assert done.returncode in (2, 3)
    assert words in done.stderr


def test_a_file_that_does_not_import_is_explained(tmp_path):
    (tmp_path / "my kernel.py").write_text("\nimport a_missing_package\n")
    done = command("run", "--backend", f"{tmp_path}/my kernel.py:f")
    assert done.returncode in (2, 3)
    assert "my kernel.py:2" in done.stderr
    assert "a_missing_package" in done.stderr


def test_pytorch_is_a_backend(tmp_path):
    pytest.importorskip("torch")
    norms = "{layernorm.fwd,layernorm.bwd,rmsnorm.fwd,rmsnorm.bwd,batchnorm.infer,batchnorm.train,batchnorm.bwd}"
    product = "contraction eq=bmk,bkn->bmn a=2x3x4 b=2x4x5 beta={0,1}"
    status, report = run(tmp_path, "torch", "--case", f"{norms} x=4x6x10", "--case", product)
    assert (status, report["summary"]["pass"]) == (0, 9)
