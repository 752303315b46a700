// Sorting, filtering and paging of tables, links to folded parts, and downloads. It never builds markup.
"use strict";

const filters = [];

for (const box of document.querySelectorAll(".table")) {
  const body = box.querySelector("tbody");
  const controls = box.querySelector(".controls");
  const filter = box.querySelector("input");
  const headings = [...box.querySelectorAll("th")];
  const size = Number(box.dataset.page);
  let rows = [...body.rows];
  let first = 0;

  const show = () => {
    const wanted = filter?.value.trim().toLowerCase();
    const words = (cell) => `${cell.textContent} ${cell.title}`;
    const text = (row) => (row.words ??= [...row.cells].map(words).join(" ").toLowerCase());
    const matches = wanted ? rows.filter((row) => text(row).includes(wanted)) : rows;
    const page = matches.slice(first, first + size);
    for (const row of page) row.hidden = false;
    body.replaceChildren(...page);
    if (!controls) return;
    const [previous, next] = controls.querySelectorAll("button");
    previous.disabled = first === 0;
    next.disabled = first + size >= matches.length;
    controls.querySelector("output").textContent = page.length
      ? `${first + 1}–${first + page.length} of ${matches.length}`
      : "No match";
  };

  const sort = (heading, column) => {
    const numeric = rows.some((row) => "v" in row.cells[column].dataset);
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
    const key = (cell) => (numeric ? Number(cell.dataset.v ?? -Number.MAX_VALUE) : cell.textContent);
    const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    rows = rows
      .map((row) => [key(row.cells[column]), row])
      .sort(([a], [b]) => (descending ? compare(b, a) : compare(a, b)))
      .map(([, row]) => row);
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    first = 0;
    show();
  };

  headings.forEach((heading, column) => heading.addEventListener("click", () => sort(heading, column)));
  // Anywhere in a row leads where its link does.
  body.addEventListener("click", ({ target }) => {
    if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a")?.click();
  });
  if (controls) {
    controls.hidden = false;
    // The page restores a filter itself. A browser would fill the box later, and leave the rows as they were.
    filter.value = history.state?.filters?.[filters.length] ?? "";
    filters.push(filter);
    filter.addEventListener("input", () => {
      first = 0;
      show();
    });
    filter.addEventListener("change", remember);
    for (const button of controls.querySelectorAll("button")) {
      button.addEventListener("click", () => {
        first += size * Number(button.dataset.step);
        show();
      });
    }
    addEventListener("pageshow", show);
    show();
  }
}

function remember() {
  history.replaceState({ filters: filters.map((filter) => filter.value) }, "");
}
addEventListener("beforeunload", remember);

// A link to a folded part unfolds it, and one to a table may fill in its filter.
function unfold(hash, wanted) {
  const target = document.getElementById(hash?.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
  const filter = wanted === undefined ? null : target?.querySelector("input");
  if (filter) {
    filter.value = wanted;
    filter.dispatchEvent(new Event("input"));
  }
}
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a:not([download])");
  unfold(link?.hash, link && "filter" in link.dataset ? link.textContent : undefined);
});
addEventListener("hashchange", () => unfold(location.hash));
unfold(location.hash);

// A drawing needs nothing of the page, so its own markup is its file.
for (const link of document.querySelectorAll(".save")) {
  const plot = link.parentElement.querySelector(".plot");
  const name = link.closest("figure")?.querySelector("figcaption").textContent ?? plot.ariaLabel;
  link.href = "data:image/svg+xml;charset=utf-8," + encodeURIComponent(new XMLSerializer().serializeToString(plot));
  link.download = name.toLowerCase().replace(/[^a-z0-9._]+/g, "-").slice(0, 60).replace(/^[-.]+|[-.]+$/g, "") + ".svg";
  link.ariaLabel = `Download SVG: ${name}`;
  link.hidden = false;
}
