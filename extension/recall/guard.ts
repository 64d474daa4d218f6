// Keeps an excerpt from being written into a file as if it were the whole text.

import { existsSync } from "node:fs";
import { basename, extname } from "node:path";
import type { ExtensionAPI, ExtensionContext, SessionEntry, ToolCallEvent } from "@earendil-works/pi-coding-agent";
import { GAP_PATTERN, NOTE_PATTERN, QUOTE } from "../protocol.ts";
import { isFold } from "../worker/branch.ts";
import { RECALL_TOOL } from "./answers.ts";
import { resolvePath, textOnDisk } from "./files.ts";
import { callOf, findOriginals, type Original } from "./originals.ts";
import { wholeText } from "./sources.ts";

const READ_ONLY_TOOLS = new Set(["read", "grep", "find", "ls", RECALL_TOOL]);
const GAP_LINE = new RegExp(`^${GAP_PATTERN}$`);
const NOTE_LINE = new RegExp(`^${NOTE_PATTERN}`);
/** In a fold, a line that is neither quoted nor a mark says what the lines under it are from. */
const BEFORE_HEADING = new RegExp(`\\n(?![[\\${QUOTE}])`);
/** Escaped, or retyped as three dots. Those of a spread or of a stub's body are code. */
const ELLIPSIS = /\\{1,4}(?:u2026|xe2\\{1,4}x80\\{1,4}xa6|342\\{1,4}200\\{1,4}246)|\.\.\.(?=\]| \w)/gi;
/** A line with fewer letters and digits, such as `} else {`, could be from any file. */
const TELLING_CHARS = 8;
const COMPARED_CHARS = 40;
/** An excerpt can hold part of a longer line, such as minified JSON, so that is compared piece by piece. */
const LONG_LINE_CHARS = 200;
/** A model that writes an excerpt back changes some of it. */
const HELD_SHARE = 0.5;
/** A file that was read again may have changed a little since. */
const LOST_SHARE = 0.25;

const OLD_FIELD = /^(?:old|search|find|original|before)/i;
const SEARCH_FIELD = /^(?:pattern|query|regex|q)$/i;
const SHELL_FIELD = /^(?:command|cmd|script)s?$/i;
const PATH_FIELD = /path$|^file(?:_?name)?$/i;
const CONTENT_FIELD = /^(?:contents?|file_?text)$/i;
const SEARCH_COMMAND =
  /(?:^|[;&|(]|\b(?:git|xargs|if|-exec) )[ \t!]{0,8}(?:[ef]?grep|rg|ag|ack|findstr|Select-String) (?:'[^'\n]*'|"[^"\n]*"|[^'"\n;&|])*/gm;
const REDIRECTION = /(?:(>>|\btee -a )|>|\btee )[ \t]*(?:'([^'\n]+)'|"([^"\n]+)"|([^\s;&|<>()]+))/g;
const PATCH = /^(?:@@|\*\*\* Begin Patch)/m;
const PATCHED_FILE = /^\*\*\* (?:(Update)|Add) File: (.+)/gm;

interface Written {
  text: string;
  /** What the call says that the file has already. */
  old: string;
  /** In the order that the call names them. */
  targets: { path: string; isReplaced: boolean }[];
}

type Argument = { field: string; value: string; siblings: string[] };

/** What a cut left of one result, or what a fold has under one heading. */
interface Excerpt {
  text: string;
  /** The call or heading, which names the file if there is one. */
  subject: string;
  /** The text that it quotes, which may have marks of its own. */
  real: string;
  /** Completes "Call tidy_recall with ...". */
  how: string;
}

export function guardFiles(event: ToolCallEvent, ctx: ExtensionContext, pi: ExtensionAPI) {
  if (READ_ONLY_TOOLS.has(event.toolName)) return undefined;
  const { text, old, targets } = writtenBy(event.input);
  const files = targets.map((target) => ({ ...target, path: resolvePath(ctx.cwd, target.path) }));
  const replaced = new Set(files.filter((file) => file.isReplaced && existsSync(file.path)).map((file) => file.path));
  const mayHoldMark = /…|jev-tidy /.test(text.replace(ELLIPSIS, "…"));
  // Nearly every call ends here, without a look at the session.
  if (!mayHoldMark && replaced.size === 0) return undefined;

  const branch = ctx.sessionManager.getBranch();
  const originals = [...findOriginals(branch).values()];
  const excerpts = findExcerpts(branch, originals);
  const block = (fault: string, { how }: Excerpt) => {
    const canRecall = pi.getActiveTools().includes(RECALL_TOOL);
    const remedy = canRecall ? `Call ${RECALL_TOOL} with ${how}, or read the file again` : "Read the file again";
    return { block: true, reason: `${fault} ${remedy}, then write the real content.` };
  };

  const target = files[0]?.path;
  const unquotable = mayHoldMark ? excerpts.filter((excerpt) => !(target && mayQuote(target, excerpt))) : [];
  const copied = unquotable.length > 0 && findMark(unquotable, text, old + ((target && textOnDisk(target)) ?? ""));
  if (copied) {
    const fault = `The new text holds "${copied.mark}", which is jev-tidy's note for text that it cut, not that text.`;
    return block(fault, copied.excerpt);
  }
  for (const path of replaced) {
    const ofFile = excerpts.filter(({ subject }) => subject.includes(basename(path)));
    const file = ofFile.length > 0 && textOnDisk(path);
    const excerpt = file && findWrittenBack(ofFile, text, file, inSight(branch, originals));
    if (excerpt) {
      return block(`You have only an excerpt of ${basename(path)}, and this would delete the lines it lacks.`, excerpt);
    }
  }
  return undefined;
}

function findExcerpts(branch: SessionEntry[], originals: Original[]): Excerpt[] {
  const cuts = originals.flatMap((original) =>
    original.standIns.map((text) => {
      const subject = JSON.stringify(callOf(original)?.arguments ?? "");
      return { text, subject, real: wholeText(original), how: `id=${original.entry.id}` };
    }),
  );
  // A fold has the user's words raw, so a line of theirs can look like one of its marks.
  const prompts = originals.filter(({ entry }) => entry.type === "message" && entry.message.role === "user");
  const real = prompts.map(wholeText).join("\n");
  const passages = branch.filter(isFold).flatMap((fold) => fold.summary.split(BEFORE_HEADING));
  const how = "the id that the fold gives for that text";
  return [...cuts, ...passages.map((text) => ({ text, subject: text.split("\n", 1)[0] ?? "", real, how }))];
}

/** A document may quote an excerpt with its marks, unless that is of a document like it and so may be a copy. */
function mayQuote(path: string, { subject }: Excerpt): boolean {
  const isDocument = /\.(?:md|markdown|rst|adoc)$/i.test(path) || (/\.txt$/i.test(path) && !existsSync(path));
  return isDocument && !subject.includes(extname(path));
}

/** A mark of these excerpts that `text` holds, and that is neither in the real text nor `present` in the file. */
function findMark(excerpts: Excerpt[], text: string, present: string): { mark: string; excerpt: Excerpt } | undefined {
  const [written, writtenLines, kept] = [squash(text), new Set(linesOf(text)), squash(present)];
  let alone: ReturnType<typeof findMark>;
  for (const excerpt of excerpts) {
    const lines = excerpt.text.split("\n").filter((line) => /[\p{L}\p{N}…]/u.test(line));
    const isOurs = (words: string) => !kept.includes(words) && !squash(excerpt.real).includes(words);
    const isCopied = (words: string) => written.includes(words) && isOurs(words);
    for (const [at, line] of lines.entries()) {
      // A note's first clause has the numbers or the words that tell it from a mention.
      const clause = NOTE_LINE.exec(line)?.[0].split(/[;\].]/, 1)[0];
      if (clause && isCopied(squash(clause))) return { mark: clause, excerpt };
      if (!GAP_LINE.test(line)) continue;
      const gap = squash(line);
      const above = squash(lines[at - 1] ?? "").slice(-COMPARED_CHARS);
      const below = squash(lines[at + 1] ?? "").slice(0, COMPARED_CHARS);
      const pairs = [above + gap, gap + below].filter((pair) => pair.length >= gap.length + TELLING_CHARS);
      if (pairs.some(isCopied)) return { mark: line, excerpt };
      // Anyone may write a bare ellipsis, but not with our very numbers. Excerpts can share those, so the search goes on.
      if (/\d/.test(gap) && writtenLines.has(gap) && isOurs(gap)) alone ??= { mark: line, excerpt };
    }
  }
  return alone;
}

/** The excerpt whose lines of `file` are in `text`, while the file's other lines are neither there nor `seen`. */
function findWrittenBack(excerpts: Excerpt[], text: string, file: string, seen: string): Excerpt | undefined {
  const [written, known] = [new Set(linesOf(text)), new Set(linesOf(seen))];
  const lines = [...new Set(linesOf(file))];
  return excerpts.findLast((excerpt) => {
    const quoted = new Set(linesOf(excerpt.text));
    const shown = lines.filter((line) => quoted.has(line));
    const held = shown.filter((line) => written.has(line));
    const lost = lines.filter((line) => !quoted.has(line) && !written.has(line) && !known.has(line));
    return held.length > HELD_SHARE * shown.length && lost.length > LOST_SHARE * (lines.length - shown.length);
  });
}

/** The latest fold and all that is whole after it, such as a later read or recall. */
function inSight(branch: SessionEntry[], originals: Original[]): string {
  const whole = originals.filter(({ cut, compacted }) => !cut && !compacted);
  return [branch.findLast((entry) => entry.type === "compaction")?.summary, ...whole.map(wholeText)].join("\n");
}

function linesOf(text: string): string[] {
  const lines = text.split(/\n|\\{1,4}n/).flatMap((line) => (line.length > LONG_LINE_CHARS ? line.split(",") : line));
  return lines.map(squash).filter(Boolean);
}

/** Letters, digits and ellipses alone, which no quoting, comment sign or indentation changes. */
function squash(text: string): string {
  return text.replace(ELLIPSIS, "…").replace(/\\{1,4}[nrt]|[^\p{L}\p{N}…]/gu, "");
}

/** Finds what a call could write, and where, however its arguments carry the text. What it searches for is left out. */
function writtenBy(input: unknown): Written {
  const written: Written = { text: "", old: "", targets: [] };
  for (const { field, value, siblings } of stringsIn(input, "", [])) {
    if (OLD_FIELD.test(field)) written.old += `${value}\n`;
    else if (PATH_FIELD.test(field)) {
      written.targets.push({ path: value, isReplaced: siblings.some((name) => CONTENT_FIELD.test(name)) });
    } else if (SHELL_FIELD.test(field)) {
      written.targets.push(...targetsIn(value, REDIRECTION));
      const command = value.replace(SEARCH_COMMAND, "");
      // A heredoc's lines stand as they are, while what `echo` prints is between quotes.
      written.text += `${command}\n${command.replace(/['"]/g, "\n")}\n`;
    } else if (PATCH.test(value) && !CONTENT_FIELD.test(field)) {
      written.targets.push(...targetsIn(value, PATCHED_FILE));
      written.text += `${value.replace(/^[- ].*/gm, "")}\n`;
    } else if (!SEARCH_FIELD.test(field) || value.includes("\n")) written.text += `${value}\n`;
  }
  return written;
}

/** The pattern's first group matches where the file is only added to, and one of the others is the path. */
function targetsIn(text: string, pattern: RegExp): Written["targets"] {
  return [...text.matchAll(pattern)].map(([, adds, ...paths]) => ({ path: paths.join(""), isReplaced: !adds }));
}

function stringsIn(value: unknown, field: string, siblings: string[]): Argument[] {
  if (typeof value === "string") return [{ field, value, siblings }];
  if (!value || typeof value !== "object") return [];
  if (Array.isArray(value) && value.every((each) => typeof each === "string")) {
    return [{ field, value: value.join(SHELL_FIELD.test(field) ? " " : "\n"), siblings }];
  }
  const names = Object.keys(value);
  return Object.entries(value).flatMap(([name, each]) => stringsIn(each, name, names));
}
