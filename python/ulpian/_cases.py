"""The cases of the tiers, run in this process, as parameters for pytest."""

import dataclasses
import fnmatch
import os
import sys
import unittest
from collections.abc import Callable
from typing import Any

from ulpian import _native
from ulpian._judge import insist, judge
from ulpian._kernel import Kernel, Traits, declared, lend_all
from ulpian._problem import Geometry, Statement, only, parse
from ulpian._result import Result
from ulpian._views import CPU, Device, Place, View, poisoned


class _Plan:
    def __init__(self, line: str, omitted: tuple[str, ...] = ()) -> None:
        self.line, (spec, tensors), self._blocks, self.integer_data, self.random_data = _native.resolve(line, omitted)
        self.statement = Statement.from_spec(spec)
        self.views = {role: View(*tensor, CPU, None) for role, tensor in tensors.items()}
        self.geometry = Geometry(self.statement, self.views)

    def generate(self, device: Device, seed: int, roles: tuple[str, ...]) -> dict[str, View]:
        """The inputs filled, and the outputs among `roles` poisoned."""
        blocks = {role: block for role, block in self._blocks.items() if role in roles}
        memory = {role: poisoned(device, size) for role, (size, _, owner) in blocks.items() if owner == role}
        views = {
            role: self.views[role]._replace(address=memory[owner][0] + origin, device=device, owner=memory[owner])
            for role, (_, origin, owner) in blocks.items()
        }
        _native.fill(self.line, seed, only(views, self.statement.op.inputs), Place.of(device))
        _native.synchronize(Place.of(device))
        return views


@dataclasses.dataclass(frozen=True)
class Case:
    """A case line, such as "rmsnorm.fwd x=8x4099 dtype=bf16". `seed` is the command's --seed."""

    line: str
    seed: int = 0

    def __str__(self) -> str:
        return self.line

    @property
    def __name__(self) -> str:
        """Pytest takes this as the test's id."""
        return self.line

    @property
    def op(self) -> str:
        return _Plan(self.line).statement.op.name

    @property
    def options(self) -> dict[str, Any]:
        return _Plan(self.line).geometry.options()

    def inputs(self, *, arrays: str | None = None, device: str | None = None) -> dict[str, Any]:
        """The same data that the command generates. The keywords are as in `kernel`."""
        plan, traits = _Plan(self.line), Traits(arrays=arrays, device=device)
        views = plan.generate(traits.current_device(), self.seed, plan.statement.op.inputs)
        return lend_all(plan.geometry, views, traits.library())

    def check(
        self,
        function: Callable[..., Any],
        *,
        contract: str | None = None,
        arrays: str | None = None,
        device: str | None = None,
    ) -> Result:
        """Runs the function on the case and judges it. Raises NotImplementedError if the case is declined."""
        kernel = Kernel.of(function, parse(self.op))
        traits = Traits(arrays=arrays or kernel.traits.arrays, device=device or kernel.traits.device)
        plan, where = _Plan(self.line, kernel.omitted), traits.current_device()
        op = plan.statement.op
        kernel.admit(plan.geometry.options(), plan.views)
        views = plan.generate(where, self.seed, op.inputs + op.outputs)
        contract = kernel.run(plan.statement, views, traits.library(), contract)
        # The function may have overwritten its inputs, by right or not.
        views |= plan.generate(where, self.seed, op.inputs)
        result = judge(
            plan.statement,
            views,
            Place.of(where),
            contract=contract,
            integer_data=plan.integer_data,
            random_data=plan.random_data,
        )
        result.op = plan.line
        return result

    def assert_correct(
        self,
        function: Callable[..., Any],
        *,
        contract: str | None = None,
        arrays: str | None = None,
        device: str | None = None,
    ) -> Result:
        """As `check`, but a failure raises `Mismatch`, and a declined case skips the test.

        Under pytest an inconclusive case is counted apart, as xfailed. Elsewhere it raises `Inconclusive`.
        """
        __tracebackhide__ = True
        try:
            result = self.check(function, contract=contract, arrays=arrays, device=device)
        except NotImplementedError as reason:
            raise unittest.SkipTest(f"unsupported: {reason}") from None
        pytest = sys.modules.get("pytest") if "PYTEST_CURRENT_TEST" in os.environ else None
        if pytest and result.verdict == "inconclusive":
            pytest.xfail(f"inconclusive: {result.unjudged}")  # returns under --runxfail
        return insist(result)


def _expand(source: str | os.PathLike[str]) -> dict[str, tuple[str, ...]]:
    kind = "file" if not isinstance(source, str) else "line" if "=" in source else "tier"
    return _native.list_cases(kind, os.fsencode(source))


def _admitted(line: str, kernels: dict[str, Kernel]) -> str | None:
    """The line as the kernel for its operation would run it."""
    kernel = kernels.get(line.partition(" ")[0])
    if kernel is None:
        return None
    try:
        plan = _Plan(line, kernel.omitted)
        kernel.admit(plan.geometry.options(), plan.views)
    except NotImplementedError:
        return None
    return plan.line


def cases(
    source: str | os.PathLike[str] = "quick",
    *,
    kernel: Callable[..., Any] | None = None,
    filter: str = "*",
    tag: str | None = None,
    seed: int = 0,
) -> list[Case]:
    """The cases of a tier, of a line with {a,b} products, or of the case file at a `Path`.

    `kernel` keeps those that a function declared with `ulpian.kernel` can take. `filter` is a glob on the
    canonical line. It is an error if no case is left, as pytest would skip the test and stay green.
    """
    listed = _expand(source).items()
    lines = [line for line, tags in listed if fnmatch.fnmatchcase(line, filter) and tag in (None, *tags)]
    if kernel is not None:
        if not declared(kernel):
            raise TypeError(f"{kernel!r} must be decorated with @ulpian.kernel")
        lines = [line for line in dict.fromkeys(_admitted(line, declared(kernel)) for line in lines) if line]
    if not lines:
        raise ValueError(f"no case of {os.fspath(source)!r} is selected")
    return [Case(line, seed) for line in lines]
