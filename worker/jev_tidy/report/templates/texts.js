// Long texts, dressed when their row is opened: line numbers, a fold's parts, and the words searched for.
// Lines that came with their own markup would make the file several times larger.
// The gaps of a stored cut may name line numbers, as in "[… lines 2-36]".
const GAP = /^\[…(?: (?:lines? )?(?:\d+-)?(\d+)\]$| [^\]]*\]$|\]$)/;
const USER = /^## User(?: \(.*\))?$/;
const HEADING =
  /^## (?:(?:Assistant|User's shell|\d{4}-\d\d-\d\d)$|(?:Extension|Skill) .* \(id=\S+\)$|Summary (?:by )?\(?a model|Where the work stands, )/;
const STORED_HEADING = /^## (?:Files (?:under edit|changed$|read$)|The text of files)/;

// biome-ignore lint/correctness/noUnusedVariables: report.js follows in the same script
function dress(row, pattern) {
  const texts = [...row.querySelectorAll("pre")];
  if (!row.dataset.dressed) {
    row.dataset.dressed = "yes";
    const [original, digest, record] = ["[data-first]", ".digest", ".record"].map((it) => row.querySelector(it));
    if (original?.firstChild) number(original, digest);
    if (record) outline(record);
    texts.filter((text) => text.scrollHeight > text.clientHeight).forEach(clip);
  }
  for (const text of texts) {
    const first = mark(text, pattern);
    if (first) text.scrollTop += first.getBoundingClientRect().top - text.getBoundingClientRect().top - 40;
  }
}

// On a phone, a box that scrolls would catch the swipe that was meant for the page.
function clip(text) {
  const button = Object.assign(document.createElement("button"), { className: "all", textContent: "Show all" });
  button.onclick = () => {
    button.textContent = text.classList.toggle("whole") ? "Show less" : "Show all";
  };
  text.before(button);
}

// Puts each line in an element of its own, with its number.
function lines(pre, first = 1) {
  const parts = document.createDocumentFragment();
  let number = first;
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

// A line of the digest gets the number that it has in the original, where it is tinted.
function number(original, digest) {
  const source = lines(original, Number(original.dataset.first));
  const plain = (line) => line?.textContent.trimEnd();
  for (const line of source) line.dataset.number = line.number;
  for (const pre of digest ? [original, digest] : [original]) {
    pre.classList.add("numbered");
    pre.style.setProperty("--digits", String(source.at(-1)?.number ?? 1).length);
  }
  const passages = [{ after: 0, lines: [] }];
  for (const line of digest ? lines(digest) : []) {
    const gap = GAP.exec(plain(line));
    if (gap || (line.number === 1 && /^\[(cx-)?jev-tidy /.test(plain(line)))) {
      line.className = "gap";
      passages.push({ after: Number(gap?.[1] ?? 0), lines: [] });
    } else passages.at(-1).lines.push(line);
  }
  const texts = source.map(plain);
  let at = 0;
  for (const { after, lines } of passages.filter((it) => it.lines.length)) {
    const wanted = lines.map(plain);
    const fits = (start) => source[start].number > after && wanted.every((text, n) => texts[start + n] === text);
    let start = at;
    while (start < source.length && !fits(start)) start++;
    if (start === source.length) continue;
    lines.forEach((line, n) => {
      line.dataset.number = source[start + n].number;
      source[start + n].className = "stayed";
    });
    at = start + lines.length;
  }
}

function outline(record) {
  // Folds of releases 0.2 and 0.3 have no margin for the model's words, and end with the text of files.
  const hasFiles = !/^.* starts with > /.test(record.textContent);
  let isUser = false;
  let lastTyped = 0;
  for (const line of lines(record)) {
    const text = line.textContent.trimEnd();
    const isKnown = USER.test(text) || HEADING.test(text) || (hasFiles && STORED_HEADING.test(text));
    const isHeading = isKnown && line.number > lastTyped;
    if (isHeading) {
      isUser = USER.test(text);
      // A message with headings of its own says how long it is.
      lastTyped = line.number + Number(/next (\d+) lines, headings included/.exec(text)?.[1] ?? 0);
    }
    line.classList.toggle("user", isUser);
    line.classList.toggle("heading", isHeading || (!isUser && text.startsWith("### ")));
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
  // A match may run from one node into the next, as from a tool's name into its path.
  const matches = [
    ...nodes
      .map((node) => node.data)
      .join("")
      .matchAll(pattern),
  ].slice(0, 2000);
  let [offset, next] = [0, 0];
  for (let node of nodes) {
    const stop = offset + node.length;
    for (; next < matches.length && matches[next].index < stop; next++) {
      const end = matches[next].index + matches[next][0].length;
      const start = Math.max(offset, matches[next].index);
      const found = node.splitText(start - offset);
      offset = Math.min(end, stop);
      node = found.splitText(offset - start);
      const marked = document.createElement("mark");
      found.replaceWith(marked);
      marked.append(found);
      if (end > stop) break;
    }
    offset = stop;
  }
  return element.querySelector("mark");
}
