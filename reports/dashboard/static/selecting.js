// The static site has no server. This selects, sorts and pages its findings by the address, as the server would.
"use strict";

(() => {
  const given = new URLSearchParams(location.search);
  const wanted = (name) => given.get(name)?.trim() ?? "";
  const queryWith = (changes) =>
    `?${new URLSearchParams(Object.entries({ ...Object.fromEntries(given), page: "", at: "", ...changes }).filter(([, value]) => value))}`;

  // Of a pasted line, a title holds only the message.
  const phrase = wanted("q").toLowerCase().replace(/^.*\berror: /, "").replace(/( that was explicitly|: %|: ").*/, "").replaceAll('"', "").replace(/\bfp(16|32)\b/g, "f$1");
  const numbers = /^(\d+|(# ?\d+[\s,.;]*)+)$/.test(phrase) ? phrase.match(/\d+/g).map(Number) : [];
  const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\d]+/gu) ?? [];
  const hasWords = (row) => {
    const own = wordsOf([row.title, row.note, ...row.op, ...row.type].join(" "));
    return wordsOf(phrase).every((word) => own.some((each) => each.startsWith(word)));
  };
  const hasText = (row) => !phrase || numbers.includes(row.id) || (!(numbers.length && phrase[0] === "#") && hasWords(row));
  const isHit = (place) => [wanted("hit_in"), wanted("target")].every((name, at) => !name || name === place.split(" ")[at]);
  const hasStatus = (row, status) => !status || (status === "open" ? SITE.openStatuses : [status]).includes(row.status);
  const hasTheRest = (row) =>
    hasText(row) &&
    (!(wanted("hit_in") || wanted("target")) || row.places.some(isHit)) &&
    (!wanted("ids") || wanted("ids").split(",").includes(`${row.id}`)) &&
    ["impact", "kind", "type", "op", "release", "campaign", "known"].every((name) => !wanted(name) || [row[name]].flat().includes(wanted(name)));
  const closeness = (row) => 2 * numbers.includes(row.id) + row.title.toLowerCase().includes(phrase);
  const orders = {
    newest: (a, b) => b.first.localeCompare(a.first) || b.id - a.id,
    oldest: (a, b) => a.first.localeCompare(b.first) || a.id - b.id,
    "last-seen": (a, b) => b.last.localeCompare(a.last) || b.id - a.id,
    hits: (a, b) => b.hits - a.hits || a.id - b.id,
    title: (a, b) => a.title.localeCompare(b.title) || a.id - b.id,
  };
  const sorted = [...SITE.findings].sort(orders[wanted("sort")] ?? ((a, b) => closeness(b) - closeness(a)));
  const selectedWith = (id) => sorted.filter((row) => row.id === id || (hasTheRest(row) && hasStatus(row, wanted("status")))).map((row) => row.id);

  const pager = document.querySelector(".pager");
  const point = (rel, id, href) => Object.assign(pager.querySelector(`[rel="${rel}"]`), { href, hidden: !id });

  function showNeighbours(own) {
    const ids = selectedWith(own);
    const place = ids.indexOf(own);
    for (const [rel, id] of [["prev", ids[place - 1]], ["next", ids[place + 1]]]) point(rel, id, `${id}.html${queryWith({})}`);
    pager.querySelector(".dim").textContent = `${place + 1} of ${ids.length}`;
    pager.firstElementChild.search = queryWith({ at: own });
  }

  function showList(table) {
    const ids = selectedWith();
    const asked = wanted("at") ? Math.floor(ids.indexOf(Number(wanted("at"))) / SITE.pageSize) + 1 : parseInt(wanted("page")) || 1;
    const page = Math.max(1, Math.min(asked, Math.ceil(ids.length / SITE.pageSize)));
    const start = (page - 1) * SITE.pageSize;
    const shown = ids.slice(start, start + SITE.pageSize).map((id) => document.getElementById(`finding-${id}`));
    if (wanted("at")) history.replaceState(null, "", `${queryWith({ page: page > 1 && page })}#finding-${wanted("at")}`);

    table.tBodies[0].replaceChildren(...shown);
    for (const title of table.querySelectorAll(".title")) title.search = queryWith({});
    table.hidden = pager.hidden = !shown.length;
    document.querySelector("#no-match").hidden = shown.length > 0;
    document.querySelector("#morning").hidden = page > 1 || queryWith({}) !== "?";
    document.querySelector("#clear").hidden = queryWith({}) === "?";
    pager.firstElementChild.textContent = `${start + 1} to ${start + shown.length} of ${ids.length}`;
    for (const [rel, id] of [["prev", ids[start - 1]], ["next", ids[start + SITE.pageSize]]]) point(rel, id, queryWith({ at: id }));
    // As defaults, since the form is reset after Back.
    for (const field of document.querySelector("#filters").elements) {
      if (field.matches("input")) field.defaultValue = wanted(field.name);
      for (const option of field.options ?? []) option.defaultSelected = option.value === wanted(field.name);
    }
    for (const label of document.querySelectorAll("[data-narrowed]")) label.hidden = !wanted(label.dataset.narrowed);
    const matching = sorted.filter(hasTheRest);
    for (const tab of document.querySelectorAll(".tabs [data-status]")) {
      const status = tab.dataset.status;
      tab.href = queryWith({ status });
      tab.ariaCurrent = status === wanted("status") ? "page" : null;
      tab.firstElementChild.textContent = matching.filter((row) => hasStatus(row, status)).length;
    }
  }

  if (document.querySelector("#findings")) showList(document.querySelector("#findings"));
  else if (pager?.dataset.finding) showNeighbours(Number(pager.dataset.finding));
})();
