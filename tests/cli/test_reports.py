"""Reports, expectations, shards and their merging."""

import json
import xml.etree.ElementTree as ET

import pytest
from running import FIXTURES, UNLUCKY, UNRULY, run, ulpian, verdicts

PAIR = [UNLUCKY, "rmsnorm.fwd x=3x12"]
MANY = "{rmsnorm,layernorm}.fwd x={2,3}x{10..14} dtype={f32,f16}"


def test_reports_say_what_ran_and_keep_text_as_text(tmp_path):
    report = run("error", "--seed", 7, "--junit", tmp_path / "r.xml", cases=PAIR)
    assert (report["format"], report["backend"], report["seed"]) == (1, "unruly", 7)
    assert report["library_version"] == '1.<&"??>'
    assert report["summary"] == {**dict.fromkeys(report["summary"], 0), "pass": 1, "error": 1}
    cell = {"op": "rmsnorm.fwd", "dtype": "f32", "layout": "row-major"}
    assert report["support"] == [{**cell, "passed": 1, "failed": 1, "inconclusive": 0, "unsupported": 0, "skipped": 0}]

    suite = ET.parse(tmp_path / "r.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["2", "0", "1", "0"]
    properties = {p.get("name"): p.get("value") for p in suite.iter("property")}
    assert (properties["library_version"], properties["seed"]) == (report["library_version"], "7")
    assert (properties["device"], properties["contract_in_force"]) == (report["device"], *report["contracts"])
    assert suite.find("testcase/error").get("message").startswith("error: ]]></error>?[2J? é at")


def test_a_report_replaces_the_file_behind_a_link(tmp_path):
    (tmp_path / "real.json").write_text("old")
    (tmp_path / "link.json").symlink_to("real.json")
    ulpian("run", "-b", UNRULY, "--case", UNLUCKY, "--json", tmp_path / "link.json")
    assert (tmp_path / "link.json").is_symlink()
    assert json.loads((tmp_path / "real.json").read_text())["exit_status"] == 0


def test_a_report_that_cannot_be_written_is_not_green():
    for option in ("--json", "--junit", "--html"):
        done = ulpian("run", "-b", UNRULY, "--case", UNLUCKY, option, "/dev/full")
        assert (done.returncode, "cannot write /dev/full" in done.stderr) == (2, True)


@pytest.mark.parametrize("deed", ["error", "past-the-end", "accumulate"])
def test_one_bug_is_one_group_shown_by_its_smallest_case(deed):
    report = run(deed, cases=[MANY])
    (group,) = report["groups"]
    assert group["count"] == 8
    assert report["cases"][group["example"]]["case"] == "rmsnorm.fwd x=2x13 dtype=f32"
    assert report["console"].count("replay:") == 1


@pytest.mark.parametrize(
    ("deed", "text", "fails"),
    [
        ("wrong", "wrong *x=3x13* # bug", [False, False]),
        ("wrong", "# bug\nFAIL  RMSNorm.fwd  dtype=float32 x=3x13", [False, False]),
        ("wrong", "\ufeffimprecise, wrong *x=3x13 * # bug\r\n\r\n", [False, False]),
        ("wrong", "pass,wrong rmsnorm.fwd # bug", [False, False]),
        ("wrong", "wrong rmsnorm.fwd # bug", [False, True]),
        ("wrong", "pass *x12*\nwrong * # bug", [False, False]),
        ("wrong", "pass rmsnorm.fwd x=3x13\nfail,pass * # bug", [True, False]),
        ("wrong", "pass *x13*\nwrong rmsnorm.fwd x=3x13 # bug", [True, False]),
        ("wrong", "supported *", [True, False]),
        ("wrong", "supported *\nwrong *x13* # bug", [False, False]),
        ("crash", "wrong *x13* # bug", [True, False]),
        ("", "wrong *x13* # bug", [True, False]),
        ("decline", "wrong *x13* # bug", [False, False]),
        ("decline", "supported rmsnorm.*", [True, False]),
        ("decline", "unsupported *x13*\nsupported *", [False, False]),
        ("greedy", "skipped * # small machine", [False, False]),
        ("greedy", "fail,pass * # bug", [True, False]),
        ("sabotage", "skipped * # small machine", [True, False]),
    ],
)
def test_expectations(deed, text, fails, tmp_path):
    (tmp_path / "e").write_text(text)
    report = run(deed, "--expect", tmp_path / "e", cases=PAIR)
    assert ([case["fails"] for case in report["cases"]], report["status"]) == (fails, any(fails))


def test_a_claim_that_matches_nothing_is_pointed_out(tmp_path):
    (tmp_path / "e").write_text("supported rmsnorm.*\nsupported *dtype=half*")
    report = run("", "--expect", tmp_path / "e", "--tier", "quick", "--shard", "0/20", cases=[])
    assert "'supported *dtype=half*' matches no case" in report["console"]


def test_expectations_of_the_first_release_still_read():
    report = run("wrong", "--expect", FIXTURES / "format-1.expect", cases=[MANY])
    assert (report["status"], report["expected_failures"]) == (0, 8)
    reasons = {case.get("expectation") for case in report["cases"]}
    assert reasons == {None, "The first element is off by one. Seen in version 1.", "the same in layernorm"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rong * # bug", "e:1: 'rong'"),
        ("\nwrong # bug", "e:2: a pattern"),
        ("wrong *", "needs its reason"),
        ("# about the file\n\nwrong *", "needs its reason"),
        ("supported,wrong * # bug", "line of its own"),
        ("wrong rmsnorm.fwd x=3y13 # bug", "3y13"),
    ],
)
def test_a_malformed_expectation_is_refused(text, words, tmp_path):
    (tmp_path / "e").write_text(text)
    done = ulpian("run", "-b", UNRULY, "--expect", tmp_path / "e")
    assert (done.returncode, words in done.stderr) == (2, True)


def shard(folder, name, part, *arguments, deed="wrong", cases=MANY):
    ulpian("run", "-b", UNRULY, "--case", cases, "--shard", part, "--json", folder / name, *arguments, deed=deed)
    return folder / name


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    return [shard(folder, f"{i}.json", f"{i}/3") for i in range(3)]


def essence(report):
    keys = ("verdict", "fails", "cause", "message", "replay", "diagnosis", "contract", "ratio", "symptom")
    cases = {case["case"]: [case.get(key) for key in keys] for case in report["cases"]}
    return cases, [report[key] for key in ("summary", "support", "contracts", "exit_status", "selection")]


def test_merged_shards_are_the_whole_run(shards):
    assert all(json.loads(path.read_text())["cases"] for path in shards)
    done = ulpian("merge", *shards, "--json", "-")
    assert done.returncode == 1
    assert essence(json.loads(done.stdout)) == essence(run("wrong", cases=[MANY]))


def test_merge_refuses_what_is_not_one_whole_run(shards, tmp_path):
    (tmp_path / "cut").write_text(shards[2].read_text()[:-40])
    (tmp_path / "other").write_text('{"format": 1}')
    (tmp_path / "later").write_text('{"format": 2}')
    thinned = json.loads(shards[2].read_text())
    thinned["cases"].pop()
    (tmp_path / "thinned").write_text(json.dumps(thinned))
    for last, words in [
        ([], "1 of the 3 shards is missing: 2/3"),
        ([shards[2], shards[0]], "shard 0/3 is repeated"),
        ([shard(tmp_path, "a", "2/4")], "one of 4 shards"),
        ([shard(tmp_path, "b", "2/3", "--seed", 1)], "its seed is 1"),
        ([shard(tmp_path, "c", "2/3", "--contract", "tf32")], "its contract"),
        ([shard(tmp_path, "d", "2/3", "--filter", "rms*")], "other cases"),
        ([shard(tmp_path, "e", "2/3", deed="no-licence")], "did not run"),
        ([tmp_path / "cut"], "not JSON"),
        ([tmp_path / "other"], "not a JSON report"),
        ([tmp_path / "later"], "format 2"),
        ([tmp_path / "thinned"], "disagree"),
        ([tmp_path / "absent"], "absent"),
    ]:
        done = ulpian("merge", *shards[:2], *last, "--json", tmp_path / "merged")
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
        assert not (tmp_path / "merged").exists()


def test_a_shard_that_was_cut_short_fails_the_merge(tmp_path):
    done = ulpian("merge", shard(tmp_path, "0", "0/1", deed="terminate"))
    assert (done.returncode, "INCOMPLETE: shard 0/1: stopped by signal 15" in done.stdout) == (1, True)


def test_an_empty_shard_merges(tmp_path):
    parts = [shard(tmp_path, str(i), f"{i}/2", deed="", cases=UNLUCKY) for i in range(2)]
    assert ulpian("merge", *parts).returncode == 0


def test_a_report_of_the_first_release_still_opens():
    done = ulpian("merge", FIXTURES / "report-1.json", "--json", "-")
    merged, stored = json.loads(done.stdout), json.loads((FIXTURES / "report-1.json").read_text())
    assert (done.returncode, verdicts(merged)) == (1, ["wrong", "pass"])
    assert [
        {key: new[key] for key in old} for new, old in zip(merged["cases"], stored["cases"], strict=True)
    ] == stored["cases"]
