// Marks and notes. What a key means is settled when it is pressed, by what the page shows. Replies only update text.
"use strict";

const MARKS_KEY = "lpfuzz marks";

// One request at a time, in the order of the keys.
let sending = Promise.resolve();
let unanswered = 0;
let refused = 0;
let keysPressed = 0;

// Only this tab's, so that `u` cannot undo what someone else did. One that changed nothing is "".
const ownMarks = () => JSON.parse(sessionStorage.getItem(MARKS_KEY) ?? "[]");
const keepMarks = (changes) => sessionStorage.setItem(MARKS_KEY, JSON.stringify(changes));

// `giveBack` gets whether the user has gone on meanwhile. Then the next reply must not wipe the refusal out.
function inTurn(work, giveBack = () => {}, note = "") {
  const keysBefore = keysPressed;
  unanswered += 1;
  sending = sending
    .then(work)
    .catch((error) => {
      const reason = error instanceof TypeError ? "The dashboard does not answer. Is `lpfuzz dashboard` still running?" : error.message;
      const hasGoneOn = unanswered > 1 || keysPressed > keysBefore;
      refused += 1;
      giveBack(hasGoneOn);
      if (!hasGoneOn) return say(reason, true);
      one("#refusals").hidden = false;
      one("#refusals").prepend(Object.assign(document.createElement("p"), { textContent: note ? `${reason} Not saved: ${note}` : reason }));
    })
    .finally(() => (unanswered -= 1));
}

async function post(address, body) {
  body.set("back", location.pathname + location.search);
  const response = await fetch(address, { method: "POST", body });
  const page = await parsed(response);
  if (!response.ok) throw new Error(page.querySelector("#problem")?.textContent ?? response.statusText);
  const change = page.querySelector("#notice button")?.value;
  showReply(page);
  return change;
}

async function postMark(form, body) {
  let change;
  try {
    change = await post(form.action, body);
  } finally {
    keepMarks([...ownMarks(), change ?? ""]);
  }
}

// A row stays where it is, even if it has left the selection, so that nothing moves under the cursor.
function showReply(page) {
  for (const fresh of page.querySelector("#changed")?.content.querySelectorAll("tr") ?? []) {
    const row = document.getElementById(fresh.id);
    for (const part of row ? [".details", ".standing"] : []) row.querySelector(part).replaceWith(fresh.querySelector(part));
    if (row) row.dataset.status = fresh.dataset.status;
  }
  for (const part of all("[data-triage]")) part.replaceWith(page.getElementById(part.id) ?? part);
  for (const field of all("#triage [data-field]")) {
    const saved = page.querySelector(`#triage [name="${field.name}"]`).defaultValue;
    if (field.name === "note") savedNote = saved;
    // One that is being edited keeps the text that the edit began from.
    if (field.value === field.defaultValue) field.value = field.defaultValue = saved;
  }
  hideNoticeLater();
  showAges();
}

// On a finding's page

// A note may replace any that this tab has shown or written, and no other.
let savedNote = one("#note")?.defaultValue;
const seenNotes = new Set();

function markShown(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const former = new Map();
  for (const field of form.querySelectorAll("[data-field]")) {
    const isSent = field.name !== "duplicate_of" || ["", "duplicate"].includes(button?.value ?? "");
    // A field that was not edited must not undo what was saved from another tab.
    if (isSent && field.value !== field.defaultValue) former.set(field, field.defaultValue);
    else if (field.name !== "duplicate_of" || button?.value !== "duplicate") body.delete(field.name);
  }
  const base = one("#note").defaultValue;
  seenNotes.add(base).add(one("#note").value.trim());
  for (const field of former.keys()) field.defaultValue = field.value;
  document.activeElement.blur();
  inTurn(
    () => {
      if (body.has("note")) body.set("former_note", seenNotes.has(savedNote) ? savedNote : base);
      return postMark(form, body);
    },
    () => former.forEach((text, field) => Object.assign(field, { defaultValue: text, value: field.value })),
  );
}

// In the list

// The finding that the bar was opened for, and by finding the notes that were begun and left.
let openFor = null;
const drafts = new Map();

const boxes = () => all('[form="several"][name="id"]');
const picked = () => boxes().filter((box) => box.checked);
const aimedAt = () => (picked().length ? picked() : [...(currentRow()?.querySelectorAll("input") ?? [])]);

function showAim() {
  if (!one("#aim")) return;
  const [count, aimed] = [picked().length, aimedAt()];
  // What was begun for one finding must not pass to another.
  if (openFor && (count > 1 || aimed[0]?.value !== openFor)) closeBar();
  one("#aim").textContent = aimed.length === 1 ? `Finding ${aimed[0].value}` : `${count} selected`;
  one("#pick-all").checked = count > 0 && count === boxes().length;
  one("#pick-all").indeterminate = count > 0 && count < boxes().length;
}

function hasVisibleAim() {
  if (picked().length) return true;
  const place = currentRow()?.getBoundingClientRect();
  if (place && place.bottom > 0 && place.top < innerHeight) return true;
  moveTo(currentRow());
  say(place ? "The cursor was out of sight, so nothing was marked." : "Move to a finding first, with j or Tab.", true);
  return false;
}

function openBar(number) {
  one("#several").classList.add("open");
  openFor = picked().length ? null : number;
  if (drafts.has(openFor)) one('#several [name="note"]').value = drafts.get(openFor);
  drafts.delete(openFor);
}

function closeBar() {
  const note = one('#several [name="note"]').value;
  if (openFor && note.trim()) drafts.set(openFor, note);
  for (const field of all("#several [data-field]")) field.value = "";
  one("#several").classList.remove("open");
  openFor = null;
}

function backToCursor() {
  document.activeElement.blur();
  currentRow()?.querySelector(".title").focus({ preventScroll: true });
}

// A key sends only its status. The fields go with the bar's own buttons.
function markListed(form, button, isByKey) {
  const body = new URLSearchParams(isByKey ? { several: "", status: button.value } : new FormData(form, button));
  const ticked = picked();
  body.delete("id");
  for (const box of aimedAt()) body.append("id", box.value);
  for (const box of ticked) box.checked = false;
  if (!isByKey || ticked.length) {
    openFor = null;
    if (!isByKey) closeBar();
    backToCursor();
  }
  showAim();
  const giveBack = (hasGoneOn) => {
    if (hasGoneOn) return;
    for (const box of ticked) box.checked = true;
    if (!isByKey) openBar(body.get("id"));
    for (const field of isByKey ? [] : all("#several [data-field]")) field.value = body.get(field.name);
    showAim();
  };
  inTurn(() => postMark(form, body), giveBack, body.get("note"));
}

// On both

function undo(change) {
  inTurn(() => {
    const marks = ownMarks();
    change ??= marks.pop();
    keepMarks(marks.filter((each) => !change || each !== change));
    if (!change) return say(change === "" ? "That mark changed nothing, so there is nothing to undo." : "This tab has made no mark to undo.");
    return post(one("#undo").action, new URLSearchParams({ change }));
  });
}

const hasUnsavedText = () => drafts.size > 0 || all("[data-field]").some((field) => field.value.trim() !== field.defaultValue.trim());

// A note is kept. A number that was left behind would make a duplicate with the next save.
function leaveField(field) {
  for (const number of all('[name="duplicate_of"]')) number.value = number.defaultValue;
  if (field.closest("#several") && !picked().length) closeBar();
  backToCursor();
}

function onTriageKey(control) {
  const form = control.form;
  if (form.matches("#undo")) return undo();
  if (form.matches("#several") && !hasVisibleAim()) return;
  if (control.matches("[data-field]")) {
    if (form.matches("#several")) openBar(aimedAt()[0].value);
    control.focus();
    if (control.name === "note") control.selectionStart = control.value.length;
    else control.select();
  } else if (form.matches("#several")) markListed(form, control, true);
  else markShown(form, control);
}

one("#refusals button")?.addEventListener("click", () => {
  for (const reason of all("#refusals p")) reason.remove();
  one("#refusals").hidden = true;
});
document.addEventListener("change", ({ target }) => {
  if (target.id === "pick-all") for (const box of boxes()) box.checked = target.checked;
  showAim();
});
document.addEventListener("keydown", () => (keysPressed += 1), { capture: true });
document.addEventListener("focusin", showAim);
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.matches("#undo")) undo(submitter.value);
  else if (form.matches("#several")) markListed(form, submitter, false);
  else markShown(form, submitter);
});
showAim();
