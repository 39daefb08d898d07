"""Shrinks a failure by slicing the caller's own tensors."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ulpian import _native
from ulpian._arrays import borrow, borrow_all, lend, library_of
from ulpian._judge import judge
from ulpian._kernel import Kernel
from ulpian._problem import STATISTICS, Geometry, Statement, only, parse, spell, split_arguments
from ulpian._result import Result
from ulpian._views import ALIGNMENT, Place, View, clone, copy, empty, packed_strides

Windows = tuple[range, ...]  # the part of each axis that is kept

_UNDECIDED = "undecided"


@dataclass(repr=False)
class Shrunk:
    """The smallest failure found. It is true if the function passed on the whole input."""

    result: Result
    inputs: dict[str, Any]  # copies, which fail
    options: dict[str, Any]
    slices: dict[str, tuple[slice, ...]]  # where they lie in the given tensors
    notes: list[str]  # mostly, changes that make the failure go away
    trials: int

    def __bool__(self) -> bool:
        return self.result.passed

    def __str__(self) -> str:
        if not self.result.failed:
            return str(self.result)
        lines = [f"Smallest failure found in {self.trials} runs:"]
        for role, slices in self.slices.items():
            where = ", ".join(f"{part.start}:{part.stop}" for part in slices) or "()"
            lines.append(f"  {role}[{where}]")
        return "\n".join([*lines, *self.notes, str(self.result)])

    __repr__ = __str__


class _Experiment:
    """Runs the function on fresh copies of slices, so that nothing which it overwrites can matter."""

    def __init__(
        self, kernel: Kernel, statement: Statement, arrays: Mapping[str, Any], contract: str | None, rule: str | None
    ) -> None:
        views, _ = borrow_all(arrays)
        self.geometry = Geometry(statement, views)
        self.options = self.geometry.options()
        self.whole = tuple(map(range, self.geometry.extents))
        self.trials = 0
        # Slicing can leave axes of extent 1 beside the scale's, so the axis must no longer be inferred.
        self._statement = parse(spell(statement.op.name, self.options))
        self._kernel, self._contract, self._rule = kernel, contract, rule
        self._inputs = {role: views[role] for role in statement.op.inputs if role in views}
        self._outputs = only(views, statement.op.outputs)
        self._library = library_of(arrays[statement.op.inputs[0]])
        self._device = views[statement.op.inputs[0]].device
        self._place = Place.of(self._device)
        _native.synchronize(self._place)

    def _windows_of(self, role: str, view: View, windows: Windows) -> list[range]:
        axes = self.geometry.axes(role, len(view.shape))
        return [range(1) if n == 1 else windows[axis] for n, axis in zip(view.shape, axes, strict=True)]

    def slices(self, windows: Windows) -> dict[str, tuple[slice, ...]]:
        return {
            role: tuple(slice(part.start, part.stop) for part in self._windows_of(role, view, windows))
            for role, view in self._inputs.items()
        }

    def _copy_inputs(self, windows: Windows, plain: bool) -> dict[str, View]:
        """A tensor with no gaps gets none by being sliced. Any other keeps its strides."""
        copies = {}
        for role, view in self._inputs.items():
            part = view.sliced(self._windows_of(role, view, windows))
            if plain:
                copies[role] = copy(part)
            elif view.has_strides(packed_strides(view.shape, view.order)):
                copies[role] = copy(part, packed_strides(part.shape, view.order), view.address % ALIGNMENT)
            else:
                copies[role] = clone(part)
        if any(windows[axis] != self.whole[axis] for axis in self.geometry.summed):
            self._refresh_statistics(copies)
        return copies

    def _refresh_statistics(self, inputs: Mapping[str, View]) -> None:
        """A backward kernel may rely on saved statistics being those of x."""
        op = self._statement.op
        saved = only(inputs, STATISTICS)
        if "dy" not in inputs or not saved:
            return
        name = "batchnorm.train" if op.family == "batchnorm" else f"{op.family}.fwd"
        forward = parse(spell(name, self.options))
        _native.reference(forward.spec, saved | {"x": inputs["x"]}, self._place, None, {})

    def arrays(self, windows: Windows) -> dict[str, Any]:
        return self._lend(self._copy_inputs(windows, plain=False))

    def _lend(self, views: Mapping[str, View]) -> dict[str, Any]:
        _native.synchronize(self._place)
        return {role: lend(view, self._library) for role, view in views.items()}

    def _new_outputs(self, inputs: Mapping[str, View]) -> dict[str, View]:
        """Those that the function writes: like the ones given, or else as usual."""
        geometry, outputs = Geometry(self._statement, inputs), {}
        for role in self._kernel.writes:
            model, shape = self._outputs.get(role), geometry.shape(role)
            strides = packed_strides(shape, model.order) if model and len(model.shape) == len(shape) else None
            outputs[role] = empty(self._device, model.dtype if model else geometry.dtype(role), shape, strides)
        return outputs

    def run(self, windows: Windows, plain: bool = False) -> Result:
        self.trials += 1
        inputs = self._copy_inputs(windows, plain)
        outputs = self._new_outputs(inputs)
        returned, contract = self._kernel.call(self.options, self._lend(inputs | outputs), self._contract)
        self._kernel.require_outputs(returned, inputs, self._kernel.returns)
        outputs |= {role: borrow(role, array) for role, array in returned.items()}
        _native.synchronize(self._place)
        untouched = self._copy_inputs(windows, plain)
        return judge(self._statement, untouched | outputs, self._place, contract=contract, rule=self._rule)

    def attempt(self, windows: Windows, plain: bool = False) -> Result | None:
        """None where the function cannot take the slices."""
        try:
            return self.run(windows, plain)
        except Exception:
            return None

    def is_plain(self) -> bool:
        return all(v.has_strides(packed_strides(v.shape)) and v.address % 16 == 0 for v in self._inputs.values())


def _severity(result: Result) -> float:
    return min(max(out.ratio for out in result.outputs.values()), 1e6)


def _same_failure(first: Result, other: Result) -> bool:
    # A gross failure must not be traded for a marginal one that happens to share its cause.
    if not other.failed or _severity(other) < _severity(first) / 100:
        return False
    if first.causes:
        likeliest = next(cause.id for cause in first.causes if cause.id != _UNDECIDED)
        return any(cause.id == likeliest for cause in other.causes)
    return any(out.failed and name in first.patterns for name, out in other.outputs.items())


def _with(windows: Windows, axis: int, window: range) -> Windows:
    return (*windows[:axis], window, *windows[axis + 1 :])


def _shorter(length: int) -> list[int]:
    """Ascending. Kernels work in powers of two, so these keep the remainder, or sit at or just past one."""
    powers = [1 << bits for bits in range(length.bit_length())]
    lengths = {n for power in powers for n in (power, power + 1, length % power, length % power + power)}
    return sorted(n for n in lengths | {length - power for power in powers[-3:]} | {length - 1} if 0 < n < length)


def _candidates(window: range, worst: int | None) -> Iterator[range]:
    for length in _shorter(len(window)):
        last = len(window) - length
        around = [] if worst is None else [min(max(worst - length // 2, 0), last)]
        for start in dict.fromkeys([0, *around, last]):
            yield window[start : start + length]


def _worst_position(geometry: Geometry, result: Result, axis: int) -> int | None:
    """Where along the axis the worst element lies, in the failing output of the highest rank."""
    failing = [(name, out.worst) for name, out in result.outputs.items() if out.failed]
    name, index = max(failing, key=lambda item: len(item[1]), default=("", ()))
    return dict(zip(geometry.axes(name, len(index)), index, strict=True)).get(axis)


def _shrink(experiment: _Experiment, first: Result, deadline: float) -> tuple[Windows, Result]:
    windows, result = experiment.whole, first
    # Slicing a kept axis leaves the other groups' values as they were, so it is the likelier to keep failing.
    axes = sorted(range(len(windows)), key=lambda axis: axis in experiment.geometry.summed)
    tried = set()
    while True:
        before = windows
        for axis in axes:
            for window in _candidates(windows[axis], _worst_position(experiment.geometry, result, axis)):
                candidate = _with(windows, axis, window)
                if candidate in tried or time.monotonic() > deadline:
                    continue
                tried.add(candidate)
                outcome = experiment.attempt(candidate)
                if outcome is not None and _same_failure(first, outcome):
                    windows, result = candidate, outcome
                    break
        if windows == before:
            return windows, result


def _passes_at(experiment: _Experiment, windows: Windows, axis: int, length: int) -> bool:
    """Tried from both ends of the window, so that dropping one bad value is not taken for the length's doing."""
    starts = {windows[axis].start, windows[axis].stop - length}
    trials = [range(start, start + length) for start in starts if 0 <= start <= len(experiment.whole[axis]) - length]
    return bool(trials) and all(experiment.attempt(_with(windows, axis, window)) for window in trials)


def _notes(experiment: _Experiment, first: Result, windows: Windows, result: Result) -> Iterator[str]:
    if first.causes and first.causes[0].id != result.causes[0].id:
        yield f"On the whole input, {first.causes[0].summary} [{first.causes[0].id}]."
    if not experiment.is_plain() and experiment.attempt(windows, plain=True):
        yield "It passes when the inputs are contiguous and aligned."
    role, slices = next(iter(experiment.slices(windows).items()))
    for dimension, axis in enumerate(experiment.geometry.axes(role, len(slices))):
        length = len(windows[axis])
        nearby = sorted({length - 1, length + 1, 1 << length.bit_length()} - {0})
        passing = [str(other) for other in nearby if _passes_at(experiment, windows, axis, other)]
        if passing:
            yield f"It passes when dimension {dimension} of {role} is {' or '.join(passing)}, not {length}."


def debug(
    function: Callable[..., Any],
    op: str,
    /,
    *,
    contract: str | None = None,
    rule: str | None = None,
    seconds: float = 30.0,
    **arguments: Any,
) -> Shrunk:
    """Runs `function` on the inputs and, if it fails, on ever smaller slices of them while it fails the same way.

    The function is called as `ulpian.kernel` describes, and need not be decorated. It only ever gets copies.
    The search stops after about `seconds`. Print the result to see it.
    """
    statement, arrays = split_arguments(op, arguments)
    kernel = Kernel.of(function, statement)
    for role in arrays:
        if role in statement.op.inputs and not kernel.signature.takes(role):
            raise TypeError(f"{role} is given, but {kernel.signature.name} does not take it")
    experiment = _Experiment(kernel, statement, arrays, contract, rule)
    deadline = time.monotonic() + seconds
    first = experiment.run(experiment.whole)
    windows, result, notes = experiment.whole, first, []
    if first.failed:
        windows, result = _shrink(experiment, first, deadline)
        notes = list(_notes(experiment, first, windows, result))
    inputs = experiment.arrays(windows)
    return Shrunk(result, inputs, experiment.options, experiment.slices(windows), notes, experiment.trials)
