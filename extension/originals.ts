// Finds what jev-tidy has cut or dropped on a branch, from pi's session alone.

import type { ContextEditEntry, SessionEntry } from "@earendil-works/pi-coding-agent";
import { isOurs } from "./branch.ts";
import { type Block, blocksOf, contentOf } from "./edits.ts";
import { HELD_TYPE, type Held, MARK_TYPE, type Mark } from "./protocol.ts";

export interface Original {
  entry: SessionEntry;
  /** The content just before jev-tidy first changed it, so another extension's earlier edit stays in force. */
  blocks: Block[];
  /** Every text that jev-tidy has put in its place. */
  standIns: string[];
}

/** By entry id, in the order of the branch. */
export function findOriginals(branch: SessionEntry[]): Map<string, Original> {
  const edits = new Map<string, ContextEditEntry[]>();
  const byId = new Map<string, SessionEntry>();
  const ourEdits = new Set<SessionEntry | undefined>();
  const found = new Map<string, Original>();

  /** `source` is the entry whose content was shown until our change. */
  function keep(id: string, source: SessionEntry | undefined, standIns: string[]): void {
    const entry = byId.get(id);
    if (!entry) return;
    const earlier = found.get(id);
    const blocks = earlier && ourEdits.has(source) ? earlier.blocks : blocksOf(contentOf(source ?? entry));
    found.set(id, { entry, blocks, standIns: [...new Set([...(earlier?.standIns ?? []), ...standIns])] });
  }

  for (const entry of branch) {
    byId.set(entry.id, entry);
    if (entry.type === "context_edit") edits.set(entry.targetId, [...(edits.get(entry.targetId) ?? []), entry]);
    if (!isOurs(entry)) continue;
    if (entry.customType === HELD_TYPE) {
      for (const edit of (entry.data as Held | undefined)?.edits ?? []) {
        const texts = edit.type === "replace" ? edit.parts.filter((part) => typeof part === "string") : [];
        if (edit.type !== "restore") keep(edit.targetId, edits.get(edit.targetId)?.at(-1), texts);
      }
      continue;
    }
    // A record follows its edits and names their targets. So does the mark of an undo, which cuts nothing.
    for (const id of (entry.data as Mark | undefined)?.targets ?? []) {
      const ours = edits.get(id)?.at(-1);
      if (!ours) continue;
      const texts = blocksOf(ours.replacement).map(textOf);
      if (entry.customType !== MARK_TYPE) keep(id, edits.get(id)?.at(-2), texts);
      ourEdits.add(ours);
    }
  }
  return new Map(
    branch.flatMap(({ id }) => {
      const original = found.get(id);
      return original ? [[id, original]] : [];
    }),
  );
}

/** A call's string arguments are given raw, so that they can be searched and copied without JSON's escapes. */
export function textOf(block: Block): string {
  switch (block.type) {
    case "text":
      return block.text;
    case "thinking":
      return block.thinking;
    case "toolCall": {
      const lines = Object.entries(block.arguments ?? {}).map(
        ([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`,
      );
      return [`${block.name} call`, ...lines].join("\n");
    }
    default:
      return "";
  }
}
