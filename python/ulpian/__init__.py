"""Tells whether a batchnorm, layernorm, RMSnorm or contraction kernel is right, and if not, why.

ulpian.assert_correct("rmsnorm.fwd", x=x, scale=w, y=my_rmsnorm(x, w), eps=1e-6)
"""

from ulpian._cases import Case, cases
from ulpian._debug import Shrunk, debug
from ulpian._judge import Reference, assert_correct, check, reference
from ulpian._kernel import Unsupported, kernel
from ulpian._native import VERSION as __version__
from ulpian._result import Cause, Inconclusive, Mismatch, Output, Result, VacuousWarning

__all__ = [
    "Case",
    "Cause",
    "Inconclusive",
    "Mismatch",
    "Output",
    "Reference",
    "Result",
    "Shrunk",
    "Unsupported",
    "VacuousWarning",
    "__version__",
    "assert_correct",
    "cases",
    "check",
    "debug",
    "kernel",
    "reference",
]
