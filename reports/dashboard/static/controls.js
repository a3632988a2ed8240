// What keys and clicks do.
"use strict";

const PAUSE_MILLISECONDS = 800;
const TYPING_KEY = "lpfuzz typing";

// Leaving the page

let isLeaving = false;

// Marks that are on their way arrive first. If one is refused, the page stays to say so.
async function leaveFor(address) {
  if (isServed()) {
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

// Keys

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
document.addEventListener("change", ({ target }) => target.matches("#filters select") && applyFilters(target.form));
one("#filters")?.addEventListener("submit", (event) => {
  event.preventDefault();
  applyFilters(event.target);
});
addEventListener("beforeunload", (event) => isServed() && !isLeaving && (unanswered || hasUnsavedText()) && event.preventDefault());
// After Back, the browser would show the filters as they were when the page was left.
addEventListener("pageshow", ({ persisted }) => {
  isLeaving = false;
  if (persisted) one("#filters")?.reset();
});

if (sessionStorage.getItem(TYPING_KEY)) ignoreUntilPause("Keys that were pressed while this page loaded did nothing.");
sessionStorage.removeItem(TYPING_KEY);
