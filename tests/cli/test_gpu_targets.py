"""Which GPUs a build is for. Shell scripts stand in for the compilers and for the vendors' tools."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CUDA_13 = "75 80 86 87 88 89 90 100 110 103 120 121"
CUDA_12_0 = "50 52 60 70 72 75 80 86 87 89 90"
ROCM_5 = "generic gfx1010 gfx1030 gfx1031 gfx1100 gfx803 gfx908 gfx90a gfx90c gfx940"
ROCM_7 = f"{ROCM_5} gfx942 gfx950 gfx1151 gfx1201 gfx1250 gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic"


@pytest.fixture
def tools(tmp_path):
    """A folder of tools that see no GPU, which hide any real ones."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("nvidia-smi", "amdgpu-arch", "rocm_agent_enumerator"):
        script(folder, name, "exit 1")
    return folder


def script(folder, name, body):
    path = folder / name
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def nvcc(tools, known):
    return script(tools, "nvcc", f"printf 'sm_%s\\n' {known}")


def hipcc(tools, listed, refused="none"):
    body = f'case "$*" in *--print-supported-cpus*) echo {listed} >&2 ;; --offload-arch={refused}\\ *) exit 1 ;; esac'
    return script(tools, "hipcc", body)


def with_tools(tools, *command):
    environment = {**os.environ, "PATH": f"{tools}:{os.environ['PATH']}"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def choose(runtime, compiler, *stated):
    done = with_tools(compiler.parent, sys.executable, ROOT / "ref_gpu/targets.py", runtime, compiler, *stated)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("known", "smi", "how", "targets"),
    [
        (CUDA_13, "echo 9.0; echo 9.0", "present", "90"),
        (CUDA_13, "echo 12.0; echo 8.9", "present", "89 120"),
        (CUDA_12_0, "echo 12.0", "present", "90"),
        (CUDA_13, "echo 7.0; echo 8.0", "present", "80"),
        (CUDA_13, "echo 6.1", "portable", "75 80 90 100 110 120"),
        (CUDA_13, "echo 'NVIDIA-SMI has failed'; exit 9", "portable", "75 80 90 100 110 120"),
        (CUDA_12_0, "echo '[N/A]'", "portable", "75 80 90"),
    ],
)
def test_nvidia(tools, known, smi, how, targets):
    script(tools, "nvidia-smi", smi)
    chosen = choose("cuda", nvcc(tools, known))
    assert chosen[:2] == [how, targets]
    codes = [flag.split("code=")[-1] for flag in chosen[2].split()]
    ptx = "compute_90" if how == "portable" else f"compute_{targets.split()[-1]}"
    assert sorted(codes) == sorted([ptx, *(f"sm_{t}".replace("90", "90a") for t in targets.split())])


@pytest.mark.parametrize(
    ("listed", "refused", "tool", "seen", "expected"),
    [
        (ROCM_7, "none", "amdgpu-arch", "gfx942 gfx942", ["present", "gfx942"]),
        (ROCM_7, "none", "rocm_agent_enumerator", "gfx000 gfx90a:xnack- gfx1100", ["present", "gfx1100 gfx90a"]),
        (ROCM_5, "gfx1100", "amdgpu-arch", "gfx1100 gfx90a", ["present", "gfx90a"]),
        (ROCM_5, "gfx1100", "rocm_agent_enumerator", "gfx000", ["portable", "gfx90a gfx1030 gfx1031"]),
        (
            ROCM_7,
            "gfx12-generic",
            "rocm_agent_enumerator",
            "gfx000",
            ["portable", "gfx90a gfx942 gfx950 gfx1201 gfx1250 gfx10-3-generic gfx11-generic"],
        ),
    ],
)
def test_amd(tools, listed, refused, tool, seen, expected):
    script(tools, tool, f"printf '%s\\n' {seen}")
    flags = " ".join(f"--offload-arch={target}" for target in expected[1].split())
    assert choose("hip", hipcc(tools, listed, refused)) == [*expected, flags]


def test_stated_targets_win_over_the_gpus_present(tools):
    script(tools, "nvidia-smi", "echo 8.0")
    script(tools, "amdgpu-arch", "echo gfx942")
    assert choose("cuda", nvcc(tools, CUDA_13), "90", "75")[2].split() == [
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_75,code=sm_75",
        "-gencode=arch=compute_75,code=compute_75",
    ]
    assert choose("hip", hipcc(tools, ROCM_7), "gfx90a:xnack+")[2] == "--offload-arch=gfx90a:xnack+"


def test_a_compiler_without_targets_names_the_options(tools):
    done = with_tools(tools, sys.executable, ROOT / "ref_gpu/targets.py", "hip", hipcc(tools, "gfx803"))
    assert (done.returncode, "-Damd_targets=... or -Dhip=disabled" in done.stderr) == (1, True)


@pytest.mark.skipif(not shutil.which("meson"), reason="Meson is not on the path")
def test_meson_builds_for_the_gpu_present_and_not_for_the_other_vendor(tools, tmp_path):
    script(tools, "nvidia-smi", "echo 8.9")
    nvcc(tools, CUDA_13)
    hipcc(tools, ROCM_7)
    build = tmp_path / "build"
    done = with_tools(tools, "meson", "setup", build, ROOT, "-Dtests=disabled", "-Dpython=disabled")
    assert done.returncode == 0, done.stdout + done.stderr
    built = {target["name"] for target in json.loads((build / "meson-info/intro-targets.json").read_text())}
    assert ("cuda.so" in built, "hip.so" in built) == (True, False)
    rules = (build / "build.ninja").read_text()
    assert ("code=sm_89" in rules, "code=sm_90" in rules, "-DUL_GPU_TARGETS=89 " in rules) == (True, False, True)
