"""Operations, their options, and the axes that their tensors lie along."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from ulpian import _native
from ulpian._arrays import borrow
from ulpian._views import Shape, View

_TABLE, PARAMETERS, STATISTICS = _native.tables()

# The order in which a function returns a tuple of outputs. It is PyTorch's.
_OUTPUT_ORDER = ("y", "d", "dx", "dscale", "dbias", "mean", "rstd", "var", "next_running_mean", "next_running_var")
_OPTIONS = {
    "batchnorm.train": ("eps", "mode", "act", "momentum", "running"),
    "batchnorm": ("eps", "mode", "act"),
    "layernorm": ("eps", "axis"),
    "rmsnorm": ("eps", "axis"),
    "contraction": ("eq", "alpha", "beta"),
}
_NORM_SYNONYMS = {"weight": "scale", "w": "scale", "gamma": "scale", "beta": "bias", "b": "bias", "epsilon": "eps"}


class Operation(NamedTuple):
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    required: tuple[str, ...]
    options: tuple[str, ...]

    @property
    def family(self) -> str:
        return self.name.partition(".")[0]

    def synonym(self, name: str) -> str | None:
        """Ulpian's word for a name that other libraries use."""
        return None if self.name == "contraction" else _NORM_SYNONYMS.get(name)

    def unknown(self, name: str) -> str:
        hint = f" (here it is called {self.synonym(name)})" if self.synonym(name) else ""
        return (
            f"{self.name} has no {name!r}{hint}. Its inputs are {', '.join(self.inputs)}; "
            f"its outputs {', '.join(self.outputs)}; and its options {', '.join(self.options)}"
        )


OPERATIONS = {
    name: Operation(
        name,
        inputs,
        tuple(sorted(outputs, key=_OUTPUT_ORDER.index)),
        required,
        _OPTIONS.get(name) or _OPTIONS[name.partition(".")[0]],
    )
    for name, (inputs, outputs, required) in _TABLE.items()
}


class Statement(NamedTuple):
    """An operation with its options."""

    op: Operation
    options: Mapping[str, Any]
    spec: bytes

    @classmethod
    def from_spec(cls, spec: bytes) -> "Statement":
        name, options = _native.options(spec)
        op = OPERATIONS[name]
        return cls(op, {key: options[key] for key in op.options}, spec)


@functools.lru_cache(maxsize=256)
def parse(text: str) -> Statement:
    """Reads "rmsnorm.fwd" or "rmsnorm.fwd eps=1e-6"."""
    statement = Statement.from_spec(_native.parse(text))
    for word in text.split()[1:]:
        key = word.partition("=")[0].lower()
        if key not in statement.op.options:
            raise ValueError(f"{word!r}: only the options {', '.join(statement.op.options)} may follow the operation")
    return statement


def _spell_value(key: str, value: Any) -> str:
    if isinstance(value, str):
        return "".join(value.split())
    if key == "act":
        low, high = value
        return f"clamp:{float(low)!r},{float(high)!r}"
    return repr(operator.index(value) if key == "axis" else float(value))


def spell(op: str, options: Mapping[str, Any]) -> str:
    words = [op]
    for key, value in options.items():
        if key == "eq" and value == "":  # the default, as a statement holds it
            continue
        try:
            words += [] if value is None else [f"{key}={_spell_value(key, value)}"]
        except (TypeError, ValueError) as error:
            raise TypeError(f"{key} cannot be {value!r}: {error}") from None
    return " ".join(words)


@functools.cache
def _type_eps(dtype: str) -> float:
    spec = _native.resolve(f"rmsnorm.fwd x=1 dtype={dtype} eps=none", ())[1][0]
    return float(Statement.from_spec(spec).options["eps"])


def settle_eps(statement: Statement, dtype_of_x: Callable[[], str]) -> Statement:
    """A statement holds "eps=none" as NaN, until the type of x is known."""
    if not math.isnan(statement.options.get("eps", 0)):
        return statement
    return parse(spell(statement.op.name, {**statement.options, "eps": _type_eps(dtype_of_x())}))


def split_arguments(op: str, arguments: Mapping[str, Any]) -> tuple[Statement, dict[str, Any]]:
    """Sorts a call's keywords into its options and its tensors. None means absent, except as RMSnorm's eps."""
    operation = parse(op).op
    options, arrays = {}, {}
    for key, value in arguments.items():
        if key in operation.options:
            options[key] = "none" if value is None and (operation.family, key) == ("rmsnorm", "eps") else value
        elif key not in operation.inputs and key not in operation.outputs:
            raise TypeError(operation.unknown(key))
        elif value is not None:
            arrays[key] = value
    # Without x, validation has the better message.
    statement = settle_eps(
        parse(spell(op, options)), lambda: borrow("x", arrays["x"]).dtype if "x" in arrays else "f32"
    )
    return statement, arrays


def only(views: Mapping[str, View], roles: Collection[str]) -> dict[str, View]:
    return {role: view for role, view in views.items() if role in roles}


class Geometry:
    """The axes of a valid problem: those of x, or a contraction's modes."""

    def __init__(self, statement: Statement, views: Mapping[str, View]) -> None:
        self._statement = statement
        self._inputs = only(views, statement.op.inputs)
        self.extents, summed, self._modes = _native.geometry(statement.spec, views)
        self.summed = [axis for axis in range(len(self.extents)) if summed >> axis & 1]

    def axes(self, role: str, rank: int) -> list[int]:
        """The axis of each dimension. A dimension of extent 1 may be broadcast along its axis."""
        if self._statement.op.name == "contraction":
            return list(self._modes.get(role, range(rank)))
        missing = len(self.extents) - rank
        if self._statement.op.family == "batchnorm":
            view = self._inputs.get(role)
            first = min(missing, 1) if view is None or view.shape == self.extents[1 : 1 + rank] else 0
        else:
            first = missing if role in PARAMETERS else 0
        return list(range(first, first + rank))

    def shape(self, role: str) -> Shape:
        """As PyTorch has it: parameters and batchnorm's statistics lack the axes that they do not lie along."""
        op = self._statement.op
        full = _native.derive_shape(self._statement.spec, self._inputs, role)
        if op.family == "batchnorm" and role in PARAMETERS + STATISTICS:
            return tuple(n for axis, n in enumerate(full) if axis not in self.summed)
        return full[self.summed[0] :] if role in PARAMETERS else full

    def dtype(self, role: str) -> str:
        """The usual type of an output."""
        main = self._inputs[self._statement.op.inputs[0]].dtype
        model = {"dscale": "scale", "dbias": "scale", "d": "c"}.get(role, role.removeprefix("next_"))
        if model in self._inputs:
            return self._inputs[model].dtype
        return "f32" if role in STATISTICS and main != "f64" else main

    def implied_dtypes(self, role: str) -> set[str]:
        """The types that a function may fairly give an output, as it sees only the inputs."""
        other = self._inputs.get({"dx": "dy", "d": "a"}.get(role, ""))
        return {self.dtype(role)} | ({other.dtype} if other else set())

    def options(self) -> dict[str, Any]:
        """With `axis` resolved, and counted from the end."""
        options = dict(self._statement.options)
        if "axis" in options:
            options["axis"] = -len(self.summed)
        return options
