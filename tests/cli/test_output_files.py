"""No command destroys an input, loses an output, or leaves an old report to be taken for a new one."""

import json
import os
import resource
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from running import BUILD, COMMAND, UNLUCKY, UNRULY, environment, ulpian

REPORTS = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
RUN = ["run", "-b", UNRULY, "--case", UNLUCKY]
CHECK = "rmsnorm.fwd x=x.npy y=y.npy"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.ones((64, 64), np.float32))
    np.save("y.npy", np.full((64, 64), (1 + 1e-5) ** -0.5, np.float32))


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "check 'rmsnorm.fwd y=y.npy' t.safetensors --json t.safetensors",
        f"check '{CHECK}' --junit ./y.npy",
        f"check '{CHECK}' --html soft.npy",
        f"check '{CHECK}' --json hard.npy",
        "ref 'rmsnorm.fwd x=x.npy' -o x.npy",
        "ref t.safetensors -o ./t.safetensors",
        "run -b ./plugin.so --cases c.txt --json c.txt",
        "run -b ./plugin.so --cases c.txt --write-expect c.txt",
        "run -b ./plugin.so --cases outer.txt --html c.txt",
        "run -b ./plugin.so --cases - --json c.txt < c.txt",
        "run -b ./plugin.so --expect e --junit e",
        "run -b ./plugin.so --json plugin.so",
        "run -b kernel.py:f --json kernel.py",
        f"debug '{UNLUCKY}' -b ./plugin.so -o plugin.so",
        "merge s0.json s1.json --html s0.json",
        "merge s0.json s1.json --write-expect=s1.json",
        "merge --json s0.json s1.json",
    ],
)
def test_an_output_that_is_an_input_is_refused(command):
    ulpian("ref", "rmsnorm.fwd x=x.npy", "-o", "t.safetensors")
    for i in range(2):
        ulpian(*RUN, "--shard", f"{i}/2", "--json", f"s{i}.json")
    for name, text in {
        "c.txt": UNLUCKY,
        "outer.txt": "include c.txt # more",
        "e": "supported *",
        "kernel.py": "",
    }.items():
        Path(name).write_text(text)
    shutil.copy(UNRULY, "plugin.so")
    os.symlink("x.npy", "soft.npy")
    os.link("x.npy", "hard.npy")
    before = contents()
    done = subprocess.run(f"{shlex.quote(COMMAND)} {command}", shell=True, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "would replace" in done.stderr) == (2, True), done.stderr
    assert contents() == before


@pytest.mark.parametrize(
    "arguments",
    [
        [*RUN, "--json", "r", "--junit", "./r"],
        [*RUN, "--json", "r", "--write-expect", "link"],
        [*RUN, "--json", "-", "--html", "/dev/stdout"],
        ["check", CHECK, "--json", "r", "--html", "here/r"],
        ["debug", UNLUCKY, "-b", UNRULY, "--json", "r", "-o", "link"],
    ],
)
def test_two_outputs_in_one_file_are_refused(arguments):
    os.symlink("r", "link")
    os.symlink(".", "here")
    done = ulpian(*arguments)
    assert (done.returncode, "cannot both go to" in done.stderr, os.path.exists("r")) == (2, True, False)


def test_a_report_does_not_replace_the_consoles_file():
    with open("r", "w") as log:
        done = subprocess.run([COMMAND, *RUN, "--json", "r"], stdout=log, stderr=log, timeout=120)
    assert (done.returncode, "cannot both go to" in Path("r").read_text()) == (2, True)


@pytest.mark.parametrize(
    "arguments", [[*RUN, "--json"], ["ref", UNLUCKY, "-o"], ["debug", UNLUCKY, "-b", UNRULY, "-o"]]
)
def test_an_output_goes_through_a_link_to_a_file_that_is_not_there_yet(arguments):
    os.mkdir("deep")
    os.symlink("real", "deep/link")
    ulpian(*arguments, "deep/link", deed="wrong")
    assert (Path("deep/link").is_symlink(), b"rmsnorm.fwd" in Path("deep/real").read_bytes()) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "deed"),
    [
        (["run", "-b", "./absent.so"], ""),
        (["run", "-b", "./x.npy"], ""),
        (["run", "--no-such-option"], ""),
        ([*RUN, "--shard", "4/4"], ""),
        ([*RUN, "stray"], ""),
        ([*RUN, "--cases", "absent.txt"], ""),
        ([*RUN, "--expect", "absent.txt"], ""),
        (RUN, "kill-the-run"),
        (["merge", "absent.json"], ""),
        (["merge"], ""),
        (["check", "rmsnorm.fwd x=x.npy y=absent.npy"], ""),
        (["debug", "no such case", "-b", UNRULY], ""),
    ],
)
def test_a_command_that_ends_early_leaves_no_old_report(arguments, deed):
    assert ulpian(*RUN, *REPORTS).returncode == 0
    assert ulpian(*arguments, *REPORTS, deed=deed).returncode != 0
    assert sorted(contents()) == ["x.npy", "y.npy"]


def test_shards_that_are_run_again_with_a_broken_plugin_fail_the_merge():
    def merge(plugin):
        for i in range(2):
            ulpian("run", "-b", plugin, "--case", "rmsnorm.fwd x=2x{1..9}", "--shard", f"{i}/2", "--json", f"s{i}.json")
        return ulpian("merge", "s0.json", "s1.json", "--junit", "r.xml").returncode

    Path("broken.so").write_text("not a library")
    assert (merge(UNRULY), merge("./broken.so"), os.path.exists("r.xml")) == (0, 2, False)


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "-b", UNRULY, "--case", "rmsnorm.fwd x=2x{1..200}", "--json", "out"],
        ["check", CHECK, "--html", "out"],
        ["ref", "rmsnorm.fwd x=64x768", "-o", "out"],
    ],
)
def test_no_draft_stays_past_the_limit_on_file_size(arguments):
    done = ulpian(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (12288, 12288)))
    assert (done.returncode, "cannot write out" in done.stderr) == (2, True), done.stderr
    assert sorted(contents()) == ["x.npy", "y.npy"]


@pytest.mark.parametrize(("closed", "status"), [("<&- >&- 2>&-", 0), ("<&-", 0), ("2>&-", 0), ("<&- >&-", 2)])
def test_a_run_needs_no_standard_streams(closed, status):
    command = f"exec {shlex.join([COMMAND, *RUN])} --json r.json {closed}"
    done = subprocess.run(["sh", "-c", command], env=environment("chatter"), capture_output=True, timeout=120)
    assert (done.returncode, json.loads(Path("r.json").read_text())["summary"]["pass"]) == (status, 1)


@pytest.mark.parametrize("length", [0, 4096, 16400])  # the last lies within the final page, and raises no signal
@pytest.mark.parametrize("arguments", [["check", CHECK], ["ref", "rmsnorm.fwd x=x.npy", "-o", "out"]])
def test_an_input_that_is_cut_short_while_it_is_read_is_named_as_that(arguments, length):
    env = {"LD_PRELOAD": str(BUILD / "tests/harness/cut_short.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    done = ulpian(*arguments, env={**env, "CUT_FILE": "x.npy", "CUT_TO": str(length)})
    assert (done.returncode, "cut short while it was read" in done.stderr) == (2, True), done.stderr
    assert sorted(contents()) == ["x.npy", "y.npy"]
