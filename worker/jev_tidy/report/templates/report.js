// The filter over each list of calls. Without it the page is whole, with every row shown.
const filters = [...document.querySelectorAll(".calls")].map(filterOf);

function filterOf(section) {
  const form = section.querySelector("form");
  const list = section.querySelector(".rows");
  const rows = [...list.querySelectorAll("details")];
  let texts;

  function apply() {
    const [typed, outcome, pass] = new FormData(form).values();
    const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) texts ??= rows.map(searchable);
    const found = rows.filter((row, at) => {
      const states = [...row.querySelectorAll(".state")];
      const state = states.findLast((it) => !pass || it.dataset.pass === pass)?.dataset;
      for (const part of row.querySelectorAll("[data-pass]")) part.hidden = part.dataset.pass !== state?.pass;
      const fits = state && (!outcome || state.outcome === outcome);
      row.hidden = !fits || !words.every((word) => texts[at].includes(word));
      return !row.hidden;
    });
    list.scrollTop = 0;
    form.querySelector("output").value = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  }

  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  apply();
  return { section, form, apply };
}

// Only the session's own text: captions, reasons and the marks in excerpts and folds would match in every row.
function searchable(row) {
  const own = (node) => (node.nodeName === "INS" ? "\n" : node.textContent);
  const parts = [...row.querySelectorAll("code, .input, .original, .id")];
  return parts.map((part) => [...part.childNodes].map(own).join("").toLowerCase()).join("\n");
}

// An address names a place, and after a slash perhaps a pass. The filter or a closed session may hide that place.
function follow({ hash }) {
  const [id, pass = ""] = hash.slice(1).split("/");
  const target = document.getElementById(id);
  const filter = filters.find(({ section }) => section.contains(target));
  if (!filter) return;
  filter.form.reset();
  filter.form.elements.pass.value = pass;
  filter.apply();
  for (let it = target; it; it = it.parentElement) it.open = true;
  target.scrollIntoView();
  target.focus();
}

// The highest first, and at a second press the lowest.
function sortBy(button) {
  const buttons = [...button.parentNode.children];
  const sign = button.dataset.arrow === "↓" ? 1 : -1;
  for (const it of buttons) it.dataset.arrow = "";
  button.dataset.arrow = sign < 0 ? "↓" : "↑";
  const cell = (row) => row.firstElementChild.children[buttons.indexOf(button)];
  const compare = (a, b) =>
    a.dataset.value - b.dataset.value ||
    a.dataset.alone - b.dataset.alone ||
    a.textContent.localeCompare(b.textContent);
  const rows = [...document.querySelectorAll(".session")].sort((a, b) => sign * compare(cell(a), cell(b)));
  button.closest(".sessions").append(...rows);
}

document.addEventListener("click", (event) => {
  if (event.target.matches(".head > button")) sortBy(event.target);
  const link = event.target.closest("a");
  if (link) follow(link);
});
addEventListener("hashchange", () => follow(location));
follow(location);
