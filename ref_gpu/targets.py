"""Chooses the GPU architectures to compile for. Meson runs it: targets.py cuda|hip COMPILER [TARGET]...

Without targets it takes those of the GPUs that are present. If it sees none that the compiler knows, it takes
enough for every GPU from Turing, MI200 and RDNA2 on. It prints three lines: how it chose ("stated", "present"
or "portable"), the targets, and the compiler's flags for them.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

VOLTA, TURING, HOPPER = 70, 75, 90

# One code object for a generic target runs on every member of its family.
AMD_FAMILIES = {"gfx10-3-generic": r"gfx103\d", "gfx11-generic": r"gfx11[05]\d", "gfx12-generic": r"gfx120\d"}
# CDNA2, CDNA3 without its prototypes, what follows them, and everything from RDNA2 on.
AMD_PORTABLE = r"gfx(90a|94[2-9]|9[5-9].|10[3-9].|1[1-9]..)"


def output_of(*command: str | Path, seconds: float | None = None) -> str | None:
    """Both output streams, or None if the command is missing, fails or hangs, as tools do on a broken driver."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=seconds,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout


def nvidia_flags(targets: list[str]) -> list[str]:
    """Machine code for each target. 90a runs on the same GPUs as 90, and adds warpgroup instructions."""
    names = ["90a" if target == "90" else target for target in targets]
    return [f"-gencode=arch=compute_{name},code=sm_{name}" for name in names]


def choose_nvidia(nvcc: str, stated: list[str]) -> tuple[str, list[str], list[str]]:
    how, targets = "stated", stated
    if not stated:
        known = sorted(int(n) for n in re.findall(r"^sm_(\d+)$", output_of(nvcc, "--list-gpu-code") or "", re.M))
        listed = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader", seconds=30) or ""
        present = [int(major + minor) for major, minor in re.findall(r"^(\d+)\.(\d)\s*$", listed, re.M)]
        # A GPU that is newer than the compiler gets the newest target, and runs its PTX.
        nearest = {max((n for n in known if VOLTA <= n <= gpu), default=0) for gpu in present} - {0}
        if not nearest:
            return portable_nvidia(known)
        how, targets = "present", [str(n) for n in sorted(nearest)]
    ptx = targets[-1].rstrip("af")
    return how, targets, [*nvidia_flags(targets), f"-gencode=arch=compute_{ptx},code=compute_{ptx}"]


def portable_nvidia(known: list[int]) -> tuple[str, list[str], list[str]]:
    """Machine code runs on later GPUs of the same major version, so the first of each is enough.

    PTX alone would not do: a driver cannot compile PTX from a toolkit that is newer than itself.
    """
    firsts = sorted({n // 10: n for n in reversed(known) if n >= TURING}.values())
    own = [str(n) for n in firsts if n <= HOPPER]
    if not own:
        return "portable", [], []
    # The kernels use nothing that came after Hopper, so one pass of the front end serves all later GPUs.
    codes = [f"compute_{own[-1]}"] + [f"sm_{n}" for n in firsts if n > HOPPER]
    later = [f"-gencode=arch=compute_{own[-1]},code={code}" for code in codes]
    return "portable", [str(n) for n in firsts], nvidia_flags(own) + later


def present_amd(hipcc: str) -> list[str]:
    """Each tool is looked for in the compiler's own ROCm, and then on the path."""
    folder = Path(hipcc).resolve().parent
    tools: list[str | Path] = [folder / "../llvm/bin/amdgpu-arch", folder / "rocm_agent_enumerator"]
    for tool in [*tools, "amdgpu-arch", "rocm_agent_enumerator"]:
        # gfx000 is the CPU.
        found = set(re.findall(r"^gfx[0-9a-f]{3,4}\b(?!-)", output_of(tool, seconds=30) or "", re.M)) - {"gfx000"}
        if found:
            return sorted(found)
    return []


def compilable(hipcc: str, targets: list[str]) -> list[str]:
    """A compiler may list a target and lack its device library, so each one is tried."""
    with TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        source = Path(folder, "empty.hip")
        source.write_text("#include <hip/hip_runtime.h>\n__global__ void kernel() {}\n")

        def compiles(target: str) -> bool:
            flags = [f"--offload-arch={target}", "-x", "hip", "-c"]
            return output_of(hipcc, *flags, source, "-o", Path(folder, target + ".o")) is not None

        return [target for target, ok in zip(targets, list(pool.map(compiles, targets)), strict=True) if ok]


def portable_amd(hipcc: str) -> list[str]:
    # The first flag only keeps hipcc from looking for a GPU.
    flags = ["--offload-arch=gfx90a", "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"]
    listed = set((output_of(hipcc, *flags) or "").split())
    generic = compilable(hipcc, [name for name in AMD_FAMILIES if name in listed])
    covered = "|".join(AMD_FAMILIES[name] for name in generic)
    single = [name for name in listed if re.fullmatch(AMD_PORTABLE, name) and not re.fullmatch(covered, name)]
    return compilable(hipcc, sorted(single, key=lambda name: (len(name), name))) + generic


def choose_amd(hipcc: str, stated: list[str]) -> tuple[str, list[str], list[str]]:
    os.environ["HIP_PLATFORM"] = "amd"
    how, targets = "stated", stated
    if not targets:
        how, targets = "present", compilable(hipcc, present_amd(hipcc))
    if not targets:
        how, targets = "portable", portable_amd(hipcc)
    return how, targets, [f"--offload-arch={target}" for target in targets]


def main() -> None:
    runtime, compiler, *stated = sys.argv[1:]
    how, targets, flags = (choose_nvidia if runtime == "cuda" else choose_amd)(compiler, stated)
    if not targets:
        option = "nvidia_targets" if runtime == "cuda" else "amd_targets"
        sys.exit(f"{compiler} compiles for no GPU that Ulpian supports. Pass -D{option}=... or -D{runtime}=disabled")
    print(how, " ".join(targets), " ".join(flags), sep="\n")


if __name__ == "__main__":
    main()
