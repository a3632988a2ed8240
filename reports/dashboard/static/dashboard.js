// Keys, the cursor and live updates. Reading and triage also work without scripts.
"use strict";

const REFRESH_MILLISECONDS = 5000;
const NOTICE_MILLISECONDS = 8000;
const PAUSE_MILLISECONDS = 800;
const TYPING_KEY = "lpfuzz typing";

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

// Notices

let noticeTimer;

function hideNoticeLater() {
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (one("#notice").hidden = true), NOTICE_MILLISECONDS);
}

function say(text, failed = false) {
  Object.assign(one("#notice"), { textContent: text, className: failed ? "failed" : "", hidden: false });
  if (failed) clearTimeout(noticeTimer);
  else hideNoticeLater();
}

// A reload, or a copy of the address, should not repeat the notice.
function dropNoticeFromAddress() {
  const address = new URL(location);
  for (const name of ["marked", "undone"]) address.searchParams.delete(name);
  if (address.href !== location.href) history.replaceState(null, "", address);
}

// Times

function showAges() {
  const units = [["d", 86400], ["h", 3600], ["min", 60]];
  for (const time of all("time")) {
    const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
    const [unit, length] = units.find(([, each]) => seconds >= each) ?? [];
    time.title ||= time.textContent;
    time.textContent = unit ? `${Math.floor(seconds / length)} ${unit} ago` : "just now";
  }
}

// The cursor

const rows = () => all("#findings tbody tr");
const currentRow = () => one("#findings tr.current");

function putCursorOn(row) {
  currentRow()?.classList.remove("current");
  row.classList.add("current");
  // Back and a reload then find it where it was.
  history.replaceState(null, "", `#${row.id}`);
}

function moveTo(row) {
  if (!row) return;
  putCursorOn(row);
  row.querySelector(".title").focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

function move(step) {
  const next = rows()[currentRow() ? rows().indexOf(currentRow()) + step : 0];
  if (next) moveTo(next);
  else one(`.pager [rel="${step > 0 ? "next" : "prev"}"]:not([hidden])`)?.click();
}

// Leaving the page

let isLeaving = false;

// Marks that are on their way arrive first. If one is refused, the page stays to say so.
async function leaveFor(address) {
  if (isTriaged()) {
    if (hasUnsavedText() && !confirm("Leave this page, and the text that you have not saved?")) return;
    const refusedBefore = refused;
    isLeaving = true;
    await sending;
    if (refused > refusedBefore) return (isLeaving = false);
  }
  isLeaving = true;
  const [here, there] = [location, new URL(address, location)].map((each) => each.href.split("#")[0]);
  location.assign(address);
  if (here === there) location.reload();
}

function applyFilters(form) {
  leaveFor(`?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`);
}

async function copy(element) {
  try {
    await navigator.clipboard.writeText(element.textContent);
    say("The report is on the clipboard.");
  } catch {
    element.closest("details").open = true;
    element.scrollIntoView();
    getSelection().selectAllChildren(element);
    say("The browser refuses the clipboard. The report is selected for you to copy.");
  }
}

// Live progress

async function refresh() {
  const live = one("[data-live]");
  // Replacing the page would drop the text that the user is selecting.
  if (!live || document.hidden || !getSelection().isCollapsed) return;
  const response = await fetch(location).catch(() => null);
  if (!response?.ok) return;
  const page = await parsed(response);
  // An empty state has no id, and gives way to the whole page.
  const fresh = live.id ? page.getElementById(live.id) : page.querySelector("main");
  if (fresh && live.isConnected) (live.id ? live : one("main")).replaceWith(fresh);
  showAges();
}

// Keys

const isTriaged = () => !one("[data-static]");
let keysPressed = 0;
let deafUntil = 0;

// Letters that were meant as text, or for a page that has yet to come, must not act as keys.
function ignoreUntilPause(reason) {
  deafUntil = performance.now() + PAUSE_MILLISECONDS;
  if (isLeaving) sessionStorage.setItem(TYPING_KEY, "yes");
  if (reason) say(`${reason} Keys are ignored until you pause.`);
}

function onKeyInField(event, field) {
  if (isLeaving) ignoreUntilPause();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) field.form.requestSubmit();
  if (event.key !== "Escape") return;
  // It would also empty the search box, and leave the list as it is.
  event.preventDefault();
  if (field.matches("[data-field]")) leaveField(field);
  else field.blur();
}

function onKey(event) {
  keysPressed += 1;
  const field = event.target.closest('input:not([type="checkbox"]), textarea, select');
  if (field) return onKeyInField(event, field);
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (isLeaving || performance.now() < deafUntil) {
    if (event.key.length === 1 || event.key === "Enter") event.preventDefault();
    return ignoreUntilPause(isLeaving && "The next page is on its way.");
  }
  const inList = one("#findings") && { j: () => move(1), k: () => move(-1), x: () => currentRow()?.querySelector("input")?.click() }[event.key];
  const control = all("[data-key]:not([hidden])").find((each) => each.dataset.key === event.key);
  if (!inList && !control) {
    if (one("#undo") && /^\p{L}$/u.test(event.key)) ignoreUntilPause(`"${event.key}" does nothing here. Press e to write a note.`);
    return;
  }
  event.preventDefault();
  if (inList) inList();
  else if (event.repeat) return;
  else if (control.form?.method === "post") onTriageKey(control);
  else if (control.matches("input")) control.focus();
  else control.click();
}

// Events

function onClick(event) {
  const { target } = event;
  const link = target.closest("a[href]:not([download])");
  const row = target.closest("#findings tbody tr");
  if (target.dataset.copy) copy(document.getElementById(target.dataset.copy));
  if (row && !target.closest("a, input") && getSelection().isCollapsed) moveTo(row);
  if (!link || link.origin !== location.origin || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  leaveFor(link.href);
}

document.addEventListener("keydown", onKey);
document.addEventListener("click", onClick);
document.addEventListener("focusin", ({ target }) => {
  const row = target.closest("#findings tbody tr");
  if (row) putCursorOn(row);
});
document.addEventListener("change", ({ target }) => target.matches("#filters select") && applyFilters(target.form));
one("#filters")?.addEventListener("submit", (event) => {
  event.preventDefault();
  applyFilters(event.target);
});
// After Back, the browser would show the filters as they were when the page was left.
addEventListener("pageshow", ({ persisted }) => {
  isLeaving = false;
  if (persisted) one("#filters")?.reset();
});

if (sessionStorage.getItem(TYPING_KEY)) ignoreUntilPause("Keys that were pressed while this page loaded did nothing.");
sessionStorage.removeItem(TYPING_KEY);
dropNoticeFromAddress();
hideNoticeLater();
showAges();
moveTo(rows().find((row) => `#${row.id}` === location.hash));
if (isTriaged()) setInterval(refresh, REFRESH_MILLISECONDS);
