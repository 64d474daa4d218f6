// Finds the marks in what a tool call could write, however its arguments carry the text.

import { GAP_PATTERN, NOTE_PATTERN, QUOTE } from "../protocol.ts";

export interface WrittenMark {
  /** A gap mark, or a note to the end of its line. */
  text: string;
  isNote: boolean;
  /** Whether it becomes a line of its own or, for a note, starts one. */
  alone: boolean;
  before: string;
  after: string;
}

/** How much of the text on each side of a mark is compared with the digest. */
const SIDE_CHARS = 300;
const MARK = new RegExp(`(${NOTE_PATTERN})|${GAP_PATTERN}`, "g");
const ANY_MARK = new RegExp(MARK.source);

const OLD_FIELD = /^(?:old|search|find|original|before)/i;
const SEARCH_FIELD = /^(?:pattern|query|regex|q)$/i;
const SHELL_FIELD = /^(?:command|cmd|script)s?$/i;
const SEARCH_COMMAND =
  /(?:^|[;&|(]|\b(?:git|xargs|if|-exec) )[ \t!]{0,8}(?:[ef]?grep|rg|ag|ack|findstr|Select-String) (?:'[^'\n]*'|"[^"\n]*"|[^'"\n;&|])*/gm;
const PATCH = /^(?:@@|\*\*\* Begin Patch)/m;

/** Indentation, a patch's `+`, a fold's quoting, or a line's number. */
const MARGIN = new RegExp(`^[\\s+>\\${QUOTE}]*(?:\\d+[:\\t|]\\s*)?$`);
const PRINTS = /\b(?:echo|printf)\b/;
const STRING_OR_COMMENT_START = /(?:["'`]|^\s*(?:#|\/\/|\/\*|--|<!--))\s*$/;
const STRING_OR_COMMENT_END = /^\s*(?:$|\\?["'`]|\*\/|-->)/;

/** Leaves out a gap mark inside a sentence, and any mark that is only searched for or that the file has already. */
export function writtenMarks(value: unknown, field = ""): WrittenMark[] {
  if (typeof value === "string") return marksIn(value, field);
  if (!value || typeof value !== "object") return [];
  if (Array.isArray(value)) {
    const isLines = value.every((each) => typeof each === "string");
    if (isLines) return marksIn(value.join(SHELL_FIELD.test(field) ? " " : "\n"), field);
    return value.flatMap((each) => writtenMarks(each, field));
  }
  const fields = Object.entries(value);
  const marksOf = (old: boolean) =>
    fields.flatMap(([name, each]) => (isOld(name, each) === old ? writtenMarks(each, name) : []));
  const marks = marksOf(false);
  if (marks.length === 0) return marks;
  const replaced = Map.groupBy(marksOf(true), (mark) => mark.text);
  return marks.filter((mark) => !replaced.get(mark.text)?.pop());
}

function isOld(name: string, value: unknown): boolean {
  return OLD_FIELD.test(name) && typeof value === "string";
}

function marksIn(raw: string, field: string): WrittenMark[] {
  let text = raw.replace(/\\{1,4}(?:u2026|xe2\\{1,4}x80\\{1,4}xa6|342\\{1,4}200\\{1,4}246)/gi, "…");
  if (!ANY_MARK.test(text) || (SEARCH_FIELD.test(field) && !text.includes("\n"))) return [];
  const isShell = SHELL_FIELD.test(field);
  if (isShell) text = text.replace(SEARCH_COMMAND, "");
  text = text.replace(/\\{1,4}[nr]/g, "\n").replace(/\\{1,4}t/g, "\t");
  const isPatch = PATCH.test(text);
  const redirects = isShell && /[>|]/.test(text);

  const marks: WrittenMark[] = [];
  for (const match of text.matchAll(MARK)) {
    const end = match.index + match[0].length;
    const before = text.slice(Math.max(0, match.index - SIDE_CHARS), match.index);
    const after = text.slice(end, end + SIDE_CHARS);
    const left = before.slice(before.lastIndexOf("\n") + 1);
    const right = after.split("\n", 1)[0] ?? "";
    // A patch's context and removed lines are in the file already, and an escaped bracket is part of a pattern.
    if ((isPatch && /^[- ]\s*$/.test(left)) || left.endsWith("\\")) continue;
    const isNote = match[1] !== undefined;
    const inMargin = MARGIN.test(left);
    const starts = inMargin || STRING_OR_COMMENT_START.test(left);
    const printed = redirects && (inMargin || (PRINTS.test(before) && starts));
    if (!isNote && !(starts && STRING_OR_COMMENT_END.test(right))) continue;
    marks.push({ text: match[0], isNote, alone: printed || (inMargin && (isNote || !right.trim())), before, after });
  }
  return marks;
}
