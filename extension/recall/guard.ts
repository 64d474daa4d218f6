// Keeps a mark that stands for missing text from being written into a file as if it were that text.

import type { ExtensionContext, ToolCallEvent, ToolCallEventResult } from "@earendil-works/pi-coding-agent";
import { FOLD_OPENING, GAP_PATTERN, NOTE_PATTERN } from "../protocol.ts";
import { isFold } from "../worker/branch.ts";
import { RECALL_TOOL } from "./answers.ts";
import { findOriginals, type Original, textOf } from "./originals.ts";
import { type WrittenMark, writtenMarks } from "./written.ts";

const READ_ONLY_TOOLS = new Set(["read", "grep", "find", "ls", RECALL_TOOL]);
const GAP_LINE = new RegExp(`^${GAP_PATTERN}$`);
const NOTE_LINE = new RegExp(`^${NOTE_PATTERN}`);
/** A line with fewer letters and digits, such as `} else {`, could be from any file. */
const TELLING_CHARS = 8;
const COMPARED_CHARS = 40;
const NEARBY_LINES = 4;

export function guardFiles(
  event: ToolCallEvent,
  ctx: ExtensionContext,
  canRecall: () => boolean,
): ToolCallEventResult | undefined {
  const marks = READ_ONLY_TOOLS.has(event.toolName) ? [] : writtenMarks(event.input);
  // Nearly every call ends here, without a look at the session.
  if (marks.length === 0) return undefined;

  const written = new Written(marks);
  const block = (mark: string, how: string) => {
    const remedy = canRecall() ? `Call ${RECALL_TOOL} with ${how}, or read the file again` : "Read the file again";
    const reason = `The new text holds "${mark}", which is jev-tidy's note for text that it cut, not that text.`;
    return { block: true, reason: `${reason} ${remedy}, then write the real content.` };
  };
  const branch = ctx.sessionManager.getBranch();
  const originals = [...findOriginals(branch).values()];
  const wholeText = ({ blocks }: Original) => blocks.map(textOf).join("\n");
  // A fold has the user's words raw, so a line of theirs can look like one of its marks.
  const folds = branch.filter(isFold).map((fold) => fold.summary);
  const prompts = originals.filter(({ entry }) => entry.type === "message" && entry.message.role === "user");
  const typed = folds.length > 0 ? prompts.map(wholeText).join("\n") : "";

  // Digests can share a mark, so first look for the one whose lines came along with it.
  for (const needsLines of [true, false]) {
    for (const original of originals.filter(({ standIns }) => standIns.length > 0)) {
      const mark = written.copiedFrom(original.standIns.join("\n"), wholeText(original), needsLines);
      if (mark) return block(mark, `id=${original.entry.id}`);
    }
    for (const fold of folds.toReversed()) {
      const mark = written.copiedFrom(fold, typed, needsLines);
      if (mark) return block(mark, "the id that the fold gives for that text");
    }
  }
  return undefined;
}

class Written {
  private readonly notes: { words: string; alone: boolean }[];
  private readonly gaps: Map<string, WrittenMark[]>;

  constructor(marks: WrittenMark[]) {
    const squashed = marks.map((mark) => ({ ...mark, before: squash(mark.before), after: squash(mark.after) }));
    this.notes = marks.filter((mark) => mark.isNote).map(({ text, alone }) => ({ words: squash(text), alone }));
    this.gaps = Map.groupBy(squashed, (mark) => mark.text);
  }

  /** The mark of `standIn` that is being written, unless it is a line of the `real` text that it quotes. */
  copiedFrom(standIn: string, real: string, needsLines: boolean): string | undefined {
    const lines = standIn.split("\n");
    let realWords: string | undefined;
    const isReal = (mark: string, passage: string[]) => {
      if (!real.includes(mark)) return false;
      realWords ??= squashKeepingGaps(real);
      return realWords.includes(squashKeepingGaps(passage.join("")));
    };

    for (const [at, line] of lines.entries()) {
      const note = this.notes.length > 0 && NOTE_LINE.exec(line)?.[0];
      if (note) {
        // A note's numbers tell it from a mention. A fold's opening may have none, so a short one must start a line.
        const opensFold = note.startsWith(FOLD_OPENING);
        const clause = opensFold ? note : (note.split(/[;\]]/, 1)[0] as string);
        const words = squash(clause).slice(0, opensFold ? 2 * COMPARED_CHARS : undefined);
        const distinct = !opensFold || words.length >= COMPARED_CHARS;
        const copied = this.notes.some((each) => each.words.startsWith(words) && (each.alone || distinct));
        if (copied && ((opensFold && at === 0) || !real.includes(clause))) return clause;
      }
      const gaps = this.gaps.get(line);
      if (!gaps || !GAP_LINE.test(line)) continue;
      const above = nearby(lines.slice(Math.max(0, at - NEARBY_LINES), at).reverse());
      const below = nearby(lines.slice(at + 1, at + 1 + NEARBY_LINES));
      const [last, next] = [telling(above).slice(-COMPARED_CHARS), telling(below).slice(0, COMPARED_CHARS)];
      const isOurs = ({ before, after }: WrittenMark) =>
        !isReal(line, [before.slice(-TELLING_CHARS), line, after.slice(0, TELLING_CHARS)]);
      const follows = last && gaps.some((gap) => gap.before.includes(last) && isOurs(gap));
      const precedes = next && gaps.some((gap) => gap.after.includes(next) && isOurs(gap));
      if (follows && !isReal(line, [...above.toReversed(), line])) return line;
      if (precedes && !isReal(line, [line, ...below])) return line;
      // Anyone may write a bare ellipsis, but not with the very numbers that we gave it.
      if (!needsLines && /\d/.test(line) && gaps.some((gap) => gap.alone) && !real.includes(line)) return line;
    }
    return undefined;
  }
}

/** `lines` lead away from a mark. Those up to the first that tells its source, and short of any other mark. */
function nearby(lines: string[]): string[] {
  const taken: string[] = [];
  for (const line of lines) {
    if (GAP_LINE.test(line) || NOTE_LINE.test(line)) break;
    taken.push(line);
    if (squash(line).length >= TELLING_CHARS) break;
  }
  return taken;
}

function telling(lines: string[]): string {
  return lines.map(squash).reduce((best, line) => (line.length > Math.max(2, best.length) ? line : best), "");
}

/** Letters and digits alone, which no quoting, prefix or indentation changes. */
function squash(text: string): string {
  return squashKeepingGaps(text).replaceAll("…", "");
}

function squashKeepingGaps(text: string): string {
  return text.replace(/\\{1,4}[nrt]|[^\p{L}\p{N}…]/gu, "");
}
