// Long texts, dressed when their row is opened: a fold's parts, and the words searched for.
// Lines that came with their own markup would make the file several times larger.
const MOST_MARKS = 2000;
const GAP = /^\[…(?: [^\]]*)?\]$/;
const USER = /^## User(?: \(.*\))?$/;
const HEADING =
  /^## (?:(?:Assistant|User's shell|\d{4}-\d\d-\d\d)$|(?:Extension|Skill) .* \(id=\S+\)$|Summary (?:by )?\(?a model|Where the work stands, )/;

// biome-ignore lint/correctness/noUnusedVariables: report.js follows in the same script
function dress(row, pattern) {
  const record = row.querySelector(".record");
  if (record && !record.querySelector("span")) outline(record);
  for (const text of row.querySelectorAll("pre")) {
    const first = mark(text, pattern);
    if (first) text.scrollTop += first.getBoundingClientRect().top - text.getBoundingClientRect().top - 40;
  }
}

// Puts each line in an element of its own, with its number.
function lines(pre) {
  const parts = document.createDocumentFragment();
  let number = 1;
  for (const node of [...pre.childNodes]) {
    if (node.nodeName === "INS") {
      number += Number(node.dataset.lines);
      parts.append(node);
      continue;
    }
    for (const text of node.data.match(/[^\n]*\n|[^\n]+/g) ?? []) {
      const line = parts.appendChild(document.createElement("span"));
      line.textContent = text;
      line.number = number;
      if (text.endsWith("\n")) number++;
    }
  }
  pre.replaceChildren(parts);
  return [...pre.querySelectorAll("span")];
}

function outline(record) {
  let isUser = false;
  let lastTyped = 0;
  for (const line of lines(record)) {
    const text = line.textContent.trimEnd();
    const isHeading = (USER.test(text) || HEADING.test(text)) && line.number > lastTyped;
    if (isHeading) {
      isUser = USER.test(text);
      // A message with headings of its own says how long it is.
      lastTyped = line.number + Number(/next (\d+) lines, headings included/.exec(text)?.[1] ?? 0);
    }
    line.classList.toggle("user", isUser);
    line.classList.toggle("heading", isHeading);
    line.classList.toggle("gap", GAP.test(text));
  }
}

// Marks what `pattern` matches, in place of the earlier marks. Returns the first.
function mark(element, pattern) {
  const earlier = element.querySelectorAll("mark");
  for (const old of earlier) old.replaceWith(...old.childNodes);
  if (earlier.length) element.normalize();
  if (!pattern) return null;
  const nodes = [];
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) if (!walker.currentNode.parentNode.closest("ins")) nodes.push(walker.currentNode);
  // A word holds no space, so no match runs from one node into the next. Going backwards keeps the offsets true.
  for (const node of nodes) {
    for (const match of [...node.data.matchAll(pattern)].slice(0, MOST_MARKS).reverse()) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      range.surroundContents(document.createElement("mark"));
    }
  }
  return element.querySelector("mark");
}
