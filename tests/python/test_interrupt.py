"""Signals during a long call. Each script runs in a process of its own, and would otherwise take hours."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import ulpian

SETUP = """
import os, signal, threading
import numpy as np
import ulpian

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
zeros = np.zeros((2048, 2048), np.float32)
inputs = dict(eq="ab,bc,cd->ad", a=zeros, b=zeros, b2=zeros)
small = dict(a=np.ones((300, 300)), b=np.ones((300, 300)), d=np.full((300, 300), 300.0))
"""


def run(script):
    done = subprocess.run(
        [sys.executable, "-c", SETUP + textwrap.dedent(script)],
        env=os.environ | {"PYTHONPATH": str(Path(ulpian.__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\n")[:-1]


@pytest.mark.parametrize(
    "call",
    [
        'ulpian.check("contraction", d=zeros.copy(), **inputs)',
        'ulpian.check("contraction", d=zeros.copy(), rule="assert-close", **inputs)',
        'ulpian.reference("contraction", **inputs)',
        'ulpian.debug(lambda a, b, b2, eq: a, "contraction", **inputs)',
        'ulpian.Case("contraction eq=ab,bc,cd->ad a=2048x2048 b=2048x2048 b2=2048x2048").check(lambda a, **_: a)',
    ],
)
def test_ctrl_c_stops_a_long_call_and_the_next_one_works(call):
    assert run(f"""
        try:
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            {call}
        except KeyboardInterrupt:
            print("stopped")
        print(ulpian.check("contraction", **small).verdict)
    """) == ["stopped", "pass"]


def test_a_handler_that_returns_lets_the_call_go_on_and_one_that_raises_ends_it():
    assert run("""
        calls = []
        def handler(*_):
            calls.append(1)
            if len(calls) == 3:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.2)
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            ulpian.check("contraction", d=zeros.copy(), **inputs)
        except TimeoutError:
            print(len(calls))
    """) == ["3"]


def test_a_handler_cannot_start_a_call_inside_another():
    assert run("""
        signal.signal(signal.SIGALRM, lambda *_: ulpian.reference("contraction", **small))
        signal.setitimer(signal.ITIMER_REAL, 2)
        try:
            ulpian.check("contraction", d=zeros.copy(), **inputs)
        except RuntimeError as error:
            print(error)
    """) == ["a signal handler cannot use Ulpian while Ulpian is at work"]
