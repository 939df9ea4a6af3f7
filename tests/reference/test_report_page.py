"""The report's page and figures as Chromium shows them, and users' text in all that a report writes."""

import base64
import csv
import io
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import test_report
from browser import chromium
from scipy.stats import binomtest
from test_report import MISSION, STORED, replayed

study, results, scans, report = test_report.study, test_report.results, test_report.scans, test_report.report

# Labels that leave their figure, or lie on one another.
MISPLACED = """[...document.querySelectorAll('svg')].flatMap(svg => {
  const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll('text')];
  const box = t => t.getBoundingClientRect(), level = t => !/-40/.test(t.getAttribute('transform'));
  const outside = b => b.left < frame.left - 1 || b.right > frame.right + 1 ||
      b.top < frame.top - 1 || b.bottom > frame.bottom + 1;
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 &&
      a.top < b.bottom - 3 && b.top < a.bottom - 3;
  const boxes = texts.map(box);
  return texts.filter((t, i) => outside(boxes[i]) ||
      level(t) && texts.some((u, j) => j < i && level(u) && meet(boxes[i], boxes[j])))
    .map(t => t.textContent);
})"""
SVG = "{http://www.w3.org/2000/svg}"


def texts_of(selector):
    return f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def page(report, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    report(f"sts.db grid.db rates.db {MISSION} -o", path, STORED / "plan-1.json")
    return path


def test_the_page_stands_alone_and_opens_with_its_findings(tab, page):
    tab.open(page)
    assert [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")] == [page.as_uri()]
    assert not tab.seen("Log.entryAdded")
    headings = tab.evaluate(texts_of("h2"))
    assert headings[0] == "Findings" and {"Placement", "Failure rate"} < set(headings)
    captions = " ".join(tab.evaluate(texts_of("figcaption")))
    for name in (
        "role and layer",
        "layer and head",
        "role and bit",
        "against bit",
        "against rate",
        "cost",
        "greedy",
    ):
        assert name in captions
    assert not re.search(r"\b(nan|inf|null)\b", page.read_text())


@pytest.mark.parametrize("width", [400, 1000])
def test_nothing_on_the_page_is_cut_off_or_covered(tab, page, width):
    tab.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
    tab.open(page)
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert tab.evaluate(MISPLACED) == []


def test_the_page_prints(tab, page, tmp_path):
    tab.open(page)
    (tmp_path / "a.pdf").write_bytes(base64.b64decode(tab.call("Page.printToPDF")["data"]))
    printed = subprocess.check_output(["pdftotext", tmp_path / "a.pdf", "-"], encoding="utf-8")
    for sheet in printed.split("\f")[:-1]:
        assert len(sheet.split()) > 10
    for words in tab.evaluate(texts_of("h2, figcaption b, dd pre")):
        assert re.sub(r"[\s-]", "", words) in re.sub(r"[\s-]", "", printed)


def marks(svg):
    """Each mark's lines on hover, and its last shape."""
    groups = [g for g in ElementTree.fromstring(svg).iter(f"{SVG}g") if g.find(f"{SVG}title") is not None]
    return [(g[0].text.split("\n"), g[1:]) for g in groups if "\n" in g[0].text]


def score_on_hover(lines):
    return float(re.search(r": (\S+) \(", lines[1])[1])


def test_a_heat_map_is_darker_where_it_is_worse_and_exact_on_hover(report, scans):
    expected = pd.DataFrame(scans[1]["sts"]["cells"]).groupby(["role", "bit"]).score.mean()
    tiles = marks(report("sts.db --figure heat:role,bit").stdout)
    scores = {lines[0]: score_on_hover(lines) for lines, _ in tiles}
    assert scores == pytest.approx({f"{role}, bit {bit}": s for (role, bit), s in expected.items()}, rel=1e-5)
    by_score = sorted(tiles, key=lambda tile: score_on_hover(tile[0]))
    light = [
        np.dot(list(bytes.fromhex(shapes[0].get("fill")[1:])), [0.21, 0.72, 0.07]) for _, shapes in by_score
    ]
    assert light == sorted(light) and light[-1] - light[0] > 50


def test_a_curves_points_and_whiskers_lie_where_its_axis_says(report, scans):
    svg = report("rates.db --figure curve:rate,protect").stdout
    labels = list(ElementTree.fromstring(svg).iter(f"{SVG}text"))
    ticks = [
        (float(t.get("y")) - 4, float(t.text))
        for t in labels
        if t.get("text-anchor") == "end" and t.text.isdigit()
    ]
    value_at = np.poly1d(np.polyfit(*zip(*ticks, strict=True), 1))
    assert {"fidelity", "fault rate (per value)", "unprotected", "repair"} <= {t.text for t in labels}
    for cell, (_, shapes) in zip(scans[1]["rates"]["cells"], marks(svg), strict=True):
        heights = [float(y) for shape in shapes for y in re.findall(r"(?:^M\S+ |V)([\d.]+)", shape.get("d"))]
        wanted = [cell["low"], cell["high"]] * (cell["low"] < cell["high"]) + [cell["score"]]
        assert value_at(heights) == pytest.approx(wanted, abs=0.1)


@pytest.mark.parametrize(
    "line",
    [
        "sts.db grid.db --figure curve:bit,role --value least",
        "sts.db --figure bars:bit,role --whiskers range --title Bits",
        "grid.db --figure curve:bit,protect,target --value drop_percent",
        "grid.db --figure heat:protect,role --value silent_percent",
        "one.db rates.db sampled.db --figure outcomes",
        f"{STORED}/plan-1.json --figure placement",
        "grid.db --figure trace",
        "sts.db --figure trace:1 --plot-size 200x60",
        "grid.db --figure curve:role,protect --value silent_percent --small-plots always --plot-size 60x60 "
        f"--names attn.v={'W' * 30},x={'across_' * 12},y={'up_' * 40},none={'unprotected_' * 5}",
        f"grid.db --figure heat:bit,role --value silent_percent --names attn.v={'W' * 30},bit={'bit_' * 30}",
    ],
)
def test_a_figure_is_a_file_of_its_own(report, tab, tmp_path, line):
    report(line, "-o", tmp_path / "a.svg")
    assert ElementTree.parse(tmp_path / "a.svg").getroot().tag == f"{SVG}svg"
    tab.open(tmp_path / "a.svg")
    assert len(tab.evaluate(texts_of("g > title"))) > 5 and tab.evaluate(MISPLACED) == []


def labels_of(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_a_silent_rate_has_clopper_and_pearsons_interval(report):
    where = "grid.db --where target=activations,protect=none"
    cells = json.loads(report(f"{where} --table cells --json").stdout)
    drawn = {
        lines[0]: lines
        for lines, _ in marks(report(f"{where} --figure bars:role,bit --value silent_percent").stdout)
    }
    for cell in cells:
        exact = binomtest(cell["silent"], cell["runs"]).proportion_ci(0.95, "exact")
        wanted = pytest.approx([100 * exact.low, 100 * exact.high], rel=1e-5)
        assert [cell["silent_percent_low"], cell["silent_percent_high"]] == wanted
        (line,) = (line for line in drawn[f"{cell['role']}, bit {cell['bit']}"] if "silently" in line)
        assert list(map(float, re.search(r"interval (\S+) to (\S+)\)", line).groups())) == wanted
    assert "second line: 95% interval" in labels_of(
        report(f"{where} --figure heat:role,bit --value silent_percent").stdout
    )


def test_the_fields_terms_are_sums_of_our_outcomes(report):
    for row in json.loads(report("one.db rates.db --table coverage --json").stdout):
        sdc, due = row["tolerable_percent"] + row["silent_percent"], row["detected_percent"]
        assert (row["sdc_percent"], row["due_percent"]) == pytest.approx((sdc, due))
        assert row["avf_percent"] == (None if row["rate"] else pytest.approx(sdc + due))
    for flags in "", "--format summary", "--format html":
        assert all(term in report(f"one.db {flags}").stdout for term in ("critical SDC", "DUE", "AVF"))


def test_curves_that_would_hide_each_other_get_plots_of_their_own(report):
    line = "grid.db --figure curve:bit,protect --where target=weights,role=ffn.up"
    split, whole = report(line).stdout, report(f"{line} --small-plots never").stdout
    assert "the other plots" in labels_of(split) and "the other plots" not in labels_of(whole)
    assert sorted(lines for lines, _ in marks(split)) == sorted(lines for lines, _ in marks(whole))
    assert "the other plots" not in labels_of(report("rates.db --figure curve:rate,protect").stdout)


def test_a_pdf_has_the_words_of_the_svg_under_the_users_names(report, tmp_path):
    line, pdf = "grid.db --figure bars:role,protect --where target=weights", tmp_path / "a.pdf"
    names = "--names", "none=Baseline,attn.v=Value, naïve,x=Kind (a\\=b),fidelity=Agreement"
    labels = labels_of(report(line, *names).stdout)
    assert {"Baseline", "Value, naïve", "Kind (a=b)", "mean Agreement"} < set(labels)

    def words_of_pdf(*flags):
        report(line, *flags, "-o", pdf)
        return subprocess.check_output(["pdftotext", "-raw", pdf, "-"], encoding="utf-8").split()

    assert sorted(words_of_pdf(*names)) == sorted(" ".join(labels).split())
    font = subprocess.check_output(["fc-match", "-f", "%{file}", "Liberation Sans"], encoding="utf-8")
    assert "--font" in report(line, "--names", "none=ε", "-o", tmp_path / "b.pdf", status=1).stderr
    assert "ε" in words_of_pdf("--names", "none=ε", "--font", font)
    assert "Helvetica" not in subprocess.check_output(["pdffonts", pdf], encoding="utf-8")
    assert "not a TrueType" in report(line, "--font", pdf, "-o", tmp_path / "b.pdf", status=1).stderr
    assert not (tmp_path / "b.pdf").exists()


def test_files_are_not_averaged_unless_that_is_asked_for(report, scans, tmp_path):
    twin = shutil.copy(scans[0] / "rates.db", tmp_path / "twin.db")
    assert len(marks(report("rates.db --figure curve:rate,protect", twin).stdout)) == 8
    assert len(marks(report("rates.db --figure curve:rate,protect --over file", twin).stdout)) == 4


def test_users_text_stays_text(unflip, study, tab, tmp_path):
    markup = "<img src=x onerror=alert(1)>&amp;]]>\"'"
    text = f"</dd><script>document.title=1</script> {markup} \x1b[2J \u202e \uffff"
    model, data = f"=cmd|{markup}", "@a;=b $(touch c) `touch d`\n\x1b[1m\u009b é.jsonl"
    shutil.copytree(study / "model", tmp_path / model)
    (tmp_path / data).write_text((json.dumps({"text": text}) + "\n") * 8)
    flags = ["--prefix", "-o", "--bits", "29-30", "--sites", "attn.v,ffn.up", "--by", "role,bit"]
    unflip("scan", model, "--data", data, *flags, "-o", "+run.db", cwd=tmp_path)

    def write(*more):
        return unflip("report", "+run.db", *more, cwd=tmp_path).stdout

    printed = [
        write("-o", "a.html", "--title", markup),
        write("--json"),
        write("--over", "bit"),
        write("--format", "csv"),
    ]
    printed.append(write("--figure", "bars:data,model", "--title", text))
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", "".join(printed))
    assert any(markup in t.text for t in ElementTree.fromstring(printed[-1]).iter(f"{SVG}text"))
    for delimiter in ",;":
        fields = [f for row in csv.reader(io.StringIO(printed[3]), delimiter=delimiter) for f in row]
        assert not [f for f in fields if f.startswith(("=", "+", "@"))]
    assert next(csv.DictReader(io.StringIO(printed[3])))["model"] == f"'{model}"
    assert json.loads(printed[1])["cells"][0]["data"] == data

    tab.open(tmp_path / "a.html")
    assert tab.evaluate("[document.title, document.querySelectorAll('script, img').length]") == [markup, 0]
    assert tab.evaluate(texts_of(".fault dd"))[0].startswith(text.split("\x1b")[0])
    before = sorted(tmp_path.iterdir())
    run = replayed(tab.evaluate(texts_of(".fault pre"))[0], tmp_path)
    assert (
        run["text"] == text and run["faults"] == json.loads(printed[1])["campaigns"][0]["worst"][0]["faults"]
    )
    assert sorted(tmp_path.iterdir()) == before
