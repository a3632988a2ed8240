"""Search, filters and the grid lead to the right findings, in a real Chromium."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import shown_ids
from support.command_line import lpfuzz

from lpfuzz.corpus.cases.outcomes import Status


def searched(page, text):
    page.goto("/")
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile(r"\?q="))
    return list(map(int, shown_ids(page).all_inner_texts()))


def of_type(page, name):
    page.goto("/")
    page.get_by_label("Type").select_option(name)
    page.wait_for_url(f"**/?type={name}")
    return list(map(int, shown_ids(page).all_inner_texts()))


def test_a_family_of_types_selects_by_type_and_not_by_the_signature(night, page):
    night.add_copies(2)
    fp4, fp8 = (each for (each,) in night.execute("select id from findings where title like 'copy %' order by id"))
    night.execute("update findings set types = '[\"f4E2M1FN\", \"f8E8M0FNU\"]', signature = 'fp8' where id = ?", fp4)
    assert {*of_type(page, "fp8")} == {*searched(page, "FP8")} == {night.mismatch, night.error, fp8}
    assert of_type(page, "fp4") == searched(page, 'copy "fp4",') == [fp4]
    assert searched(page, "fp16") == searched(page, "f16") != []
    assert [each for each in page.get_by_label("Type").locator("option").all_inner_texts() if "fp" in each] == [
        "fp8",
        "fp4",
    ]


def test_search_takes_a_pasted_error_a_number_or_a_phrase(night, page):
    [(log,)] = night.execute("select log from finding_texts where id = ?", night.error)
    line = next(each for each in log.splitlines() if "error:" in each)
    message = re.sub(r"%\d+", "%4711", line.partition("error:")[2])
    for place in ("/home/me/my model.mlir:1203:17:", 'loc("net.py":88:0):', ""):
        assert searched(page, f"{place} error:{message}") == [night.error]
    assert searched(page, "model.mlir:1:1: error: failed to find an aardvark") == []
    night.add_copies(12)
    copies = dict(night.execute("select title, id from findings"))
    night.mark(copies["copy 3"], note=f"like {night.error}; of a value to zero, gives")
    assert searched(page, f"#{night.error}") == searched(page, str(night.error))[:1] == [night.error]
    assert searched(page, f"#{night.error}, #{night.mismatch}") == [night.mismatch, night.error]
    assert searched(page, "to zero gives") == [copies["copy 3"], night.mismatch]


def test_escape_leaves_the_search_box_and_keeps_its_text(night, page):
    searched(page, "zero")
    page.keyboard.press("/")
    page.keyboard.press("Escape")
    expect(page.get_by_role("searchbox")).not_to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("zero")


def test_typing_that_outlasts_the_search_box_marks_nothing(night, page, gate):
    page.goto("/")
    page.keyboard.press("/")
    gate.clear()
    page.keyboard.type("cpu\n tr")
    gate.set()
    page.wait_for_url("**/?q=cpu")
    page.keyboard.type("jc")
    expect(page.get_by_role("status")).to_contain_text("did nothing")
    assert night.execute("select * from history") == []


@pytest.mark.parametrize("is_static", [False, True])
def test_after_back_the_filters_say_what_the_list_shows(night, page, tmp_path, is_static):
    if is_static:
        lpfuzz("dashboard", "--db", night.path, "--static", tmp_path)
    page.goto(f"{(tmp_path / 'index.html').as_uri() if is_static else '/'}?type=fp8")
    page.get_by_label("Kind").select_option("error")
    expect(shown_ids(page)).to_have_count(1)
    page.go_back()
    expect(shown_ids(page)).to_have_count(2)
    expect(page.get_by_label("Kind")).to_have_value("")
    expect(page.get_by_label("Type")).to_have_value("fp8")


def test_a_campaigns_link_lists_what_that_campaign_met(night, page):
    night.add_campaign()
    night.execute("insert into hits values (?, 'llvm-cpu', 1, 2)", night.error)
    page.goto("/campaigns/2")
    page.locator("#targets").get_by_role("link", name="Findings").click()
    expect(shown_ids(page)).to_have_text([str(night.error)])
    expect(page.get_by_text("that campaign 2 met")).to_be_visible()


def test_a_cell_of_the_grid_leads_to_the_findings_that_it_counts(night, page):
    night.add_copies(2)
    night.execute("update findings set types = json_array('f32') where title = 'copy 1'")
    page.goto("/grid")
    cell = page.locator('.cell[title*=" findings"]').first
    count = int(re.search(r"(\d+) findings", cell.get_attribute("title"))[1])
    cell.get_by_role("link").click()
    expect(shown_ids(page)).to_have_count(count)


def test_the_grid_opens_on_a_fuzzed_target_and_says_never_tried_only_of_what_was_not(night, page):
    night.execute("delete from coverage")
    night.execute("insert into hits values (?, 'aarch64', 1, 1)", night.mismatch)
    night.mark(night.mismatch, status=Status.IGNORED)
    night.mark(night.error, status=Status.FIXED)
    page.goto("/grid")
    expect(page.locator("h1")).to_contain_text("on llvm-cpu")
    for pair, label in (
        ("truncf in f8E4M3FNUZ", "fixed or ignored"),
        ("truncf in bf16", "passing"),
        ("erf in f16", "never"),
    ):
        expect(page.locator(f'.cell[title^="{pair}: {label}"]')).to_have_count(1)
    page.get_by_role("link", name="aarch64").click()
    expect(page.locator("h1")).to_contain_text("on aarch64")
    expect(page.locator("td.cell a")).to_have_count(0)
