// Keys, forms and live updates. Reading and triage also work without it.
"use strict";

const REFRESH_MILLISECONDS = 5000;
const NOTICE_MILLISECONDS = 8000;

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
  hideNoticeLater();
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

// The list

const rows = () => all("#findings tbody tr:not([hidden])");
const currentRow = () => one("#findings tr.current");
const boxes = () => all('[form="several"][name="id"]');
const picked = () => boxes().filter((box) => box.checked);

function moveTo(row) {
  if (!row) return;
  currentRow()?.classList.remove("current");
  row.classList.add("current");
  row.querySelector(".title").focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

function move(step) {
  const next = rows()[currentRow() ? rows().indexOf(currentRow()) + step : 0];
  if (next) moveTo(next);
  else one(`.pager [rel="${step > 0 ? "next" : "prev"}"]:not([hidden])`)?.click();
}

function countPicked() {
  if (!one("#picked")) return;
  const count = picked().length;
  one("#picked").textContent = `${count} selected`;
  one("#pick-all").checked = count > 0 && count === boxes().length;
  one("#pick-all").indeterminate = count > 0 && count < boxes().length;
}

const pickCurrent = () => currentRow()?.querySelector("input")?.click();

function applyFilters(form) {
  location.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
}

// Triage

let isSending = false;
// Keys that are pressed meanwhile are meant for the page that comes back.
const keysAhead = [];

// Sent from here, a refused form keeps what was typed into it.
async function send(form, button) {
  if (isSending) return;
  const body = new URLSearchParams(new FormData(form, button));
  // A field that was not edited must not undo what was saved from another tab.
  for (const field of form.querySelectorAll('[name="note"], [name="url"]')) {
    if (field.value === field.defaultValue) body.delete(field.name);
  }
  isSending = true;
  try {
    const response = await fetch(form.action, { method: "POST", body });
    const page = await parsed(response);
    if (response.ok) show(page, response.url);
    else refuse(page.querySelector("#problem")?.textContent ?? response.statusText);
  } catch {
    refuse("The dashboard does not answer. Is `lpfuzz dashboard` still running?");
  }
  isSending = false;
  while (keysAhead.length && !isSending) onKey(keysAhead.shift());
}

function refuse(reason) {
  keysAhead.length = 0;
  say(reason, true);
}

// The cursor keeps its place, which is the next finding if the marked one has left the list.
function show(page, address) {
  const place = rows().indexOf(currentRow());
  document.body.replaceWith(page.body);
  history.replaceState(null, "", address);
  prepare();
  if (place >= 0) moveTo(rows()[place] ?? rows().at(-1));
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

// Events

function onKey(event) {
  const field = event.target.closest('input:not([type="checkbox"]), textarea, select');
  if (field && event.key === "Escape") return field.blur();
  if (field && event.key === "Enter" && (event.ctrlKey || event.metaKey)) return field.form.requestSubmit();
  if (field || event.ctrlKey || event.metaKey || event.altKey) return;
  if (isSending) return event.repeat || keysAhead.push(event);

  const inList = one("#findings") && { j: () => move(1), k: () => move(-1), x: pickCurrent }[event.key];
  const control = all("[data-key]").find((each) => each.dataset.key === event.key);
  if (!inList && !control) return;
  event.preventDefault();
  if (inList) return inList();
  if (control.closest("#several") && !picked().length) pickCurrent();
  if (control.matches("input, textarea")) control.focus();
  else control.click();
}

function prepare() {
  dropNoticeFromAddress();
  hideNoticeLater();
  showAges();
  countPicked();
}

document.addEventListener("keydown", onKey);
document.addEventListener("click", ({ target }) => target.dataset.copy && copy(document.getElementById(target.dataset.copy)));
document.addEventListener("change", ({ target }) => {
  if (target.matches("#filters select")) applyFilters(target.form);
  if (target.id === "pick-all") for (const box of boxes()) box.checked = target.checked;
  countPicked();
});
document.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target.matches("#filters")) applyFilters(event.target);
  else send(event.target, event.submitter);
});

prepare();
moveTo(rows().find((row) => `#${row.id}` === location.hash));
if (!one("[data-static]")) setInterval(refresh, REFRESH_MILLISECONDS);
