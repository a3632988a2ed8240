// What every page shows by itself: notices, ages and live progress. Reading and triage also work without scripts.
"use strict";

const REFRESH_MILLISECONDS = 5000;
const NOTICE_MILLISECONDS = 8000;

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const isServed = () => !one("[data-static]");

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

dropNoticeFromAddress();
hideNoticeLater();
showAges();
if (isServed()) setInterval(refresh, REFRESH_MILLISECONDS);
