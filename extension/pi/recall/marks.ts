// Finds the notes and gap marks that a session has shown the model, and how to know a copy of each.

import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { GAP_PATTERN, HELD_TYPE, type Held, NOTE_PATTERN } from "../../protocol.ts";
import { isFold } from "../branch.ts";
import { type Original, textOf } from "./originals.ts";
import { kindOf, sourceOf, subjectOf } from "./sources.ts";

/** How pi's notes begin: those of `read`, `bash`, a `!` command, `grep`, `find` and `ls`. */
const PI_OPENING = String.raw`(?:Showing (?:lines|last) \d|Line \d+ is \d|\d+ more lines in file|Output truncated\. |\d[\w. ]{1,16} limit reached)`;
const PI_NOTE = String.raw`\[${PI_OPENING}.*\]`;
/** pi's note ends a result, but for the line that says how a command failed. */
const CLOSING_PI_NOTE = new RegExp(String.raw`(?<=^|\n\n)${PI_NOTE}(?=(?:\n\nCommand .*)?$)`);
const PI_NOTE_LINE = new RegExp(`^\\W?${PI_NOTE}$`);
const NOTE_LINE = new RegExp(`^${NOTE_PATTERN}`);
const GAP_LINE = new RegExp(`^${GAP_PATTERN}$`);
const SIGN_OF_MARK = new RegExp(`…|jev-tidy |${PI_OPENING}`);
/** Escaped, or retyped as three dots. Those of a spread or of a stub's body are code. */
const ELLIPSIS = /\\{1,4}(?:u2026|xe2\\{1,4}x80\\{1,4}xa6|342\\{1,4}200\\{1,4}246)|\.\.\.(?=\]| \w)/gi;
/** A line with fewer letters and digits, such as `} else {`, could be from any file. */
const TELLING_CHARS = 8;
/** This much of a note has the numbers or the words that tell it from a mention. */
const COMPARED_CHARS = 30;

interface Excerpt {
  text: string;
  /** What it is a part of. */
  source: string;
  /** Completes "Call tidy_recall with ...". Undefined where the session lacks the text too. */
  recallBy?: string;
}

export interface Mark extends Omit<Excerpt, "text"> {
  line: string;
  /** What the `searchable` form of a copy holds. */
  trace: string;
}

export function mayHoldMark(text: string): boolean {
  return SIGN_OF_MARK.test(text.replace(ELLIPSIS, "…"));
}

/** Returns each mark once for each of its traces. The longest come first, as excerpts can share a short one. */
export function findMarks(branch: SessionEntry[], originals: Original[]): Mark[] {
  const folds = branch.flatMap(foldIn);
  const excerpts = [...originals.flatMap(excerptsOf), ...folds];
  return excerpts.flatMap(marksIn).sort((one, other) => other.trace.length - one.trace.length);
}

/** Returns what the user or a tool gave, without pi's note. The model's own words can hold a copied mark. */
export function realText({ entry, blocks }: Original): string {
  const isModels = entry.type === "message" ? entry.message.role === "assistant" : entry.type !== "custom_message";
  if (isModels) return "";
  return blocks.map((block) => textOf(block).replace(CLOSING_PI_NOTE, "")).join("\n");
}

/** Returns the text squashed whole and then line by line, so that a trace can span lines or be a line of its own. */
export function searchable(text: string): string {
  const lines = text.split(/\n|\\{1,4}n/).map(squash);
  return [lines.join(""), ...lines, ""].join("\n");
}

/** Returns letters, digits and ellipses alone, which no quoting, comment sign or indentation changes. */
export function squash(text: string): string {
  return text.replace(ELLIPSIS, "…").replace(/\\{1,4}[nrt]|[^\p{L}\p{N}…]/gu, "");
}

/** Returns the entry's fold, committed or pending, if it has one. */
function foldIn(entry: SessionEntry): Excerpt[] {
  const isHeld = entry.type === "custom" && entry.customType === HELD_TYPE;
  const held = isHeld ? (entry.data as Held | undefined)?.fold : undefined;
  const text = isFold(entry) ? entry.summary : held?.summary;
  return text ? [{ text, source: "the fold", recallBy: "the id that the fold gives for that text" }] : [];
}

/** Returns what jev-tidy has shown in its place, and pi's note on it. */
function excerptsOf(original: Original): Excerpt[] {
  const piNotes = original.blocks.flatMap(
    (block) => (block.type === "text" && block.text.match(CLOSING_PI_NOTE)) || [],
  );
  const texts = [...original.standIns, ...piNotes];
  if (texts.length === 0) return [];
  const whole = sourceOf(original);
  const source = `the ${kindOf(whole)} (${subjectOf(whole)})`;
  return texts.map((text) => ({ text, source, recallBy: `id=${whole.id}` }));
}

function marksIn({ text, source, recallBy }: Excerpt): Mark[] {
  const lines = text.split("\n").filter((line) => /[\p{L}\p{N}…]/u.test(line));
  return lines.flatMap((line, at) => {
    if (PI_NOTE_LINE.test(line)) return noteTraces(line).map((trace) => ({ line, trace, source }));
    if (NOTE_LINE.test(line)) return noteTraces(line).map((trace) => ({ line, trace, source, recallBy }));
    if (!GAP_LINE.test(line)) return [];
    const ownId = /\bid=[\w.]+/.exec(line)?.[0];
    const traces = gapTraces(lines[at - 1] ?? "", line, lines[at + 1] ?? "");
    return traces.map((trace) => ({ line, trace, source, recallBy: ownId ?? recallBy }));
  });
}

function noteTraces(line: string): string[] {
  const note = squash(line);
  return [note, note.slice(0, COMPARED_CHARS)];
}

/** Anyone may write an ellipsis, but not beside the line that ours had, nor on a line with our very numbers. */
function gapTraces(above: string, line: string, below: string): string[] {
  const gap = squash(line);
  const before = squash(above).slice(-COMPARED_CHARS);
  const after = squash(below).slice(0, COMPARED_CHARS);
  const traces: string[] = [];
  if (before.length >= TELLING_CHARS) traces.push(before + gap);
  if (after.length >= TELLING_CHARS) traces.push(gap + after);
  if (/\d/.test(gap)) traces.push(`\n${gap}\n`);
  return traces;
}
