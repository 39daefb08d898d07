"""A host program with a decimal comma changes nothing that the library reads or writes."""

import locale
import shutil
import subprocess

import numpy as np
import pytest
from numpy_kernels import rmsnorm

import ulpian

X = np.random.default_rng(0).standard_normal((6, 35)).astype(np.float32)


def observe():
    y = rmsnorm(X, 1, 1e-3)
    with pytest.raises(ValueError) as refusal:
        ulpian.check("rmsnorm.fwd", x=X, y=y, eps=-0.5)
    return (
        ulpian.check("rmsnorm.fwd", x=X, y=y, rule="atol=0.01").verdict,
        ulpian.check("rmsnorm.fwd", x=X, y=y, eps=0.25).pictures,
        ulpian.check("rmsnorm.fwd", x=X, y=1.5 * y, eps=1e-3).pictures,
        ulpian.cases("rmsnorm.fwd x=8 eps=0.125 data=normal:0.5")[0].line,
        str(refusal.value),
    )


def test_a_decimal_comma_changes_nothing(tmp_path, monkeypatch):
    command = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"]
    if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("the German locale cannot be built: it needs the package locales")
    usual, before = observe(), locale.setlocale(locale.LC_NUMERIC)
    assert usual[0] == "pass" and "eps is 0.001, not the 0.25" in usual[1] and "1.5 times" in usual[2]
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    try:
        locale.setlocale(locale.LC_NUMERIC, "de_DE")
        assert observe() == usual
        assert locale.localeconv()["decimal_point"] == ","
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)
