"""check, assert_correct and reference."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from ulpian import _native
from ulpian._arrays import borrow_all, dtype_name, lend, library_of, new_array
from ulpian._problem import Geometry, Statement, only, split_arguments
from ulpian._result import Cause, Inconclusive, Mismatch, Output, Result, VacuousWarning
from ulpian._views import Place, View


def judge(
    statement: Statement,
    views: Mapping[str, View],
    place: Place,
    *,
    contract: str | None = None,
    rule: str | None = None,
    integer_data: bool = False,
    random_data: bool = False,
    diagnose: bool = True,
) -> Result:
    verdict, vacuous, in_force, outputs, diagnosis, unjudged = _native.check(
        statement.spec, views, place, contract, rule, integer_data, random_data, diagnose
    )
    judged = {name: Output._make(fields) for name, fields in outputs.items()}
    result = Result(statement.op.name, verdict, vacuous, in_force, judged, unjudged=unjudged)
    if diagnosis:
        causes, result.patterns, result.diagnosis, result.pictures = diagnosis
        result.causes = tuple(map(Cause._make, causes))
    return result


def insist(result: Result) -> Result:
    __tracebackhide__ = True
    if not result:
        raise Mismatch(result) if result.failed else Inconclusive(result)
    if result.vacuous:
        warnings.warn(
            f"{result.op} passed, but that proves little: its outputs are empty or mostly zero, "
            "or the error bound is as large as they are",
            VacuousWarning,
            stacklevel=3,
        )
    return result


def check(
    op: str,
    /,
    *,
    contract: str | None = None,
    rule: str | None = None,
    random_data: bool = False,
    diagnose: bool = True,
    **arguments: Any,
) -> Result:
    """Judges the given outputs of `op` against the float64 reference, where the tensors live.

    `arguments` are the operation's inputs, outputs and options, by name. `contract` declares the kernel's
    arithmetic ("tf32", "chain=4096"), and `rule` replaces the derived bound ("atol=1e-3,rtol=1e-3").
    `random_data` vouches that the inputs are independent continuous draws, so that biased errors fail too.
    """
    statement, arrays = split_arguments(op, arguments)
    if not any(role in arrays for role in statement.op.outputs):
        raise TypeError(f"there is nothing to judge: give one or more of {', '.join(statement.op.outputs)}")
    views, place = borrow_all(arrays)
    return judge(statement, views, place, contract=contract, rule=rule, random_data=random_data, diagnose=diagnose)


def assert_correct(
    op: str, /, *, contract: str | None = None, rule: str | None = None, random_data: bool = False, **arguments: Any
) -> Result:
    """As `check`, but a failure raises `Mismatch`, an AssertionError whose text is the diagnosis.

    An inconclusive result raises `Inconclusive`, another AssertionError, which says what would decide it.
    """
    __tracebackhide__ = True
    return insist(check(op, contract=contract, rule=rule, random_data=random_data, diagnose=True, **arguments))


class Reference(dict[str, Any]):
    """The outputs by name, which are also attributes. `bounds` has the error bound of each element, if asked."""

    def __init__(self, outputs: Mapping[str, Any], bounds: Mapping[str, Any]) -> None:
        super().__init__(outputs)
        self.bounds = dict(bounds)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no output {name!r}, only {', '.join(self)}")
        return self[name]


def _wanted(statement: Statement, views: Mapping[str, View], outputs: str | Iterable[str] | None) -> list[str]:
    op = statement.op
    if outputs is None:
        computable = [role for role in op.outputs if not role.startswith("next_") or role[len("next_") :] in views]
        return [role for role in op.outputs if role in views] or [role for role in computable if role != "var"]
    wanted = [outputs] if isinstance(outputs, str) else list(outputs)
    for role in wanted:
        if role not in op.outputs:
            raise ValueError(f"{op.name} has no output {role!r}, only {', '.join(op.outputs)}")
    return wanted


def reference(
    op: str,
    /,
    *,
    outputs: str | Iterable[str] | None = None,
    dtype: object = None,
    contract: str | None = None,
    bounds: bool = False,
    **arguments: Any,
) -> Reference:
    """Computes the outputs of `op` in float64 and rounds them once, into new arrays of the inputs' library.

    An output among `arguments` is never written: it only gives the result its shape and type. With `bounds`,
    or with a `contract`, the result also holds the error that each element is allowed before it is rounded.
    """
    statement, arrays = split_arguments(op, arguments)
    given, place = borrow_all(arrays)
    inputs = only(given, statement.op.inputs)
    geometry = Geometry(statement, given)
    main = statement.op.inputs[0]
    like, device = arrays[main], given[main].device

    results, limits = {}, {}
    for role in _wanted(statement, given, outputs):
        shape = given[role].shape if role in given else geometry.shape(role)
        usual = given[role].dtype if role in given else geometry.dtype(role)
        results[role] = new_array(like, device, usual if dtype is None else dtype_name(dtype), shape)
        if bounds or contract is not None:
            limits[role] = new_array(like, device, "f64", shape)
    views = inputs | {role: view for role, (_, view) in results.items()}
    _native.reference(statement.spec, views, place, contract, {role: view for role, (_, view) in limits.items()})

    def finished(made: Mapping[str, tuple[Any, View]]) -> dict[str, Any]:
        return {role: lend(view, library_of(like)) if array is None else array for role, (array, view) in made.items()}

    if place.gpu and library_of(like) != "torch":
        _native.synchronize(place)
    return Reference(finished(results), finished(limits))
