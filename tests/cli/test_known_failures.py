"""Expectations that pin a failure, and --write-expect."""

import json

import pytest
from running import BUILD, FIXTURES, UNLUCKY, UNRULY, run, ulpian

PAIR = [UNLUCKY, "rmsnorm.fwd x=3x12"]
MANY = "{rmsnorm,layernorm}.fwd x={1..12}x{12,13} dtype={f32,f64}"
FAULTY = BUILD / "tests/kernels/faulty.so"
SPOILER = BUILD / "tests/harness/spoiler.so"
SPOILS = ["nan", "zeros", "doubled", "crash"]


def failing(report):
    return [case["case"] for case in report["cases"] if case["fails"]]


@pytest.mark.parametrize(
    ("deed", "line", "complaint"),
    [
        ("wrong", "wrong *x13* if device=cpu", None),
        ("wrong", "wrong *x13* if device=gpu", ""),
        ("wrong", "wrong *x13* if device=*(*)", None),
        ("wrong", "wrong *x13* if device=*H100*", ""),
        ("wrong", "wrong *x13* if y=0.5", None),
        ("wrong", "wrong *x13* IF Error=0.5", None),
        ("wrong", "wrong rmsnorm.fwd x={2,3}x13 if y=any", None),
        ("wrong", "wrong *x13* if y=0.01", "y is off by more than 0.01"),
        ("wrong", "wrong *x13* if y=0.01 # bug\nwrong *x13* if y=0.5", None),
        ("wrong", "crash *x13* if device=cpu # bug\nwrong *x13* if y=0.5", None),
        ("wrong", "wrong *x13* if rstd=any", "y fails too"),
        ("wrong", "wrong *x13* if symptom=stray-write", "its symptom is values"),
        ("wrong", "scope wrong *x13*", ""),
        ("crash", "fail *x13* if y=any", "its symptom is crash"),
        ("crash", "wrong *x13* if device=cpu", "its verdict is crash"),
        ("past-the-end", "wrong *x13* if y=any", "its symptom is stray-write"),
        ("past-the-end", "wrong *x13* if symptom=stray-write", None),
        ("read-padding", "wrong *x13* if y=any", "y has NaN"),
        ("read-padding", "wrong *x13* if y=1e-6,nan", None),
        ("all-nan", "wrong *x13* if y=any,nan", "y is all NaN"),
        ("all-nan", "wrong *x13* if y=all-nan", None),
        ("read-padding", "wrong *x13* if cause=unwritten,reads-padding", None),
        ("read-workspace", "wrong *x13* if cause=reads-padding", "its cause is not reads-padding"),
    ],
)
def test_a_pin_excuses_only_what_fits_it(deed, line, complaint, tmp_path):
    (tmp_path / "e").write_text(f"format 2\n{line} # bug")
    report = run(deed, "--no-diagnosis", "--expect", tmp_path / "e", cases=PAIR)
    assert report["status"] == (complaint is not None)
    assert (complaint or "") in report["cases"][0].get("expectation", "")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("format 3", "format 3"),
        ("wrong * if # bug", "must follow 'if'"),
        ("wrong * if x=1 # bug", "'x' is not"),
        ("wrong * if y # bug", "'y' is not"),
        ("wrong * if y=-1 # bug", "'-1' is not the size"),
        ("wrong * if y=inf # bug", "'inf' is not the size"),
        ("wrong * if y=1 y=2 # bug", "twice"),
        ("wrong * if symptom=cough # bug", "'cough'"),
        ("wrong if y=1 # bug", "a pattern must follow"),
        ("supported * if y=1", "only a failure"),
    ],
)
def test_a_malformed_pin_is_refused(text, words, tmp_path):
    (tmp_path / "e").write_text(text)
    done = ulpian("run", "-b", UNRULY, "--expect", tmp_path / "e")
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("deed", ["wrong", "sometimes", "read-padding", "past-the-end", "unwritten", "error"])
def test_a_written_file_holds_for_other_seeds_and_no_other_fault(deed, tmp_path):
    file = tmp_path / "e"
    assert run(deed, "--no-diagnosis", "--write-expect", file, cases=[MANY])["status"] == 1
    assert file.read_text().count(" if device=cpu") <= 12
    for seed in range(5):
        report = run(deed, "--no-diagnosis", "--expect", file, "--seed", seed, cases=[MANY])
        assert (failing(report), report["expected_failures"] > 0) == ([], True)
    assert len(failing(run("all-nan", "--no-diagnosis", "--expect", file, cases=[MANY]))) == 48


def spoiled(plugin, spoil, file, cases, **env):
    env = {"SPOILED": str(plugin), "SPOIL": spoil, **env}
    return run("", "--no-diagnosis", "--expect", file, cases=cases, backend=SPOILER, env=env)


@pytest.mark.parametrize(
    "fault", ["unbiased_variance", "narrow_dscale", "tail_unwritten", "dx_without_mean", "k_tail_dropped"]
)
def test_spoiling_an_expected_case_fails_the_run(fault, tmp_path):
    file, env = tmp_path / "e", {"ULPIAN_FAULT": fault}
    cases = ["layernorm.{fwd,bwd} x={2x3,5x67,64x130} dtype={f32,bf16}", "contraction a=9x700 b=700x5"]
    options = {"cases": cases, "backend": FAULTY, "env": env}
    run("", "--no-diagnosis", "--write-expect", file, **options)
    report = run("", "--no-diagnosis", "--expect", file, "--seed", 9, **options)
    expected = [case["case"] for case in report["cases"] if "expectation" in case]
    assert (failing(report), len(expected) > 0) == ([], True)
    for spoil in SPOILS:
        assert failing(spoiled(FAULTY, spoil, file, expected, **env)) == expected, spoil


def test_a_cause_is_written_where_it_is_steady(tmp_path):
    options = {"cases": ["layernorm.fwd x=64x{128,130}"], "backend": FAULTY}
    run("", "--write-expect", tmp_path / "e", env={"ULPIAN_FAULT": "unbiased_variance"}, **options)
    assert " cause=unbiased-variance " in (tmp_path / "e").read_text()


@pytest.mark.parametrize("spoil", SPOILS)
def test_the_shipped_file_excuses_no_worse_fault_of_onednn(spoil):
    plugin, file = BUILD / "backends/onednn.so", BUILD / "backends/onednn.expect"
    if not plugin.exists():
        pytest.skip("onednn is not built")
    cases = ["rmsnorm.bwd x={3x8,5x33,32x64,5x1000} dtype=f32", "layernorm.fwd x=5x8 dtype=f32 pad=1"]
    assert run("", "--no-diagnosis", "--expect", file, cases=cases, backend=plugin)["expected_failures"] == 5
    assert len(failing(spoiled(plugin, spoil, file, cases))) == 5


OLD = """\
# About the file.

# The first element is off.
# Ticket 7.
pass,fail rmsnorm.*

# Only on the GPU.
wrong layernorm.* if device=gpu y=0.1

# Mended since.
pass,wrong layernorm.fwd x=3x12 if device=cpu y=0.5

crash contraction  # not in this run
wrong layernorm.fwd *dtype=f64*  # in doubles

supported *
"""


def test_regenerating_keeps_what_people_wrote(tmp_path):
    file = tmp_path / "e"
    file.write_text(OLD)
    run("wrong", "--no-diagnosis", "--expect", file, "--write-expect", file, cases=[MANY])
    text = file.read_text()
    assert text.startswith("format 2\n\n# About the file.\n\n# The first element is off.\n# Ticket 7.\nscope pass,")
    assert "\n\n# Only on the GPU.\nwrong layernorm.* if device=gpu y=0.1\n\ncrash contraction  # not in" in text
    assert "\nsupported *\n" in text
    report = run("wrong", "--expect", file, cases=[MANY])
    reasons = {(case["op"], case["dtype"], case["expectation"]) for case in report["cases"] if "expectation" in case}
    assert reasons == {
        ("rmsnorm.fwd", "f32", "The first element is off. Ticket 7."),
        ("rmsnorm.fwd", "f64", "The first element is off. Ticket 7."),
        ("layernorm.fwd", "f64", "in doubles"),
        ("layernorm.fwd", "f32", "Not yet explained: wrong values in layernorm.fwd."),
    }
    assert report["status"] == 0
    run("wrong", "--no-diagnosis", "--write-expect", file, cases=[MANY])
    assert file.read_text() == text


def test_a_file_of_format_1_is_regenerated(tmp_path):
    file = tmp_path / "e"
    file.write_text((FIXTURES / "format-1.expect").read_text())
    run("wrong", "--write-expect", file, cases=[MANY])
    report = run("wrong", "--expect", file, "--filter", "*x13 *", "--filter", "*x=1x*", cases=[MANY])
    reasons = {case.get("expectation") for case in report["cases"]}
    assert reasons == {None, "The first element is off by one. Seen in version 1.", "the same in layernorm"}
    assert report["status"] == 0


def shards(folder, *options):
    for i in range(3):
        ulpian("run", "-b", UNRULY, "--case", MANY, "--shard", f"{i}/3", "--json", folder / f"{i}.json", *options,
               deed="sometimes")  # fmt: skip
    return [folder / f"{i}.json" for i in range(3)]


def test_merged_shards_write_what_the_whole_run_does(tmp_path):
    run("sometimes", "--write-expect", tmp_path / "whole", cases=[MANY])
    ulpian("merge", *shards(tmp_path, "--measure"), "--write-expect", tmp_path / "merged")
    assert (tmp_path / "merged").read_text() == (tmp_path / "whole").read_text()
    assert any(case.get("intermittent") for case in json.loads((tmp_path / "0.json").read_text())["cases"])


def test_nothing_is_written_from_an_unfit_run(tmp_path):
    file = tmp_path / "e"
    file.write_text(OLD)
    done = ulpian("merge", *shards(tmp_path), "--write-expect", file)
    assert (done.returncode, "--measure" in done.stderr) == (2, True)
    for deed in ("terminate", "no-licence"):
        assert "did not write" in run(deed, "--write-expect", file, cases=[MANY])["console"]
    assert file.read_text() == OLD
