"""What a check found."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Output(NamedTuple):
    """The judgement of one output tensor."""

    verdict: str  # as a Result's
    elements: int
    failed: int
    unjudged: int  # the contract's arithmetic may overflow there, so they have no bound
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
    noisy: bool  # failed by the size of its errors in bulk, though no element did


def _summary(out: Output) -> str:
    if out.biased or out.noisy:
        return (
            f"each element is within its bound, but together the errors are too {'biased' if out.biased else 'large'}"
        )
    if out.verdict != "inconclusive":
        return f"{out.failed} of {out.elements} elements fail; the worst error is {out.ratio:.3g} of its bound"
    if out.unjudged:
        return f"inconclusive; {out.unjudged} of {out.elements} elements cannot be judged"
    return "inconclusive; within its bounds, but far from the reference"


class Cause(NamedTuple):
    """A hypothesis that reproduces the wrong output."""

    id: str
    summary: str
    evidence: str


@dataclass(repr=False)
class Result:
    """True if the check passed. `str` gives the verdict and the diagnosis."""

    op: str
    verdict: str  # "pass", "inconclusive", "imprecise" or "wrong"
    vacuous: bool  # a pass would prove nothing
    contract: str
    outputs: dict[str, Output]
    causes: tuple[Cause, ...] = ()  # likeliest first
    patterns: dict[str, str] = field(default_factory=dict)  # where each output fails, in words
    diagnosis: str = ""
    pictures: str = ""  # the diagnosis with histograms and heat maps
    unjudged: str = ""  # why the verdict is "inconclusive", and what would decide it

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def failed(self) -> bool:
        """An inconclusive result has neither passed nor failed."""
        return self.verdict not in ("pass", "inconclusive")

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        cause = f" ({self.causes[0].id})" if self.causes else ""
        return f"<ulpian.Result {self.op}: {self.verdict}{cause}>"

    def __str__(self) -> str:
        lines = [f"  {self.unjudged}"] if self.unjudged else self.diagnosis.splitlines()
        lines += [
            f"  {name}: {_summary(out)}"
            for name, out in self.outputs.items()
            if not self.diagnosis or out.verdict == "inconclusive"
        ]
        return "\n".join([f"{self.op}: {self.verdict}", *lines, f"  contract: {self.contract}"])


class Mismatch(AssertionError):
    """A kernel's output is wrong or imprecise."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result


class Inconclusive(AssertionError):
    """A kernel's output is far off, but on data where a correct kernel's could be too."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result


class VacuousWarning(UserWarning):
    """A check passed, but on data where it could hardly have failed."""
