"""`ulpian bench`. Its times are not tested."""

import json

import pytest
from running import COMMAND, ulpian


def memory(case):
    done = ulpian("bench", "--print-json", "--seconds", "0.001", "--case", case)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["cases"][0]["memory"]


def test_memory_is_what_a_check_takes_beyond_its_tensors():
    with open(COMMAND, "rb") as program:
        if b"__asan_init" in program.read():
            pytest.skip("the sanitizer keeps freed memory")
    groups = 1 << 18
    assert memory(f"layernorm.bwd x={groups}x8") < 8 * groups
    assert memory(f"layernorm.bwd x={groups}x8 mean=none rstd=none") < 8 * groups
    assert 28 * groups < memory(f"batchnorm.bwd x=8x{groups} mean=none rstd=none") < 40 * groups
