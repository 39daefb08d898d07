#!/usr/bin/env python3
"""Tests the suite with the kernels in tests/kernels. docs/suite.md explains each command."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
RULES = ("bound", "assert-close", "hipdnn")
CATCHES = ("imprecise", "wrong", "crash")
FAILURES = (*CATCHES, "error", "timeout")

Case = dict[str, Any]


class Fault(NamedTuple):
    name: str
    tag: str
    tier: str


def read_faults(file: str = "faults.def") -> list[Fault]:
    text = (ROOT / "tests/kernels" / file).read_text()
    rows = re.findall(r"^FAULT\((\w+), (\w+), \w+, (\w+),", text, re.MULTILINE)
    return [Fault(name.lower(), tag, tier) for name, tag, tier in rows]


def read_methods(relaxed: bool = True) -> list[str]:
    text = (ROOT / "tests/kernels/methods.def").read_text()
    rows = re.findall(r'^METHOD\((\w+), \w+, \w+, "(declared)?', text, re.MULTILINE)
    return [name.lower() for name, declared in rows if relaxed or not declared]


def having(cases: Sequence[Case], *verdicts: str) -> list[Case]:
    return [case for case in cases if case["verdict"] in verdicts]


@dataclass
class Kernels:
    build: Path
    faulty: str = "faulty"  # or the GPU plug-in of a runtime
    judge: Sequence[str] = ()  # options that choose the reference

    def run(self, plugin: str, variable: str, name: str, options: Sequence[str]) -> list[Case]:
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder) / "report.json"
            backend = self.build / "tests/kernels" / f"{plugin}.so"
            command = [str(self.build / "ulpian"), "run", "--backend", str(backend), *self.judge]
            done = subprocess.run(
                [*command, "--no-diagnosis", "--json", report, *options],
                env={**os.environ, variable: name},
                capture_output=True,
                text=True,
                check=False,
            )
            if done.returncode not in (0, 1):
                raise RuntimeError(f"{name} could not run: {done.stderr or done.stdout}")
            cases: list[Case] = json.loads(report.read_text())["cases"]
            return cases

    def correct(self, method: str, *options: str) -> list[Case]:
        return self.run("correct", "ULPIAN_METHOD", method, options)

    def catches(self, fault: Fault, *options: str) -> list[Case]:
        # These kernels are slow on the largest cases, and a timeout would prove nothing.
        return having(self.run(self.faulty, "ULPIAN_FAULT", fault.name, ("--timeout", "3600", *options)), *CATCHES)

    def first_catch(self, fault: Fault, tier: str, seed: str = "0") -> Case | None:
        options = ("--tier", tier, "--tag", fault.tag, "--seed", seed, "--fail-fast")
        return next(iter(self.catches(fault, *options)), None)


def show_faults(kernels: Kernels, args: argparse.Namespace) -> bool:
    listed = read_faults("gpu_faults.def" if args.gpu else "faults.def")
    faults = [f for f in listed if (f.name in args.names if args.names else f.tier == args.tier)]
    caught = 0
    for fault in faults:
        case = kernels.first_catch(fault, args.tier, args.seed)
        caught += case is not None
        print(f"{fault.name:26}", f"{case['verdict']:10}{case['case']}" if case else "MISSED", flush=True)
    print(f"{caught} of {len(faults)} faults caught")
    return caught == len(faults) > 0


def show_correct(kernels: Kernels, args: argparse.Namespace) -> bool:
    judged = alarms = inconclusive = 0
    for index, method in enumerate(args.names or read_methods()):
        source = ("--fuzz-cases", args.fuzz) if args.fuzz else ("--tier", args.tier)
        cases = kernels.correct(method, *source, "--seed", str(int(args.seed) * 100 + index))
        passed, failed = having(cases, "pass"), having(cases, *FAILURES)
        doubts = having(cases, "inconclusive")
        worst = max(passed, key=lambda case: case["ratio"], default={"ratio": 0, "case": "none"})
        vacuous = sum(case["vacuous"] for case in passed)
        print(f"{method:16}{len(passed):8} passed, {vacuous} vacuous; {len(doubts)} inconclusive")
        print(f"  nearest, at {worst['ratio']:.2f} of the bound: {worst['case']}", flush=True)
        for case in failed + doubts * args.doubts:
            print(f"  {case['verdict']}: {case['replay'].partition('--case ')[2]}\n    {case['message']}")
        judged += len(passed) + len(failed) + len(doubts)
        inconclusive += len(doubts)
        alarms += len(failed)
    print(f"{alarms} false alarms and {inconclusive} inconclusive in {judged} cases")
    return alarms == 0 < judged


def caught_under(kernels: Kernels, rule: str, faults: Sequence[Fault]) -> set[tuple[str, str, str]]:
    """Each fault, operation and type that the rule fails, in a case where it passes the faultless kernel."""
    usable = {case["case"] for case in having(kernels.correct("blocked", "--rule", rule), "pass")}
    return {
        (fault.name, case["op"], case["dtype"])
        for fault in faults
        for case in kernels.catches(fault, "--rule", rule)
        if case["case"] in usable
    }


def false_alarms(kernels: Kernels, rule: str) -> str:
    """A fixed rule cannot be told of a relaxed contract, so those methods are left out."""
    runs = [kernels.correct(method, "--rule", rule) for method in read_methods(relaxed=False)]
    failed = [len(having(cases, *FAILURES)) for cases in runs]
    judged = sum(len(having(cases, "pass", *FAILURES)) for cases in runs)
    return f"{sum(failed):,} of {judged:,} | {sum(map(bool, failed))} of {len(runs)}"


def show_rules(kernels: Kernels, _: argparse.Namespace) -> bool:
    faults = [fault for fault in read_faults() if fault.tier == "quick"]
    caught = {rule: caught_under(kernels, rule, faults) for rule in RULES}
    exposed = set().union(*caught.values())
    print("| Rule | Faults missed | Faulty kernels missed | False alarms | Correct methods failed |")
    print("|---|---|---|---|---|")
    for rule in RULES:
        missed = len(faults) - len({name for name, _, _ in caught[rule]})
        kernels_missed = f"{len(exposed - caught[rule]):,} of {len(exposed):,}"
        print(f"| {rule} | {missed} of {len(faults)} | {kernels_missed} | {false_alarms(kernels, rule)} |")
    for rule in RULES:
        print(f"\n{rule} misses:")
        for name, group in groupby(sorted(exposed - caught[rule]), key=lambda kernel: kernel[0]):
            print(f"  {name}: {', '.join(f'{op} {dtype}' for _, op, dtype in group)}")
    return True


def main() -> int:
    commands = {"faults": show_faults, "correct": show_correct, "rules": show_rules}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("names", nargs="*", type=str.lower, help="only these faults or methods")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--tier", choices=("quick", "standard", "full"), default="quick")
    parser.add_argument("--fuzz", metavar="N", help="draw N random cases for each method, in place of a tier")
    parser.add_argument("--gpu", choices=("cuda", "hip"), help="take the faults of the GPU kernel")
    parser.add_argument("--device", choices=("cpu", "gpu"), help="where the reference runs")
    parser.add_argument("--doubts", action="store_true", help="list the inconclusive cases of correct kernels")
    parser.add_argument("--seed", default="0")
    args = parser.parse_intermixed_args()
    judge = ("--device", args.device) if args.device else ()
    kernels = Kernels(args.build.resolve(), f"faulty_{args.gpu}" if args.gpu else "faulty", judge)
    try:
        return 0 if commands[args.command](kernels, args) else 1
    except (OSError, RuntimeError, ValueError) as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
