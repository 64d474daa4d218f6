// Finds a literal in a text and quotes the lines around it, as `grep -n -C` would.

import { wholeCharacter } from "./pages.ts";

const CONTEXT_LINES = 2;
/** Of a longer line, such as minified JSON, this much is quoted on each side of the match. */
const SIDE_CHARS = 200;

/** Empty if there is no match. A query may span lines. */
export function quoteMatches(text: string, query: string): string[] {
  let at = text.indexOf(query);
  if (at < 0) return [];
  const lines = text.split("\n");
  const matchColumns = new Map<number, number>();
  let start = 0;
  let matchEnd = 0;
  for (const [index, line] of lines.entries()) {
    const next = start + line.length + 1;
    if (start < matchEnd) matchColumns.set(index, 0);
    if (at >= 0 && at < next) {
      matchColumns.set(index, at - start);
      matchEnd = at + query.length;
      at = text.indexOf(query, next);
    }
    start = next;
  }

  const quoted: string[] = [];
  let unquoted = 0;
  for (const match of matchColumns.keys()) {
    const first = Math.max(unquoted, match - CONTEXT_LINES);
    if (quoted.length > 0 && first > unquoted) quoted.push("--");
    unquoted = Math.min(lines.length, match + CONTEXT_LINES + 1);
    for (let index = first; index < unquoted; index++) {
      const column = matchColumns.get(index);
      quoted.push(
        `${index + 1}${column === undefined ? "-" : ":"} ${clip(lines[index] ?? "", column ?? 0, query.length)}`,
      );
    }
  }
  return quoted;
}

function clip(line: string, column: number, matchChars: number): string {
  if (line.length <= 2 * SIDE_CHARS + matchChars) return line;
  const from = wholeCharacter(line, Math.max(0, column - SIDE_CHARS));
  const to = wholeCharacter(line, column + matchChars + SIDE_CHARS);
  return `${from > 0 ? "…" : ""}${line.slice(from, to)}${to < line.length ? "…" : ""}`;
}
