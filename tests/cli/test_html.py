"""The HTML report, in a real browser."""

import html
import json
import re
import shutil
import subprocess

import pytest
from running import BUILD, ulpian

CHROMIUM = shutil.which("chromium")
HOSTILE = "</script><!--<script>window.owned=1</script><img src=x onerror=window.owned=1>\"'&amp;%REPORT%\u2028é"
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")


def browse(page, script):
    """Runs `script` as a function's body after the page's own, and returns its result."""
    probe = f"<script>document.body.dataset.result = JSON.stringify((() => {{ {script} }})());</script>"
    copy = page.with_name("probed.html")
    copy.write_text(page.read_text() + probe)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [CHROMIUM, *flags, f"--user-data-dir={page.parent / 'profile'}", "--dump-dom", copy.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.search('<body data-result="(.*?)">', dom, re.S)[1]))


@pytest.fixture
def report(tmp_path):
    cases = ["rmsnorm.fwd x=3x{1..300}", "layernorm.fwd x=2x100001 dtype=f16", "contraction a=2x2 b=2x2"]
    options = [word for case in cases for word in ("--case", case)]
    options += ["--json", tmp_path / "report.json", "--html", tmp_path / "page.html"]
    ulpian("run", "-b", BUILD / "tests/kernels/faulty.so", *options, env={"ULPIAN_FAULT": "tail_unwritten"})
    return json.loads((tmp_path / "report.json").read_text())


def test_filters_matrix_and_heat_map(tmp_path, report):
    seen = browse(
        tmp_path / "page.html",
        """
        const all = (query) => [...document.querySelectorAll(query)];
        const listed = () => all("#cases details").length;
        const seen = { title: document.title, first: listed() };
        seen.matrix = all("#matrix button").map((b) => b.textContent);
        byId("more").click();
        seen.more = listed();
        all("#summary button").find((b) => b.textContent.includes("unsupported")).click();
        seen.unsupported = all("#cases summary code").map((code) => code.textContent);
        choose({});
        byId("search").value = "F16 layernorm";
        byId("search").dispatchEvent(new Event("input"));
        seen.searched = listed();
        const canvas = document.querySelector("canvas");
        const pixel = (x) => [...canvas.getContext("2d").getImageData(x, 0, 1, 1).data];
        seen.pixels = [pixel(0), pixel(canvas.width - 1)];
        seen.text = byId("cases").textContent;
        seen.loaded = performance.getEntriesByType("resource").length;
        return seen;
        """,
    )
    failures = report["failures"]
    assert failures > 200
    assert seen["title"] == f"faulty \u2013 FAILED: {failures} of 302 cases"
    assert (seen["first"], seen["more"], seen["searched"], seen["loaded"]) == (200, failures, 1, 0)
    assert seen["matrix"] == ["0/1", f"{report['summary']['pass']}/300", "\u2013"]
    assert seen["unsupported"] == [report["cases"][-1]["case"]]
    # One column in 100,001 is unwritten, and its cell is dark.
    assert min(seen["pixels"][0]) > 180
    assert seen["pixels"][1] == [0x4A, 0x14, 0x8C, 255]
    assert all(words in seen["text"] for words in ("column 100000 (the last)", "tail-unwritten", "--case"))


def test_hostile_text_stays_text(tmp_path, report):
    case = next(case for case in report["cases"] if case["fails"])
    cause, output = case["diagnosis"]["causes"][0], case["diagnosis"]["outputs"][0]
    places = [(report, key) for key in ("backend", "library_version", "device", "reference")]
    places += [(case, key) for key in ("case", "message", "replay", "miopen")]
    places += [(cause, key) for key in cause] + [(output, "pattern"), (output["histogram"][0], "ratio")]
    for number, (holder, key) in enumerate(places):
        holder[key] = f"{HOSTILE}{number};"
    (tmp_path / "report.json").write_text(json.dumps(report))
    assert ulpian("merge", tmp_path / "report.json", "--html", tmp_path / "page.html").returncode == 1
    owned, images, scripts, text = browse(
        tmp_path / "page.html",
        """
        const count = (tag) => document.getElementsByTagName(tag).length;
        return ["owned" in window, count("img"), count("script"), document.body.innerText];
        """,
    )
    assert (owned, images, scripts) == (False, 0, 3)
    assert [key for number, (_, key) in enumerate(places) if f"{HOSTILE}{number};" not in text] == []


def test_an_inconclusive_case_is_shown_apart(tmp_path):
    cases = ["--case", "rmsnorm.fwd x=3x12", "--case", "rmsnorm.fwd x=3x13 data=large:1e30"]
    ulpian("run", "-b", BUILD / "tests/harness/unruly.so", *cases, "--html", tmp_path / "page.html", deed="all-nan")
    seen = browse(tmp_path / "page.html", 'return [...document.querySelectorAll(".unsure")].map((e) => e.textContent);')
    assert seen == ["1 inconclusive", "1/2", "inconclusive"]
