// The filter over each list of calls. Without it the page is whole, with every row shown.
const FIELDS = ["words", "outcome", "pass"];
const filters = [...document.querySelectorAll(".calls")].map(filterOf);

function filterOf(section) {
  const form = section.querySelector("form");
  const list = section.querySelector(".rows");
  const rows = [...list.querySelectorAll("details")];
  let texts;

  function apply() {
    const [typed, outcome, pass] = FIELDS.map((name) => form.elements[name].value);
    const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) texts ??= rows.map(searchable);
    const found = rows.filter((row, at) => {
      const outcomes = row.dataset.outcome.split(",");
      const passes = row.dataset.pass.split(",");
      const state = pass ? outcomes[passes.indexOf(pass)] : outcomes.at(-1);
      const fits = state !== undefined && (!outcome || state === outcome);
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

// A link leads to a pass's rows or to one row, which the present filter may hide.
function follow(link) {
  const target = document.querySelector(link.hash);
  const { form, apply } = filters.find(({ section }) => section.contains(target));
  form.reset();
  form.elements.pass.value = link.dataset.pass ?? "";
  apply();
  if (target.matches("details")) target.open = true;
}

// The highest first, and at a second press the lowest.
function sortBy(button) {
  const buttons = [...button.parentNode.children];
  const sign = button.dataset.arrow === "↓" ? 1 : -1;
  for (const it of buttons) it.dataset.arrow = "";
  button.dataset.arrow = sign < 0 ? "↓" : "↑";
  const cell = (row) => row.firstElementChild.children[buttons.indexOf(button)];
  const compare = (a, b) => a.dataset.value - b.dataset.value || a.textContent.localeCompare(b.textContent);
  const rows = [...document.querySelectorAll(".session")].sort((a, b) => sign * compare(cell(a), cell(b)));
  button.closest(".sessions").append(...rows);
}

document.addEventListener("click", (event) => {
  if (event.target.matches(".head > button")) sortBy(event.target);
  const link = event.target.closest("a");
  if (link) follow(link);
});
