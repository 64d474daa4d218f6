// Keeps a note that stands for cut text from being written into a file as if it were that text.

import type { ExtensionContext, ToolCallEvent, ToolCallEventResult } from "@earendil-works/pi-coding-agent";
import { findOriginals, textOf } from "./originals.ts";
import { RECALL_TOOL } from "./recall.ts";

/** A note's opening clause, or a digest's mark for missing lines. Its numbers tell it from a mere mention. */
const NOTE = /\[(?:cx-)?jev-tidy (?:cut|dropped) [^\n;\]]{1,400}|^\[… (?:lines? )?\d[\d-]*\]$/gm;

interface Change {
  content?: unknown;
  oldText?: unknown;
  newText?: unknown;
}

export function guardFiles(
  event: ToolCallEvent,
  ctx: ExtensionContext,
  canRecall: () => boolean,
): ToolCallEventResult | undefined {
  if (event.toolName !== "write" && event.toolName !== "edit") return undefined;
  const input = event.input as Change & { edits?: Change[] };
  const changes = [input, ...(Array.isArray(input.edits) ? input.edits : [])];
  const written = new Set(changes.flatMap((change) => added(change.content ?? change.newText, change.oldText)));
  if (written.size === 0) return undefined;

  for (const [id, { blocks, standIns }] of findOriginals(ctx.sessionManager.getBranch())) {
    // A digest can quote a line that looks like a note from the file itself.
    const note = added(standIns.join("\n"), blocks.map(textOf).join("\n")).find((each) => written.has(each));
    if (!note) continue;
    const remedy = canRecall() ? `Call ${RECALL_TOOL} with id=${id}, or read the file again` : "Read the file again";
    const reason = `The new text holds "${note}", which is jev-tidy's note for text that it cut, not that text.`;
    return { block: true, reason: `${reason} ${remedy}, then write the real content.` };
  }
  return undefined;
}

/** The notes in `after` that `before` does not hold. */
function added(after: unknown, before: unknown): string[] {
  const notes = (text: unknown) => (typeof text === "string" ? (text.match(NOTE) ?? []) : []);
  const old = new Set(notes(before));
  return notes(after).filter((note) => !old.has(note));
}
