"""What a check found."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Output(NamedTuple):
    """The judgement of one output tensor."""

    verdict: str
    elements: int
    failed: int
    unjudged: int  # the contract's arithmetic may overflow there, so anything passes
    rounded: int  # correctly rounded
    ratio: float  # the worst element's error beyond output rounding, over its bound: above 1 fails
    worst: tuple[int, ...]  # its index
    got: float
    expected: float
    bound: float
    bias: float  # signed error over allowed error; negative is toward zero
    looseness: float  # allowed error over the size of the reference
    biased: bool  # failed by its bias, though no element did
    vacuous: bool


class Cause(NamedTuple):
    """A hypothesis that reproduces the wrong output."""

    id: str
    summary: str
    evidence: str


@dataclass(repr=False)
class Result:
    """True if the check passed. `str` gives the verdict and the diagnosis."""

    op: str
    verdict: str  # "pass", "imprecise" or "wrong"
    vacuous: bool  # a pass would prove nothing
    contract: str
    outputs: dict[str, Output]
    causes: tuple[Cause, ...] = ()  # likeliest first
    patterns: dict[str, str] = field(default_factory=dict)  # where each output fails, in words
    diagnosis: str = ""
    pictures: str = ""  # the diagnosis with histograms and heat maps
    unjudged: str = ""  # why a pass means nothing, if no element of some output could be judged

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        cause = f" ({self.causes[0].id})" if self.causes else ""
        return f"<ulpian.Result {self.op}: {self.verdict}{cause}>"

    def __str__(self) -> str:
        lines = self.diagnosis.splitlines() or [
            f"  {name}: {out.failed} of {out.elements} elements fail; the worst error is {out.ratio:.3g} of its bound"
            for name, out in self.outputs.items()
        ]
        return "\n".join([f"{self.op}: {self.verdict}", *lines, f"  contract: {self.contract}"])


class Mismatch(AssertionError):
    """A kernel's output is wrong or imprecise."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result


class VacuousWarning(UserWarning):
    """A check passed, but on data where it could hardly have failed."""
