// In the static site, the list holds every finding. This selects, sorts and pages them by the address, as the server would.
"use strict";

(() => {
  const table = document.querySelector("#findings");
  if (!table) return;
  const given = new URLSearchParams(location.search);
  const form = document.querySelector("#filters");
  const pager = document.querySelector(".pager");
  const wanted = (name) => given.get(name) ?? "";
  const addressWith = (changes) =>
    `?${new URLSearchParams(Object.entries({ ...Object.fromEntries(given), page: "", ...changes }).filter(([, value]) => value))}`;

  const words = wanted("q").toLowerCase().match(/[^\s"]+/g) ?? [];
  const textOf = (row) => [`#${row.id}`, row.title, row.note, ...row.op, ...row.type].join(" ").toLowerCase();
  const openStatuses = document.querySelector("[data-open]").dataset.open.split(" ");
  const hasStatus = (row, status) => !status || (status === "open" ? openStatuses : [status]).includes(row.status);
  const hasTheRest = (row) =>
    words.every((word) => textOf(row).includes(word)) &&
    ["impact", "kind", "target", "type", "op", "release", "campaign", "known"].every((name) => !wanted(name) || [row[name]].flat().includes(wanted(name)));
  const orders = {
    newest: (a, b) => b.first.localeCompare(a.first) || b.id - a.id,
    oldest: (a, b) => a.first.localeCompare(b.first) || a.id - b.id,
    "last-seen": (a, b) => b.last.localeCompare(a.last) || b.id - a.id,
    hits: (a, b) => b.hits - a.hits || a.id - b.id,
    title: (a, b) => a.title.localeCompare(b.title) || a.id - b.id,
  };

  const rows = [...table.tBodies[0].rows].map((element) => ({ element, ...JSON.parse(element.dataset.row) })).filter(hasTheRest);
  const selected = rows.filter((row) => hasStatus(row, wanted("status"))).sort(orders[wanted("sort")] ?? (() => 0));
  const size = Number(pager.dataset.size);
  const lastPage = Math.max(1, Math.ceil(selected.length / size));
  const page = Math.min(Math.max(1, parseInt(wanted("page")) || 1), lastPage);
  const start = (page - 1) * size;
  const shown = selected.slice(start, start + size);

  table.tBodies[0].replaceChildren(...shown.map((row) => row.element));
  table.hidden = pager.hidden = !shown.length;
  document.querySelector("#no-match").hidden = shown.length > 0;
  pager.firstElementChild.textContent = `${start + 1} to ${start + shown.length} of ${selected.length}`;
  Object.assign(pager.querySelector('[rel="prev"]'), { href: addressWith({ page: page - 1 }), hidden: page === 1 });
  Object.assign(pager.querySelector('[rel="next"]'), { href: addressWith({ page: page + 1 }), hidden: page === lastPage });
  for (const field of form.elements) field.value = wanted(field.name);
  for (const tab of document.querySelectorAll("[data-status]")) {
    const status = tab.dataset.status;
    tab.href = addressWith({ status });
    tab.ariaCurrent = status === wanted("status") ? "page" : null;
    tab.firstElementChild.textContent = rows.filter((row) => hasStatus(row, status)).length;
  }
})();
