// Stops a call that would write one of this session's marks in place of the text that it stands for.

import type { ExtensionAPI, ExtensionContext, ToolCallEvent } from "@earendil-works/pi-coding-agent";
import { RECALL_TOOL } from "./answers.ts";
import { findMarks, type Mark, mayHoldMark, realText, searchable, squash } from "./marks.ts";
import { findOriginals, resultOf } from "./originals.ts";
import { wholeText } from "./sources.ts";

const STOPPED = "jev-tidy stopped this call";
const READ_ONLY_TOOLS = new Set(["read", "grep", "find", "ls", RECALL_TOOL]);

const OLD_FIELD = /^(?:old|search|find|original|before)/i;
const SEARCH_FIELD = /^(?:pattern|query|regex|q)$/i;
const SHELL_FIELD = /^(?:command|cmd|script)s?$/i;
const CONTENT_FIELD = /^(?:contents?|file_?text)$/i;
const SEARCH_COMMAND =
  /(?:^|[;&|(]|\b(?:git|xargs|if|-exec) )[ \t!]{0,8}(?:[ef]?grep|rg|ag|ack|findstr|Select-String) (?:'[^'\n]*'|"[^"\n]*"|[^'"\n;&|])*/gm;
const PATCH = /^(?:@@|\*\*\* Begin Patch)/m;
const OLD_PATCH_LINE = /^[- ].*/gm;

interface Argument {
  field: string;
  value: string;
}

export function guardFiles(event: ToolCallEvent, ctx: ExtensionContext, pi: ExtensionAPI) {
  if (READ_ONLY_TOOLS.has(event.toolName)) return undefined;
  const given = stringsIn(event.input, "");
  const newText = given.map(writtenBy).join("\n");
  // Nearly every call ends here, without a look at the session.
  if (!mayHoldMark(newText)) return undefined;

  const branch = ctx.sessionManager.getBranch();
  const originals = [...findOriginals(branch).values()];
  const written = searchable(newText);
  const old = squash(given.map(replacedBy).join("\n"));
  const marks = findMarks(branch, originals);
  const copied = marks.filter((mark) => written.includes(mark.trace) && !old.includes(squash(mark.line)));
  if (copied.length === 0) return undefined;

  // Recall and the guard repeat marks, which does not make those real.
  const sources = originals.filter(
    (it) => resultOf(it)?.toolName !== RECALL_TOOL && !wholeText(it).startsWith(STOPPED),
  );
  const real = searchable(sources.map(realText).join("\n"));
  const mark = copied.find(({ trace }) => !real.includes(trace));
  return mark && { block: true, reason: reasonFor(mark, pi.getActiveTools().includes(RECALL_TOOL)) };
}

function reasonFor({ line, source, recallBy }: Mark, canRecall: boolean): string {
  const remedy =
    recallBy && canRecall ? `Call ${RECALL_TOOL} with ${recallBy}` : "Read the rest from its file or command";
  return [
    `${STOPPED}: it would write "${line}", which stands for text left out of ${source}.`,
    `${remedy}, then write the real content.`,
    "A document that only quotes an excerpt should say so in words, without the mark.",
  ].join(" ");
}

/** Returns the text that an argument could put in a file. What it searches for or replaces is left out. */
function writtenBy({ field, value }: Argument): string {
  if (OLD_FIELD.test(field)) return "";
  if (SEARCH_FIELD.test(field) && !value.includes("\n")) return "";
  if (SHELL_FIELD.test(field)) {
    const command = value.replace(SEARCH_COMMAND, "");
    // What `echo` prints is between quotes.
    return command.replace(/['"]/g, "\n");
  }
  const isPatch = PATCH.test(value) && !CONTENT_FIELD.test(field);
  return isPatch ? value.replace(OLD_PATCH_LINE, "") : value;
}

/** Returns the text that, by this argument, the file has already. */
function replacedBy({ field, value }: Argument): string {
  return OLD_FIELD.test(field) ? value : "";
}

function stringsIn(value: unknown, field: string): Argument[] {
  if (typeof value === "string") return [{ field, value }];
  if (!value || typeof value !== "object") return [];
  if (Array.isArray(value) && value.every((each) => typeof each === "string")) {
    return [{ field, value: value.join(SHELL_FIELD.test(field) ? " " : "\n") }];
  }
  return Object.entries(value).flatMap(([name, each]) => stringsIn(each, name));
}
