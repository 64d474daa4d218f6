// Finds what jev-tidy has cut or dropped on a branch, from pi's session alone.

import type { ContextEditEntry, SessionEntry } from "@earendil-works/pi-coding-agent";
import { type Block, blocksOf, contentOf } from "../boundaries/edits.ts";
import { HELD_TYPE, type Held, RECORD_TYPES, type Record } from "../protocol.ts";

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
  const found = new Map<string, Original>();

  /** `source` is the entry whose content was shown until our change. If that was our own, the earlier original stands. */
  function keep(id: string, source: SessionEntry | undefined, standIns: string[]): void {
    const entry = byId.get(id);
    if (!entry) return;
    const earlier = found.get(id);
    const shown = blocksOf(contentOf(source ?? entry));
    const wasOurs = (block: Block) => block.type !== "image" && earlier?.standIns.includes(textOf(block));
    const blocks = earlier && source && shown.every(wasOurs) ? earlier.blocks : shown;
    found.set(id, { entry, blocks, standIns: [...new Set([...(earlier?.standIns ?? []), ...standIns])] });
  }

  for (const entry of branch) {
    byId.set(entry.id, entry);
    if (entry.type === "context_edit") edits.set(entry.targetId, [...(edits.get(entry.targetId) ?? []), entry]);
    if (entry.type !== "custom") continue;
    if (entry.customType === HELD_TYPE) {
      for (const edit of (entry.data as Held | undefined)?.edits ?? []) {
        const texts = edit.type === "replace" ? edit.parts.filter((part) => typeof part === "string") : [];
        if (edit.type !== "restore") keep(edit.targetId, edits.get(edit.targetId)?.at(-1), texts);
      }
    } else if (RECORD_TYPES.includes(entry.customType)) {
      // A record follows its edits and names their targets, unless those were only ever held.
      const { targets = [], held } = (entry.data ?? {}) as Partial<Record>;
      for (const id of held ? [] : targets) {
        const [ours, before] = edits.get(id)?.toReversed() ?? [];
        if (ours) keep(id, before, blocksOf(ours.replacement).map(textOf));
      }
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
