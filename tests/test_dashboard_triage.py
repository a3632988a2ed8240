"""Triage in a real Chromium. It must never change what the user did not mean, however slow the server is."""

import subprocess
import time

import pytest
from playwright.sync_api import expect
from support.browser import shown_ids
from support.command_line import COMMAND

from lpfuzz.corpus.cases.outcomes import Status
from lpfuzz.corpus.finding import Triage

# Each of its letters but the spaces and the t is a key.
NOTE = "fix crud in exit"


def changed(night):
    return {
        number: rest
        for number, *rest in night.execute("select id, status, note from findings where status != 'new' or note != ''")
    }


def cursor(page):
    return page.locator("tr.current .id")


def settle(page):
    page.evaluate("sending")


def test_triage_one_finding_and_undo(night, page):
    link = "https://tracker.test/issues/1"
    page.goto(f"/findings/{night.error}")
    page.get_by_label("Note").fill("two\nlines")
    page.get_by_label("Upstream link").fill("javascript:alert(1)")
    page.get_by_role("button", name="reported").click()
    expect(page.get_by_role("status")).to_contain_text("no http or https link")
    page.get_by_label("Upstream link").fill(link)
    page.get_by_role("button", name="reported").click()
    expect(page.locator(".verdict .status")).to_have_text("reported")
    reported = Triage(Status.REPORTED, "two\nlines", link)
    assert night.triage(night.error) == reported

    page.keyboard.press("d")
    page.keyboard.type(f"{night.mismatch}\n")
    expect(page.locator("#history")).to_contain_text(f"Duplicate of #{night.mismatch}")
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.locator(".verdict .status")).to_have_text("reported")
    assert night.triage(night.error) == reported

    night.mark(night.error, note="from another tab")
    page.keyboard.press("f")
    expect(page.locator(".verdict .status")).to_have_text("fixed")
    assert night.triage(night.error).note == "from another tab"


def test_triage_several_at_once_and_undo(night, page):
    night.mark(night.error, url="https://tracker.test/1")
    page.goto("/")
    page.get_by_label("Select all on this page").check()
    page.get_by_label("Note").fill("known")
    page.get_by_role("button", name="ignored").click()
    expect(page.get_by_role("status")).to_contain_text("2 findings are ignored")
    assert night.triage(night.error) == Triage(Status.IGNORED, "known", "https://tracker.test/1")
    page.keyboard.press("u")
    expect(page.locator("#findings .status")).to_have_text(["new", "new"])
    assert night.triage(night.mismatch) == Triage()


@pytest.mark.parametrize("path", ["/", "/?status=new", "/findings/{}"])
def test_a_note_that_is_typed_before_the_reply_is_a_note(night, page, gate, path):
    page.goto(path.format(night.mismatch))
    gate.clear()
    page.keyboard.type(f"{'' if 'findings' in path else 'j'}ce{NOTE[:6]}")
    gate.set()
    expect(page.get_by_role("status")).to_contain_text(f"Finding {night.mismatch} is confirmed")
    page.keyboard.type(NOTE[6:])
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("Saved the note")
    assert changed(night) == {night.mismatch: ["confirmed", NOTE]}


def test_keys_work_through_the_new_findings_ahead_of_the_replies(night, page, gate):
    page.goto("/?status=new")
    gate.clear()
    page.keyboard.type("jcjrui")
    gate.set()
    expect(page.locator("#findings .status")).to_have_text(["confirmed", "ignored"])
    expect(page.locator('#tabs [data-status="new"]')).to_have_text("new 0")
    page.keyboard.type("uuk\n")
    page.wait_for_url(f"**/findings/{night.mismatch}?status=new")
    assert not changed(night)
    page.keyboard.type("cj")
    page.wait_for_url(f"**/findings/{night.error}?status=new")
    page.keyboard.press("b")
    expect(cursor(page)).to_have_text(str(night.error))
    expect(shown_ids(page)).to_have_count(1)


def test_keys_for_the_next_page_do_not_mark_this_one(night, page, gate):
    page.goto(f"/findings/{night.mismatch}")
    gate.clear()
    page.keyboard.type(f"cjie{NOTE}")
    gate.set()
    page.wait_for_url(f"**/findings/{night.error}")
    expect(page.get_by_role("status")).to_contain_text("did nothing")
    assert changed(night) == {night.mismatch: ["confirmed", ""]}


def test_prose_outside_a_field_marks_nothing(night, page):
    page.clock.install()
    page.goto("/")
    page.clock.pause_at(time.time() + 60)
    page.keyboard.type(f"jthe {NOTE}")
    expect(page.get_by_role("status")).to_contain_text("Press e to write a note")
    page.clock.run_for(1000)
    page.keyboard.press("r")
    settle(page)
    assert night.execute("select count(*) from history") == [(1,)]
    assert changed(night) == {night.mismatch: ["reported", ""]}


@pytest.mark.parametrize("keys", [["d", "7", "Escape", "j"], ["Tab", "Tab"]])
def test_a_status_key_marks_the_row_with_the_cursor(night, page, keys):
    page.goto("/")
    for key in ("j", *keys):
        page.keyboard.press(key)
    expect(cursor(page)).to_have_text(str(night.error))
    page.keyboard.press("i")
    settle(page)
    assert changed(night) == {night.error: ["ignored", ""]}


def test_without_a_cursor_in_sight_nothing_is_marked(night, page):
    night.add_copies(40)
    page.goto("/")
    page.keyboard.press("i")
    expect(page.get_by_role("status")).to_contain_text("Move to a finding first")
    page.keyboard.press("j")
    page.evaluate("scrollTo(0, 1e6)")
    page.keyboard.press("i")
    expect(page.get_by_role("status")).to_contain_text("out of sight")
    expect(cursor(page)).to_be_in_viewport()
    assert not changed(night)


def test_no_note_is_replaced_unseen(night, page):
    night.mark(night.mismatch, note="first")
    page.goto("/")
    page.keyboard.type("jesecond\n")
    expect(page.locator("tr.current .note")).to_have_text("first second")
    page.goto(f"/findings/{night.mismatch}")
    night.mark(night.mismatch, note="theirs")
    page.keyboard.type("e third")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("changed elsewhere")
    expect(page.get_by_label("Note")).to_have_value("first\nsecond third")
    assert night.triage(night.mismatch).note == "theirs"


def test_a_note_that_is_left_stays_with_its_finding(night, page):
    page.goto("/")
    page.keyboard.type("jehalf")
    page.locator(f"#finding-{night.error} .id").click()
    page.keyboard.type("eother\nke")
    expect(page.get_by_label("Note")).to_have_value("half")
    page.keyboard.press("Escape")
    with page.expect_event("dialog", lambda dialog: dialog.dismiss() or True):
        page.evaluate("setTimeout(() => document.querySelector('.brand').click())")
    page.keyboard.type("e a note\n")
    settle(page)
    assert changed(night) == {night.mismatch: ["new", "half a note"], night.error: ["new", "other"]}


def test_a_cancelled_duplicate_is_not_saved_with_the_note(night, page, gate):
    page.goto(f"/findings/{night.mismatch}")
    page.keyboard.type(f"d{night.error}")
    page.keyboard.press("Escape")
    gate.clear()
    for keys in ("eone", "ue two"):
        page.keyboard.type(keys)
        page.keyboard.press("Control+Enter")
    gate.set()
    settle(page)
    assert changed(night) == {night.mismatch: ["new", "one two"]}


def test_a_refusal_outlasts_the_replies_that_follow_it(night, page, gate):
    page.goto("/")
    gate.clear()
    page.keyboard.type("jemy analysis")
    page.keyboard.press("Tab")
    page.keyboard.type("no link\njc")
    gate.set()
    expect(page.get_by_role("status")).to_contain_text(f"Finding {night.error} is confirmed")
    expect(page.get_by_role("alert")).to_contain_text("no http or https link. Not saved: my analysis")


def test_back_finds_the_cursor_where_it_was(night, page):
    page.goto(f"/?at={night.mismatch}")
    page.keyboard.type("j\n")
    page.wait_for_url(f"**/findings/{night.error}")
    page.go_back()
    expect(cursor(page)).to_have_text(str(night.error))


def test_u_undoes_only_this_tabs_marks_and_says_which(night, page):
    page.goto("/")
    page.keyboard.type("jc")
    settle(page)
    night.mark(night.error, status=Status.REPORTED)
    page.reload()
    page.keyboard.type("cu")
    expect(page.get_by_role("status")).to_contain_text("That mark changed nothing")
    page.keyboard.press("u")
    expect(page.get_by_role("status")).to_have_text(f"Undone. Finding {night.mismatch} is new again.")
    page.keyboard.press("u")
    expect(page.get_by_role("status")).to_contain_text("no mark to undo")
    assert changed(night) == {night.error: ["reported", ""]}


def test_a_duplicate_needs_a_number_and_a_refusal_keeps_what_was_typed(night, page):
    page.goto("/")
    page.keyboard.type("jesame")
    page.get_by_role("button", name="duplicate").click()
    expect(page.get_by_role("status")).to_contain_text("Give the number")
    expect(page.get_by_label("Note")).to_have_value("same")
    page.get_by_label("Duplicate of").fill(f"#{night.error}")
    page.keyboard.press("Enter")
    settle(page)
    assert night.triage(night.mismatch) == Triage(Status.DUPLICATE, "same", duplicate_of=night.error)


def test_the_cursor_skips_no_finding_after_a_bulk_mark_or_between_pages(night, page):
    night.add_copies(60)
    page.goto("/?status=new")
    first = shown_ids(page).all_text_contents()
    page.keyboard.type("jxjxjxi")
    expect(page.get_by_role("status")).to_contain_text("3 findings are ignored")
    expect(cursor(page)).to_have_text(first[2])
    expect(page.locator("#findings :checked")).to_have_count(0)
    page.keyboard.type("j" * 48)
    expect(cursor(page)).to_have_text(str(int(first[-1]) + 1))
    page.wait_for_load_state()
    page.keyboard.type("jjj")
    page.wait_for_url("**page=2*")
    expect(cursor(page)).to_have_text(str(int(first[-1]) + 4))
    page.keyboard.press("k")
    page.wait_for_url(lambda url: "page=2" not in url)
    expect(cursor(page)).to_have_text(str(int(first[-1]) + 3))


def test_marks_are_kept_while_a_campaign_writes(night, page):
    options = ["--dtypes=f32,f16,f8E4M3FNUZ", "--ops=cast", "--frontend=linalg", "--cases=12", "--seed=3", "--pack=1"]
    page.goto("/")
    page.keyboard.press("j")
    with subprocess.Popen(
        [*COMMAND, *options, "--no-known", "--no-reduce", "--jobs=1", "--db", night.path]
    ) as campaign:
        words = []
        while campaign.poll() is None:
            words.append(f"word{len(words)}")
            page.keyboard.type(f"{'cr'[len(words) % 2]}e{words[-1]}\n")
            settle(page)
            page.wait_for_timeout(200)
    assert campaign.returncode == 0 and night.execute("select programs from campaigns where id = 2") == [(12,)]
    assert changed(night) == {night.mismatch: [["confirmed", "reported"][len(words) % 2], "\n".join(words)]}
