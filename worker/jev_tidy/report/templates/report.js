// The filter over each list of calls. Without it the page is whole, with every row shown.
// Each step of the browser's history holds its own filters, so that Back brings back both the form and its rows.
const FIELDS = ["words", "outcome", "pass"];
const MOST_MARKED_ROWS = 400;
const filters = [...document.querySelectorAll(".calls")].map(filterOf);

function filterOf(section) {
  const form = section.querySelector("form");
  const list = section.querySelector(".rows");
  const rows = [...list.querySelectorAll("details")];
  const filter = { section, form, apply, pattern: null };
  let [texts, order, marked] = [null, rows, []];

  function apply() {
    const [typed, outcome, pass] = FIELDS.map((name) => form.elements[name].value);
    const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) texts ??= rows.map(searchable);
    const found = rows.flatMap((row, at) => {
      const [outcomes, passes] = [row.dataset.outcome.split(" "), row.dataset.pass.split(" ")];
      const fits = outcomes.some((it, n) => (!outcome || it === outcome) && (!pass || passes[n] === pass));
      const rank = fits && words.length ? rankOf(texts[at], words) : 0;
      row.hidden = !fits || rank < 0;
      return row.hidden ? [] : [{ row, rank, at }];
    });
    found.sort((a, b) => a.rank - b.rank);
    // The rows themselves move, so that the Tab key follows the order that the eye sees.
    const wanted = found.map((it) => it.row);
    if (order.filter((row) => !row.hidden).some((row, at) => row !== wanted[at])) {
      order = [...wanted, ...rows.filter((row) => row.hidden)];
      list.append(...order);
    }

    const literals = words
      .toSorted((a, b) => b.length - a.length)
      .map((it) => it.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    filter.pattern = words.length ? new RegExp(literals.join("|"), "gi") : null;
    for (const { row } of marked) markRow(row, null);
    marked = words.length ? found.slice(0, MOST_MARKED_ROWS) : [];
    for (const { row, rank, at } of marked) markRow(row, filter.pattern, rank > 1 && mention(texts[at], words));
    for (const row of wanted) if (row.open) dress(row, filter.pattern);
    list.scrollTop = 0;
    form.querySelector("output").value = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  }

  form.addEventListener("input", () => {
    apply();
    history.replaceState(chosen(), "");
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  return filter;
}

// Captions and the marks at gaps are the same in every row, so they would match anything.
function searchable(row) {
  const text = (selector) =>
    [...row.querySelectorAll(selector)]
      .map((part) => [...part.childNodes].map((node) => (node.nodeName === "INS" ? "\n" : node.textContent)).join(""))
      .join("\n");
  const inside = text("pre");
  const [head, rest] = [text("code, .tag, .why"), `${inside}\n${text("p")}`].map((it) => it.toLowerCase());
  const file = (row.querySelector(".path b")?.nextSibling.data ?? "").trim().toLowerCase().split(/[/\\]/).at(-1);
  return { file, head, input: text(".input").toLowerCase(), rest, inside };
}

// Calls on the file itself, then calls that name the words, then their inputs, then mentions in an output. -1: none.
function rankOf({ file, head, input, rest }, words) {
  const missing = words.filter((word) => !head.includes(word));
  if (!missing.length) {
    const names = words.map((word) => word.split(/[/\\]/).at(-1));
    return names.some((name) => name && (name === file || file.startsWith(`${name}.`))) ? 0 : 1;
  }
  if (missing.every((word) => input.includes(word))) return 2;
  return missing.every((word) => rest.includes(word)) ? 3 : -1;
}

// The line that a closed row was found by.
function mention({ head, rest, inside }, words) {
  const at = rest.indexOf(words.find((word) => !head.includes(word)));
  const start = Math.max(inside.lastIndexOf("\n", at) + 1, at - 40);
  return inside
    .slice(start, at + 100)
    .split("\n")[0]
    .trim();
}

function markRow(row, pattern, line) {
  const summary = row.firstElementChild;
  summary.querySelector("samp")?.remove();
  if (line) summary.appendChild(document.createElement("samp")).textContent = `mentions: ${line}`;
  for (const part of summary.querySelectorAll("code, .why, samp")) mark(part, pattern);
}

function chosen() {
  return filters.map(({ form }) => FIELDS.map((name) => form.elements[name].value));
}

function restore() {
  filters.forEach(({ form, apply }, at) => {
    const values = history.state?.[at] ?? [];
    values.forEach((value, n) => {
      form.elements[FIELDS[n]].value = value;
    });
    apply();
  });
  history.replaceState(chosen(), "");
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-pass]");
  if (!link) return;
  event.preventDefault();
  const at = filters.findIndex(({ section }) => `#${section.id}` === link.hash);
  history.pushState(chosen().with(at, ["", "", link.dataset.pass]), "", link.hash);
  restore();
  filters[at].section.scrollIntoView();
  filters[at].section.focus({ preventScroll: true });
});
document.addEventListener(
  "toggle",
  ({ target }) => {
    if (!target.open || !target.matches(".rows > details")) return;
    dress(target, filters.find(({ section }) => section.contains(target))?.pattern);
  },
  true,
);
for (const row of document.querySelectorAll(".rows > [open]")) dress(row, null);
addEventListener("popstate", restore);
addEventListener("pageshow", restore);
restore();
