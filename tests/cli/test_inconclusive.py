"""An inconclusive case is neither a pass nor a failure, in every command and report."""

import json
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from running import UNRULY, run, ulpian, verdicts

# The squares overflow f32, so y has no bound, and the deed makes it NaN.
OVERFLOWING = "rmsnorm.fwd x=3x13 data=large:1e30"
PASSING = "rmsnorm.fwd x=3x12"


def test_it_is_counted_apart(tmp_path):
    report = run("all-nan", "--junit", tmp_path / "r.xml", "--repeat", 2, cases=[OVERFLOWING, PASSING])
    assert (verdicts(report), report["status"], report["failures"]) == (["inconclusive", "pass"], 0, 0)
    assert (report["summary"]["inconclusive"], report["conclusion"]) == (1, "PASSED, with 1 inconclusive")
    assert [report["support"][0][key] for key in ("passed", "failed", "inconclusive")] == [1, 0, 1]
    case, passing = report["cases"]
    assert case["outputs"]["y"] == {"verdict": "inconclusive", "dtype": "f32", "unjudged": 39}
    assert passing["outputs"]["y"] == {"verdict": "pass", "dtype": "f32", "unjudged": 0}
    assert case["message"] in report["console"]
    suite = ET.parse(tmp_path / "r.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["2", "0", "0", "1"]
    assert suite.find("testcase/skipped").get("message") == f"inconclusive: {case['message']}"


def test_a_run_in_which_nothing_passed_is_not_green(tmp_path):
    files = ["--json", tmp_path / "r.json", "--junit", tmp_path / "r.xml"]
    assert ulpian("run", "-b", UNRULY, "--case", OVERFLOWING, *files, deed="all-nan").returncode == 3
    assert "NOTHING PASSED" in ET.parse(tmp_path / "r.xml").find(".//error").get("message")
    done = ulpian("merge", tmp_path / "r.json", "--json", "-")
    assert (done.returncode, json.loads(done.stdout)["cases"]) == (3, json.loads(files[1].read_text())["cases"])
    (tmp_path / "e").write_text("wrong * # bug")
    assert run("wrong", "--expect", tmp_path / "e")["status"] == 3


@pytest.mark.parametrize(("line", "status"), [("pass *", 1), ("wrong *x13* # bug", 0), ("pass,inconclusive *", 0)])
def test_only_a_demand_for_a_pass_makes_it_fail(line, status, tmp_path):
    (tmp_path / "e").write_text(line)
    assert run("all-nan", "--expect", tmp_path / "e", cases=[OVERFLOWING, PASSING])["status"] == status


@pytest.mark.parametrize(("deed", "symptom"), [("unwritten", "unwritten"), ("past-the-end", "stray-write")])
def test_it_hides_no_misuse_of_memory(deed, symptom):
    (case,) = run(deed, cases=[OVERFLOWING])["cases"]
    assert (case["verdict"], case["symptom"]) == ("wrong", symptom)


def test_debug_and_check_say_why(tmp_path):
    why = run("all-nan", cases=[OVERFLOWING])["cases"][0]["message"]
    done = ulpian("debug", OVERFLOWING, "-b", UNRULY, deed="all-nan", cwd=tmp_path)
    assert (done.returncode, f"inconclusive: {why}" in done.stdout) == (3, True)

    np.save(tmp_path / "x.npy", np.full((3, 13), 1e30, np.float32))
    np.save(tmp_path / "y.npy", np.full((3, 13), np.nan, np.float32))
    done = ulpian("check", "rmsnorm.fwd x=x.npy y=y.npy", "--json", "-", cwd=tmp_path)
    (case,) = json.loads(done.stdout)["cases"]
    assert (done.returncode, case["verdict"], case["message"] in done.stderr) == (3, "inconclusive", True)
