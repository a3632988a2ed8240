// The cursor in the list of findings.
"use strict";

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

document.addEventListener("focusin", ({ target }) => {
  const row = target.closest("#findings tbody tr");
  if (row) putCursorOn(row);
});
moveTo(rows().find((row) => `#${row.id}` === location.hash));
