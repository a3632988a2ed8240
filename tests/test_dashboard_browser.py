"""The dashboard in a real Chromium, on the database of a real campaign."""

import re
import zipfile

import pytest
from playwright.sync_api import expect
from support.browser import shown_ids
from support.command_line import lpfuzz

from lpfuzz.corpus.cases.outcomes import Status
from lpfuzz.corpus.database.schema import now
from lpfuzz.corpus.database.store import Store
from lpfuzz.fuzzer.compilers.table import profile_of
from lpfuzz.reports.export import export_files

MARKUP = """</pre></textarea>'"><img id=planted src=x onerror="window.ran=1"><script>window.ran=1</script>"""
TWO_LAYERS = """
func.func @main(%x: tensor<4x4xf16>, %w: tensor<4x4xf16>, %start: tensor<4x4xf16>) -> tensor<4x4xf16> {
  %0 = linalg.matmul ins(%x, %w : tensor<4x4xf16>, tensor<4x4xf16>) outs(%start : tensor<4x4xf16>) -> tensor<4x4xf16>
  %1 = linalg.matmul ins(%0, %w : tensor<4x4xf16>, tensor<4x4xf16>) outs(%x : tensor<4x4xf16>) -> tensor<4x4xf16>
  return %1 : tensor<4x4xf16>
}"""
# A canvas blends the colours, in whatever way the style sheet spells them.
FAINT_TEXT = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
    const linear = [...canvas.getImageData(0, 0, 1, 1).data].map((each) => ((each / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const behind = (part) => (part ? [...behind(part.parentElement), getComputedStyle(part).backgroundColor] : []);
  const faint = new Set();
  for (const part of document.body.querySelectorAll("*")) {
    if (!part.checkVisibility() || ![...part.childNodes].some((each) => each.data?.trim())) continue;
    const style = getComputedStyle(part);
    const ratio = luminance(behind(part)) / luminance([part.closest("svg") ? style.fill : style.color]);
    if (ratio < 4.5 && 1 / ratio < 4.5) faint.add(`${part.tagName}.${part.className}: ${Math.max(ratio, 1 / ratio)}`);
  }
  return [...faint];
}"""


def test_filter_open_copy_and_download(night, page):
    page.goto("/")
    expect(shown_ids(page)).to_have_text([str(night.mismatch), str(night.error)])
    page.get_by_label("Kind").select_option("error")
    page.wait_for_url("**/?kind=error")
    expect(shown_ids(page)).to_have_text([str(night.error)])
    page.keyboard.press("/")
    page.keyboard.type("zero\n")
    expect(page.get_by_text("No finding matches")).to_be_visible()
    page.get_by_label("Kind").select_option("")
    page.wait_for_url("**/?q=zero")
    page.locator("#findings .title").click()
    page.wait_for_url(f"**/findings/{night.mismatch}?q=zero")

    expect(page.locator("#program .blamed").filter(has_text="arith.truncf")).to_have_count(1)
    expect(page.locator(".number-line .actual:not(.allowed)")).to_contain_text("0.0")
    expect(page.locator(".number-line .reference.allowed")).to_be_visible()
    expect(page.locator(".bits .differs").first).to_be_visible()
    with Store(night.path) as store:
        files = export_files(store.finding(night.mismatch), profile_of)
    page.get_by_role("button", name="Copy the report").click()
    expect(page.get_by_role("status")).to_contain_text("on the clipboard")
    assert page.evaluate("navigator.clipboard.readText()") == files["report.md"].decode()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the reproducer").click()
    folder = f"finding-{night.mismatch}"
    assert download.value.suggested_filename == f"{folder}.zip"
    with zipfile.ZipFile(download.value.path()) as archive:
        assert {name.removeprefix(f"{folder}/"): archive.read(name) for name in archive.namelist()} == files
        assert archive.getinfo(f"{folder}/run.sh").external_attr >> 16 & 0o111


def test_markup_stays_text(night, page, tmp_path):
    """The static pages have no security policy, so they show that escaping alone is enough."""
    night.mark(night.error, note=MARKUP)
    night.execute("update findings set title = ?, url = 'javascript:window.ran=1' where id = ?", MARKUP, night.error)
    night.execute(
        "update cases set document = json_set(document, '$.log', ?, '$.source', ?) where finding_id = ?",
        *(MARKUP, MARKUP, night.error),
    )
    assert lpfuzz("dashboard", "--db", night.path, "--static", tmp_path).exit_code == 0
    site, finding = tmp_path.as_uri(), f"/findings/{night.error}"
    for url in ("/", finding, f"{site}/index.html", f"{site}{finding}.html"):
        page.goto(url)
        for place in ("h1", "#log", "#program", "#history") if finding in url else ("#findings .note",):
            expect(page.locator(place)).to_contain_text(MARKUP)
        expect(page.locator("#planted, a[href^='javascript']")).to_have_count(0)
        assert page.evaluate("window.ran") is None


def test_a_running_campaign_updates_by_itself(night, page):
    night.execute("update campaigns set ended = null, started = ?", now())
    page.clock.install()
    page.goto("/campaigns")
    expect(page.locator("h1")).to_contain_text("running")
    night.execute("update campaigns set programs = 1234, ended = ?", now())
    page.clock.fast_forward(5000)
    expect(page.locator("#programs")).to_contain_text("1,234")
    expect(page.locator("h1")).to_contain_text("ended")


def test_the_static_site_selects_and_pages_without_a_server(night, page, tmp_path):
    night.add_copies(52)
    assert lpfuzz("dashboard", "--db", night.path, "--static", tmp_path).exit_code == 0
    page.goto((tmp_path / "index.html").as_uri())
    expect(shown_ids(page)).to_have_count(50)
    page.get_by_role("link", name="Next").click()
    page.wait_for_url("**/index.html?page=2#finding-*")
    expect(shown_ids(page)).to_have_count(4)
    page.get_by_label("Kind").select_option("mismatch")
    expect(shown_ids(page)).to_have_text([str(night.mismatch)])
    page.locator("#findings .title").click()
    expect(page.locator("#wrong")).to_be_visible()
    expect(page.locator("#triage")).to_have_count(0)


def test_the_static_site_keeps_the_selection_from_finding_to_finding(night, page, tmp_path):
    night.add_copies(12)
    assert lpfuzz("dashboard", "--db", night.path, "--static", tmp_path).exit_code == 0
    index = (tmp_path / "index.html").as_uri()
    page.goto(f"{index}?q=copy+1&sort=title")
    titles = ["copy 1", "copy 10", "copy 11", "copy 12"]
    expect(page.locator("#findings .title")).to_have_text(titles)
    page.locator("#findings .title").first.click()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("h1")).to_contain_text(titles[1])
    expect(page.locator(".pager")).to_contain_text("2 of 4")
    page.get_by_role("link", name="← Findings").click()
    expect(page.locator("#findings .title")).to_have_text(titles)
    expect(page.locator("tr.current .title")).to_have_text(titles[1])
    for query, count in ((f"q=%23{night.error}", 1), ("type=fp8&hit_in=1&target=llvm-cpu", 2), ("type=fp4", 0)):
        page.goto(f"{index}?{query}")
        expect(shown_ids(page)).to_have_count(count)


def test_a_wrong_result_says_first_why_it_is_no_rounding(night, page):
    page.goto(f"/findings/{night.mismatch}")
    assert [each.get_attribute("id") for each in page.locator(".columns section").all()[:2]] == ["why", "explanation"]
    expect(page.locator("#why dt")).to_have_text(["Exact", "Allowed", "Actual"])
    exact, allowed, actual = page.locator("#why dd").all_text_contents()
    with Store(night.path) as store:
        (given,) = store.finding(night.mismatch).reproducer.inputs
    assert float(exact) == given.item() != float(allowed) and actual.startswith("0.0 ")
    expect(page.locator("#why")).to_contain_text("ulps of f8E4M3FNUZ outside")


def test_the_front_page_says_what_is_new_worst_and_regressed(night, page):
    night.add_campaign()
    night.add_copies(2)
    night.execute("update findings set campaign_id = 2 where title like 'copy %'")
    night.execute("insert into coverage values (2, 'llvm-cpu', 'erf', 'f16', 'passing', 1)")
    night.execute("insert into rechecks values (?, '3.2.0', '', 'passes', '')", night.error)
    page.goto("/")
    expect(page.locator("#new p")).to_have_text("2 findings 2 not in the catalogue")
    expect(page.locator("#worst li").first).to_contain_text(f"#{night.mismatch} ")
    expect(page.locator("#regressed li")).to_have_text([re.compile(rf"#{night.error} .* It passes on 3.2.0.")])
    expect(page.locator("#growth")).to_contain_text("1 new pair")
    night.execute("update campaigns set seconds = 400 where id = 2")
    night.execute("insert into reach_samples values (2, 100, 900), (2, 200, 950), (2, 400, 950)")
    page.reload()
    expect(page.locator("#growth")).to_contain_text("Has stopped growing")
    night.execute("update reach_samples set blocks = 990 where seconds = 400")
    page.reload()
    expect(page.locator("#growth")).to_contain_text("Still grows")
    expect(page.locator("#growth")).to_contain_text("40 of its 990 blocks")


def test_a_checked_model_shows_its_table_by_layer(night, page, tmp_path):
    (model := tmp_path / "two.mlir").write_text(TWO_LAYERS)
    assert lpfuzz("check", model, "--db", night.path).exit_code == 0
    page.goto("/")
    page.get_by_role("link", name="two.mlir on llvm-cpu").click()
    expect(page.locator("#layers tbody tr")).to_have_text([re.compile(r"matmul.*pass.*f16 ", re.S)] * 2)
    assert lpfuzz("merge", night.path, night.path, "--db", tmp_path / "all.db").exit_code == 0
    assert lpfuzz("dashboard", "--db", tmp_path / "all.db", "--static", tmp_path / "site").exit_code == 0
    page.goto((tmp_path / "site/models/1.html").as_uri())
    expect(page.locator("#layers tbody tr")).to_have_count(2)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_a_phone_and_has_the_contrast_that_wcag_asks(night, page, scheme):
    night.add_copies(len(Status))
    for number, status in enumerate(Status, 1):
        night.execute("update findings set status = ? where signature = ?", status, str(number))
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 740})
    findings = (f"/findings/{each}" for each in (night.mismatch, night.error))
    for path in ("/", *findings, "/campaigns", "/grid", "/coverage", "/models"):
        page.goto(path)
        page.keyboard.type("j" * (path == "/"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.evaluate(FAINT_TEXT) == [], path
