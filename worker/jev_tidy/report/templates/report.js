// The filter over each list of calls. Without it the page is whole, with every row shown.
for (const section of document.querySelectorAll(".calls")) {
  const form = section.querySelector("form");
  const rows = [...section.querySelectorAll("details")];
  let texts;

  const filter = () => {
    const words = form.elements.words.value.toLowerCase().split(/\s+/).filter(Boolean);
    const [outcome, pass] = [form.elements.outcome.value, form.elements.pass.value];
    if (words.length) texts ??= rows.map(searchable);
    let shown = 0;
    rows.forEach((row, at) => {
      const matches =
        (!outcome || row.dataset.outcome === outcome) &&
        (!pass || row.dataset.pass === pass) &&
        words.every((word) => texts[at].includes(word));
      row.hidden = !matches;
      shown += matches;
    });
    form.querySelector("output").value = `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  };

  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  filter();
}

// Captions and the marks at gaps are the same in every row, so they would match anything.
function searchable(row) {
  const parts = [...row.querySelectorAll("code, .tag, .why, p, pre")].flatMap((part) => [...part.childNodes]);
  return parts
    .map((node) => (node.nodeName === "INS" ? "" : node.textContent))
    .join("\n")
    .toLowerCase();
}
