// Sorting, filtering and paging of tables. It moves rows that exist, and never builds markup.
"use strict";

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
    const text = (row) => (row.words ??= [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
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
  body.addEventListener("click", (event) => event.target.closest(".name")?.classList.toggle("open"));
  if (controls) {
    controls.hidden = false;
    filter.addEventListener("input", () => {
      first = 0;
      show();
    });
    for (const button of controls.querySelectorAll("button")) {
      button.addEventListener("click", () => {
        first += size * Number(button.dataset.step);
        show();
      });
    }
    show();
  }
}

// A link to a folded part unfolds it.
document.addEventListener("click", (event) => {
  const target = document.getElementById(event.target.closest("a")?.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
});
