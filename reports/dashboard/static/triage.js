// Marks and notes. What a key means is settled when it is pressed, by what the page shows. Replies only update text.
"use strict";

const MARKS_KEY = "lpfuzz marks";

// One request at a time, in the order of the keys. It gives whether the last one was accepted.
let sending = Promise.resolve(true);
let unanswered = 0;

// Only this tab's, so that `u` cannot undo what someone else did.
const ownMarks = () => JSON.parse(sessionStorage.getItem(MARKS_KEY) ?? "[]");
const keepMarks = (changes) => sessionStorage.setItem(MARKS_KEY, JSON.stringify(changes));

function inTurn(work) {
  unanswered += 1;
  sending = sending.then(work).finally(() => (unanswered -= 1)).then(
    () => true,
    (error) => {
      say(error instanceof TypeError ? "The dashboard does not answer. Is `lpfuzz dashboard` still running?" : error.message, true);
      return false;
    },
  );
  return sending;
}

async function post(address, body) {
  body.set("back", location.pathname + location.search);
  const response = await fetch(address, { method: "POST", body });
  const page = await parsed(response);
  if (!response.ok) throw new Error(page.querySelector("#problem")?.textContent ?? response.statusText);
  const change = page.querySelector("#notice button")?.value;
  if (change) keepMarks([...ownMarks(), change]);
  showReply(page);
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
    // One that is being edited keeps the text that the edit began from.
    if (field.value === field.defaultValue) field.value = field.defaultValue = saved;
  }
  hideNoticeLater();
  showAges();
}

// On a finding's page

function markShown(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const former = new Map();
  for (const field of form.querySelectorAll("[data-field]")) {
    const isSent = field.name !== "duplicate_of" || ["", "duplicate"].includes(button?.value ?? "");
    // A field that was not edited must not undo what was saved from another tab.
    if (isSent && field.value !== field.defaultValue) former.set(field, field.defaultValue);
    else if (field.name !== "duplicate_of" || button?.value !== "duplicate") body.delete(field.name);
  }
  for (const [field, text] of former) {
    if (field.name === "note") body.set("former_note", text);
    field.defaultValue = field.value;
  }
  document.activeElement.blur();
  inTurn(() => post(form.action, body)).then((isAccepted) => {
    for (const [field, text] of isAccepted ? [] : former) Object.assign(field, { defaultValue: text, value: field.value });
  });
}

// In the list

const boxes = () => all('[form="several"][name="id"]');
const picked = () => boxes().filter((box) => box.checked);
const aimedAt = () => (picked().length ? picked() : [...(currentRow()?.querySelectorAll("input") ?? [])]);

function showAim() {
  if (!one("#aim")) return;
  const [count, aimed] = [picked().length, aimedAt()];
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

function closeBar() {
  const form = one("#several");
  for (const field of form.querySelectorAll("[data-field]")) field.value = "";
  form.classList.remove("open");
  document.activeElement.blur();
  currentRow()?.querySelector(".title").focus({ preventScroll: true });
}

// A key sends only its status. The fields go with the bar's own buttons.
function markListed(form, button, isByKey) {
  const body = new URLSearchParams(isByKey ? { several: "", status: button.value } : new FormData(form, button));
  const [ticked, keysBefore] = [picked(), keysPressed];
  body.delete("id");
  for (const box of aimedAt()) body.append("id", box.value);
  for (const box of ticked) box.checked = false;
  if (!isByKey) closeBar();
  showAim();
  inTurn(() => post(form.action, body)).then((isAccepted) => {
    if (isAccepted) return;
    if (keysPressed > keysBefore) return body.get("note") && one("#notice").append(` Not saved: ${body.get("note")}`);
    for (const box of ticked) box.checked = true;
    for (const field of isByKey ? [] : form.querySelectorAll("[data-field]")) field.value = body.get(field.name);
    if (!isByKey) form.classList.add("open");
    showAim();
  });
}

function undo(change) {
  inTurn(() => {
    change ??= ownMarks().at(-1);
    if (!change) throw new Error("This tab has made no mark to undo.");
    keepMarks(ownMarks().filter((each) => each !== change));
    return post(one("#undo").action, new URLSearchParams({ change }));
  });
}

function onTriageKey(control) {
  const form = control.form;
  if (form.matches("#undo")) return undo();
  if (form.matches("#several") && !hasVisibleAim()) return;
  if (control.matches("[data-field]")) {
    form.classList.add("open");
    control.focus();
    if (control.matches("textarea")) control.selectionStart = control.value.length;
    else control.select();
  } else if (form.matches("#several")) markListed(form, control, true);
  else markShown(form, control);
}

document.addEventListener("change", ({ target }) => {
  if (target.id === "pick-all") for (const box of boxes()) box.checked = target.checked;
  showAim();
});
document.addEventListener("focusin", showAim);
addEventListener("beforeunload", (event) => unanswered && event.preventDefault());
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.matches("#undo")) undo(submitter.value);
  else if (form.matches("#several")) markListed(form, submitter, false);
  else markShown(form, submitter);
});
showAim();
