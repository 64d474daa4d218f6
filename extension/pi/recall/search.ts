// Finds a pattern in a text and quotes the lines around it, as `grep -n -C` would.

import { runInNewContext } from "node:vm";
import { wholeCharacter } from "./pages.ts";

const CONTEXT_LINES = 2;
/** Of a longer line, such as minified JSON, this much is quoted on each side of a match. */
const SIDE_CHARS = 200;
/** pi is frozen while a search runs. */
const REGEX_SECONDS = 2;

export function patternOf(query: string, isRegex: boolean): RegExp {
  if (!isRegex) return new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu");
  // Unicode mode refuses escapes that models often write, such as `\-`, so it is used only where it is needed.
  return new RegExp(query, /\\[pPu]\{/.test(query) ? "gimu" : "gim");
}

/** Only the engine's own timeout can stop a regex that backtracks without end. */
export function withinTime<T>(search: () => T): T {
  try {
    return runInNewContext("search()", { search }, { timeout: REGEX_SECONDS * 1000 });
  } catch (error) {
    if ((error as { code?: string }).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
    throw new Error(`The regex took over ${REGEX_SECONDS} s. Simplify it, or narrow the search with id or path.`);
  }
}

/** A match may span lines. The text is searched only as far as lines are taken. */
export function* quoteMatches(text: string, pattern: RegExp, firstNumber: number): Generator<string> {
  if (text.search(pattern) < 0) return;
  const matches = text.matchAll(pattern);
  let match = matches.next().value;
  let waiting: string[] = [];
  let lastMatched: number | undefined;
  let start = 0;

  for (const [index, line] of text.split("\n").entries()) {
    const next = start + line.length + 1;
    const spans: [number, number][] = [];
    while (match && match.index < next) {
      const end = match.index + match[0].length;
      const [from, to] = [Math.max(0, match.index - start - SIDE_CHARS), end - start + SIDE_CHARS];
      const last = spans.at(-1);
      if (last && from <= last[1]) last[1] = to;
      else spans.push([from, to]);
      if (end > next) break;
      match = matches.next().value;
    }
    start = next;

    const quoted = `${index + firstNumber}${spans.length > 0 ? ":" : "-"} ${clip(line, spans)}`;
    if (spans.length > 0) {
      if (lastMatched !== undefined && index - lastMatched > 2 * CONTEXT_LINES + 1) yield "--";
      yield* [...waiting, quoted];
      waiting = [];
      lastMatched = index;
    } else if (lastMatched !== undefined && index - lastMatched <= CONTEXT_LINES) {
      yield quoted;
    } else if (match) {
      waiting = [...waiting, quoted].slice(-CONTEXT_LINES);
    } else {
      return;
    }
  }
}

function clip(line: string, spans: [number, number][]): string {
  if (line.length <= 2 * SIDE_CHARS) return line;
  const kept: [number, number][] = spans.length > 0 ? spans : [[0, SIDE_CHARS]];
  const parts = kept.map(([from, to]) => line.slice(wholeCharacter(line, from), wholeCharacter(line, to)));
  return `${kept[0]?.[0] ? "…" : ""}${parts.join("… …")}${(kept.at(-1)?.[1] ?? 0) < line.length ? "…" : ""}`;
}
