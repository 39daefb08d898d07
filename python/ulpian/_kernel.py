"""A Python function as a kernel under test: what it takes, what it returns, and which cases it can run."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ulpian import _native
from ulpian._arrays import borrow, lend
from ulpian._problem import OPERATIONS, PARAMETERS, STATISTICS, Geometry, Statement, parse, settle_eps
from ulpian._views import CPU, SIZES, Device, Place, View, gpu_device

Function = TypeVar("Function", bound=Callable[..., Any])

_DECLARATIONS = "__ulpian_kernels__"

# An output may be None when this input is absent, as autograd's gradient of a missing weight is.
_GOES_WITH = {
    "dscale": "scale",
    "dbias": "scale",
    "next_running_mean": "running_mean",
    "next_running_var": "running_var",
}


class Unsupported(NotImplementedError):
    """Raised by a kernel to decline a case. A declined case is never counted as a pass."""


class _Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name: str = getattr(function, "__name__", repr(function))
        parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        self.named = [p.name for p in named]
        self.required = [p.name for p in named if p.default is p.empty]
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)

    def takes(self, name: str) -> bool:
        return self.takes_any or name in self.named

    def call(self, arguments: Mapping[str, Any]) -> Any:
        return self.function(**{name: value for name, value in arguments.items() if self.takes(name)})


@dataclass(frozen=True)
class Traits:
    """The keywords of the `kernel` decorator."""

    returns: str | Sequence[str] | None = None
    arrays: str | None = None
    device: str | None = None
    contract: str | Callable[..., str | None] | None = None

    def library(self) -> str:
        return self.arrays or ("torch" if "torch" in sys.modules else "numpy")

    def on_gpu(self) -> bool:
        if self.device not in (None, "cpu", "gpu", "cuda"):
            raise ValueError(f"device is {self.device!r}: it must be 'cpu' or 'gpu'")
        if self.device is None and self.library() == "torch":
            return bool(__import__("torch").cuda.is_available())
        return self.library() == "cupy" if self.device is None else self.device != "cpu"

    def current_device(self) -> Device:
        if not self.on_gpu():
            return CPU
        return gpu_device(__import__("torch").cuda.current_device() if self.library() == "torch" else 0)


def _imported_library(function: Callable[..., Any]) -> str | None:
    """The array library that the function's own file imports, whatever else the process has loaded."""
    names = getattr(inspect.unwrap(function), "__globals__", {}).values()
    packages = {value.__name__.partition(".")[0] for value in names if inspect.ismodule(value)}
    if "triton" in packages:
        return "torch"
    return next((library for library in ("torch", "cupy", "numpy") if library in packages), None)


class Kernel:
    """One operation of a function. Options that the function does not take are those of `statement`."""

    def __init__(self, function: Callable[..., Any], statement: Statement, traits: Traits) -> None:
        self.signature = signature = _Signature(function)
        self.statement = statement
        self.traits = replace(traits, arrays=traits.arrays or _imported_library(function))
        self._contract = _Signature(traits.contract) if callable(traits.contract) else traits.contract
        op = statement.op
        for name in signature.named:
            known = name in (*op.inputs, *op.outputs, *op.options, "op")
            if not known and (name in signature.required or op.synonym(name)):
                raise TypeError(f"{signature.name} takes {name}, but {op.unknown(name)}")
        for role in op.required:
            if not signature.takes(role):
                raise TypeError(f"{signature.name} must take {role}, an input of {op.name}")
        self.writes = tuple(role for role in op.outputs if role in signature.named)
        returns = (traits.returns,) if isinstance(traits.returns, str) else traits.returns
        self.returns = tuple(returns or (() if self.writes else op.outputs[:1]))
        for role in self.returns:
            if role not in op.outputs:
                raise TypeError(f"{signature.name} returns {role}, but {op.unknown(role)}")

    @classmethod
    def of(cls, function: Callable[..., Any], statement: Statement) -> "Kernel":
        """What the function declares for the operation. One that declares nothing is taken to compute it."""
        kernels = declared(function)
        if kernels and statement.op.name not in kernels:
            raise Unsupported(f"{_Signature(function).name} does not compute {statement.op.name}")
        return kernels.get(statement.op.name) or cls(function, statement, Traits())

    @functools.cached_property
    def omitted(self) -> tuple[str, ...]:
        """The optional tensors that the function never has. Cases are run without them."""
        op = self.statement.op
        inputs = (role for role in op.inputs if not self.signature.takes(role) and role not in op.required)
        return (*inputs, *(role for role in op.outputs if role not in self.writes + self.returns))

    def admit(self, options: Mapping[str, Any], views: Mapping[str, View]) -> None:
        """Declines a case that the function has no way to be told about."""
        name, op = self.signature.name, self.statement.op
        stated = settle_eps(self.statement, lambda: views["x"].dtype).options
        for key, value in options.items():
            assumed = -1 if key == "axis" and stated[key] is None else stated[key]
            if key == "axis" and assumed >= 0:
                assumed -= len(views["x"].shape)
            if not self.signature.takes(key) and value != assumed:
                raise Unsupported(f"{name} takes no {key}")
        for role in op.inputs + op.outputs:
            if role in self.signature.required and role not in views:
                raise Unsupported(f"{name} needs {role}")
            if role in views and role in self.omitted:
                raise Unsupported(f"{name} has no {role}")

    def call(
        self, options: Mapping[str, Any], arrays: Mapping[str, Any], contract: str | None
    ) -> tuple[dict[str, Any], str]:
        """The outputs that the function returns, and its own contract with `contract` applied on top."""
        arguments = {"op": self.statement.op.name, **options, **arrays}
        returned = self._name_outputs(self.signature.call(arguments))
        own = self._contract.call(arguments) if isinstance(self._contract, _Signature) else self._contract
        return returned, ",".join(filter(None, (own, contract)))

    def _name_outputs(self, returned: Any) -> dict[str, Any]:
        op, name = self.statement.op, self.signature.name
        if not self.returns:
            return {}
        if not isinstance(returned, Mapping):
            values = returned if isinstance(returned, tuple | list) else (returned,)
            roles = self.returns if self.traits.returns else op.outputs
            if len(values) > len(roles):
                raise TypeError(f"{name} returned {len(values)} values, for the outputs {', '.join(roles)}")
            returned = dict(zip(roles, values, strict=False))
        for role in returned:
            if role not in op.outputs:
                raise TypeError(f"{name} returned {role}, but {op.unknown(role)}")
        outputs = {role: array for role, array in returned.items() if array is not None}
        if not outputs and not self.writes:
            raise TypeError(f"{name} returned nothing: it must return {op.outputs[0]}, or take it and write it")
        return outputs

    def require_outputs(self, returned: Collection[str], inputs: Collection[str], wanted: Iterable[str]) -> None:
        for role in wanted:
            if role not in returned and (role not in _GOES_WITH or _GOES_WITH[role] in inputs):
                raise TypeError(
                    f"{self.signature.name} returned no {role}, which it declares: "
                    "to decline a case, raise ulpian.Unsupported"
                )

    def run(self, statement: Statement, views: Mapping[str, View], library: str, contract: str | None = None) -> str:
        """Has the function fill the outputs among `views`, waits for it, and gives the contract that it ran under."""
        geometry = Geometry(statement, views)
        options = geometry.options()
        self.admit(options, views)
        given = {role: view for role, view in views.items() if role in statement.op.inputs + self.writes}
        returned, contract = self.call(options, lend_all(geometry, given, library), contract)
        undeclared = [role for role in returned if role not in self.returns]
        if undeclared:
            raise TypeError(
                f"{self.signature.name} also returned {', '.join(undeclared)}: "
                f"declare it with @ulpian.kernel(..., returns={tuple(returned)})"
            )
        place = Place.of(views[statement.op.inputs[0]].device)
        wanted = [role for role in self.returns if role in views]
        self.require_outputs(returned, views, wanted)
        results = {role: self._fit(role, returned[role], views[role], geometry) for role in wanted if role in returned}
        # Only now, so that a reason to decline never hides an error in another output.
        for role in wanted:
            if role not in results:
                raise Unsupported(f"{self.signature.name} returns no {role} without {_GOES_WITH[role]}")
            if not _holds(results[role].dtype, views[role].dtype):
                raise Unsupported(
                    f"{self.signature.name} returns {role} as {results[role].dtype}, "
                    f"and cannot be told that the case has {views[role].dtype}"
                )
        _native.synchronize(place)
        for role, result in results.items():
            target = views[role]
            if (result.address, result.dtype) != (target.address, target.dtype) or not result.has_strides(
                target.strides
            ):
                _native.convert(place, target, result)
        _native.synchronize(place)
        return contract

    def _fit(self, role: str, array: Any, target: View, geometry: Geometry) -> View:
        """A returned output in the shape of `target`, unless the function is at fault."""
        name = self.signature.name
        result = borrow(role, array)
        # The 1s in the shape of a parameter or a statistic carry no meaning.
        fitted = result.reshaped(target.shape) if role in PARAMETERS + STATISTICS else result
        if fitted is None or fitted.shape != target.shape:
            raise ValueError(f"{name} returned {role} of shape {result.shape}, not {target.shape}")
        if result.device != target.device:
            raise ValueError(f"{name} returned {role} on another device than its inputs")
        if not _holds(result.dtype, target.dtype) and result.dtype not in geometry.implied_dtypes(role):
            raise TypeError(f"{name} returned {role} as {result.dtype}, not {target.dtype}")
        return fitted


def _holds(dtype: str, other: str) -> bool:
    """Whether `dtype` has every value of `other`."""
    return dtype == other or SIZES[dtype] > SIZES[other]


def lend_all(geometry: Geometry, views: Mapping[str, View], library: str) -> dict[str, Any]:
    """The arrays of a generated case, in the shapes that PyTorch would have."""
    arrays = {}
    for role, view in views.items():
        usual = view.reshaped(geometry.shape(role)) if role in PARAMETERS + STATISTICS else None
        arrays[role] = lend(usual or view, library)
    return arrays


def declared(function: object) -> dict[str, Kernel]:
    kernels = getattr(function, "__dict__", {}).get(_DECLARATIONS)
    return kernels if isinstance(kernels, dict) else {}


def kernel(
    *ops: str,
    returns: str | Sequence[str] | None = None,
    arrays: str | None = None,
    device: str | None = None,
    contract: str | Callable[..., str | None] | None = None,
) -> Callable[[Function], Function]:
    """Declares the operations that a function computes, for `ulpian run --backend FILE.py:FUNCTION`.

    The function takes inputs and options by name. It returns its outputs, or takes them too and writes them.
    An operation may be followed by the options that the function does not take: "rmsnorm.fwd eps=1e-6".

    returns:  the outputs that it returns, in order. The default is the operation's main output.
    arrays:   "torch", "numpy" or "cupy". The default is the first of torch, cupy and numpy that its file imports.
    device:   "cpu" or "gpu". The default is the GPU if the array library has one.
    contract: the function's arithmetic, as text or as a function that takes the same names.
    """
    if not ops or not all(isinstance(op, str) for op in ops):
        raise TypeError(f'name the operation, as in @ulpian.kernel("rmsnorm.fwd"): one of {", ".join(OPERATIONS)}')
    traits = Traits(returns, arrays, device, contract)

    def declare(function: Function) -> Function:
        kernels = {parse(op).op.name: Kernel(function, parse(op), traits) for op in ops}
        setattr(function, _DECLARATIONS, declared(function) | kernels)
        return function

    return declare
