"""What Python is told of a GPU that fails its self-test or has no code. Each test needs a fresh process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import ulpian

PACKAGES = Path(ulpian.__file__).parent.parent
MODULE = PACKAGES.parent / "ref_gpu/emulation.so"

# The emulated GPU reads host memory, so an array only has to claim that it is on a GPU.
PROGRAM = """
import ctypes
import numpy as np
import ulpian

pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
ROCM = 10

class OnGpu:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return ROCM, 0

    def __dlpack__(self, stream):
        capsule = self.array.__dlpack__()
        # A DLTensor's device follows its address.
        ctypes.c_int32.from_address(pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)).value = ROCM
        return capsule

x = np.arange(12, dtype=np.float32).reshape(3, 4)
y = ulpian.reference("rmsnorm.fwd", x=x, eps=1e-6)["y"]
ulpian.assert_correct("rmsnorm.fwd", x=OnGpu(x), y=OnGpu(y), eps=1e-6)
"""


@pytest.mark.skipif(not MODULE.exists(), reason="the emulated GPU is not built")
@pytest.mark.parametrize(
    ("fault", "last_line"),
    [
        ({}, ""),
        (
            {"EMULATED_GPU_SKIPS": "rows_forward.hip"},
            "RuntimeError: GPU 0 fails Ulpian's self-test of layernorm and RMSnorm forward by rows",
        ),
        (
            {"EMULATED_GPU_ARCH": "gfx1100"},
            "RuntimeError: this build of Ulpian has no code for GPU 0, emulated GPU (gfx1100). Build it again with",
        ),
    ],
)
def test_the_first_check_on_a_gpu(fault, last_line):
    environment = {**os.environ, "PYTHONPATH": str(PACKAGES), "ULPIAN_GPU_MODULE": str(MODULE), **fault}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == (1 if fault else 0), done.stderr
    assert done.stderr.strip().rpartition("\n")[2].startswith(last_line), done.stderr
