"""The harness's GPU paths, on the emulated GPU."""

import pytest
from running import BUILD, FIXTURES, UNLUCKY, UNRULY, run, ulpian, verdicts

MODULE = BUILD / "ref_gpu/emulation.so"
EMULATED = {"ULPIAN_GPU_MODULE": str(MODULE)}
ON_GPU = BUILD / "tests/harness/unruly_gpu.so"

pytestmark = pytest.mark.skipif(not MODULE.exists(), reason="the emulated GPU is not built")


@pytest.mark.parametrize(
    ("backend", "arguments", "runs_on_gpu", "judged_on_gpu"),
    [(ON_GPU, [], True, True), (ON_GPU, ["--device", "cpu"], True, False), (UNRULY, ["--device", "gpu"], False, True)],
)
def test_either_reference_judges_either_memory(backend, arguments, runs_on_gpu, judged_on_gpu):
    cases = ["rmsnorm.fwd x=2x{12,13} {|pad=3|inplace=y:x|x.strides=2^21,1 y.strides=-4194304,1}"]
    report = run("wrong", *arguments, cases=cases, backend=backend, env=EMULATED)
    assert verdicts(report) == ["pass"] * 4 + ["wrong"] * 4
    assert ("emulated" in report["device"], "emulated" in report["reference"]) == (runs_on_gpu, judged_on_gpu)
    assert {case["diagnosis"]["outputs"][0]["failed"] for case in report["cases"][4:]} == {1}


@pytest.mark.parametrize(
    ("deed", "cause"),
    [
        ("past-the-end", "out-of-bounds-write"),
        ("output-gap", "out-of-bounds-write"),
        ("input", "input-changed"),
        ("read-workspace", "workspace-assumed-zero"),
    ],
)
def test_memory_is_watched_on_the_device(deed, cause):
    assert run(deed, cases=[UNLUCKY + " pad=3"], backend=ON_GPU, env=EMULATED)["cases"][0]["cause"] == cause


def test_a_sticky_error_costs_one_case():
    report = run("fault-device", cases=["rmsnorm.fwd x=3x{12..14}"], backend=ON_GPU, env=EMULATED)
    assert verdicts(report) == ["pass", "crash", "pass"]
    assert "faulted the device" in report["cases"][1]["message"]


def test_a_case_too_large_for_the_device_is_skipped():
    report = run("", cases=["rmsnorm.fwd x=2x4 x.strides=2^32,1", UNLUCKY], backend=ON_GPU, env=EMULATED)
    assert (report["status"], verdicts(report)) == (1, ["skipped", "pass"])
    assert "16.0 GiB of GPU memory" in report["cases"][0]["message"]


def test_a_gpu_that_loses_writes_gives_no_verdict():
    report = run("", backend=ON_GPU, env={**EMULATED, "EMULATED_GPU_LOSES_WRITES": "1"})
    assert (report["status"], report["cases"]) == (3, [])
    assert "fails Ulpian's self-test of setting and copying memory" in report["conclusion"]


def test_a_broken_path_fails_the_run_and_spares_the_other_paths():
    broken = {**EMULATED, "EMULATED_GPU_SKIPS": "rows_forward.hip"}
    cases = [UNLUCKY, UNLUCKY + " layout=column-major"]
    report = run("", "--device", "gpu", cases=cases, env=broken)
    assert (report["status"] != 0, verdicts(report)) == (True, ["skipped", "pass"])
    assert "self-test of layernorm and RMSnorm forward by rows" in report["cases"][0]["message"]
    assert verdicts(run("", "--device", "cpu", cases=cases, env=broken)) == ["pass", "pass"]


def test_check_gives_no_verdict_through_a_broken_path():
    case = f"layernorm.fwd y='{FIXTURES / 'golden-1-y.npy'}'"
    arguments = ["check", case, FIXTURES / "golden-1.safetensors", "--device", "gpu"]
    assert ulpian(*arguments, env=EMULATED).returncode == 0
    done = ulpian(*arguments, env={**EMULATED, "EMULATED_GPU_SKIPS": "rows_forward.hip"})
    assert (done.returncode != 0, "pass" in done.stdout) == (True, False)
    assert "fails Ulpian's self-test of layernorm and RMSnorm forward by rows" in done.stderr


@pytest.mark.parametrize(
    ("fault", "target"),
    [({"EMULATED_GPU_ARCH": "gfx942:sramecc+:xnack-"}, "gfx942"), ({"EMULATED_GPU_REFUSES_CODE": "1"}, "gfx90a")],
)
def test_a_gpu_without_code_is_named_with_the_remedy(fault, target):
    report = run("", backend=ON_GPU, env={**EMULATED, **fault})
    assert (report["status"], report["cases"]) == (3, [])
    wanted = f"no code for GPU 0, emulated GPU ({target}). Build it again with -Damd_targets={target}, or with pip's"
    assert wanted in report["conclusion"]


@pytest.mark.skipif(not (BUILD / "backends/ref-gpu.so").exists(), reason="no GPU reference is built")
def test_the_gpu_reference_never_judges_itself():
    done = ulpian("run", "--backend", "ref-gpu", "--device", "gpu", env=EMULATED)
    assert (done.returncode, "only the CPU reference" in done.stderr) == (2, True)
    report = run("", backend="ref-gpu", env=EMULATED)
    assert (verdicts(report), "emulated" in report["reference"]) == (["pass"], False)


def test_selftest_without_the_gpu_is_not_a_pass():
    assert ulpian("selftest", "--gpu", 99, env=EMULATED).returncode == 3


@pytest.mark.parametrize(
    ("backend", "arguments", "kind"),
    [(ON_GPU, [], "gpu"), (ON_GPU, ["--device", "cpu"], "gpu"), (UNRULY, ["--device", "gpu"], "cpu")],
)
def test_an_error_has_one_size_wherever_it_is_measured(backend, arguments, kind, tmp_path):
    cases = ["rmsnorm.fwd x=2x13 {|pad=3|inplace=y:x}"]
    run("wrong", "--write-expect", tmp_path / "host", cases=cases)
    run("wrong", "--write-expect", tmp_path / "here", *arguments, cases=cases, backend=backend, env=EMULATED)
    assert (tmp_path / "here").read_text() == (tmp_path / "host").read_text().replace("=cpu", f"={kind}")
