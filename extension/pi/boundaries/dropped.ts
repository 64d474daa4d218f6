// Takes what the user dropped out of whatever goes to a summariser or to a new session. Ids and pairs stay.

import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { type Held, RECORD_TYPES, type Record, type Removed } from "../../protocol.ts";
import { isFold, isOurs } from "../branch.ts";
import { findOriginals, resultOf } from "../recall/originals.ts";
import { type Block, blocksOf, type Replacement } from "./edits.ts";

type Kept = { id: string; start?: number; stop?: number };
type Stored = Partial<
  Held & Removed & Pick<Record, "items"> & { kept: Kept[]; droppedIds: string[]; pinnedIds: string[] }
>;

const NOTE = "[… dropped by the user]";

export class Dropped {
  private readonly ids = new Set<string>();
  /** The id of each result, by those of its call's message and of the call. */
  private readonly resultIds = new Map<string, string>();
  /** Where each fold quotes what, by its id. */
  private readonly folds = new Map<string, Kept[]>();

  constructor(branch: SessionEntry[]) {
    for (const { data } of branch.filter(isOurs)) {
      for (const id of (data as Stored)?.droppedIds ?? []) this.ids.add(id);
      for (const id of (data as Stored)?.pinnedIds ?? []) this.ids.delete(id);
    }
    if (this.ids.size === 0) return;
    for (const [id, original] of findOriginals(branch)) {
      this.resultIds.set(`${original.caller?.entry.id} ${resultOf(original)?.toolCallId}`, id);
    }
    let kept: Kept[] = [];
    for (const entry of branch.toReversed()) {
      if (isOurs(entry) && RECORD_TYPES.includes(entry.customType)) kept = (entry.data as Stored)?.kept ?? [];
      if (isFold(entry)) this.folds.set(entry.id, kept);
      if (entry.type === "compaction") kept = [];
    }
  }

  hideInEntry(entry: SessionEntry): SessionEntry {
    if (this.ids.size === 0) return entry;
    // `kept` no longer fits its fold.
    if (isOurs(entry)) return { ...entry, data: { ...this.hideInRecord(entry.data ?? {}), kept: undefined } };
    if (entry.type === "message") return { ...entry, message: this.hide(entry.id, entry.message) };
    if (entry.type !== "context_edit") return this.hide(entry.id, entry);
    return { ...entry, replacement: entry.replacement && this.hide(entry.targetId, entry.replacement) };
  }

  /** `holder` is the entry of that id, its message, or an edit's replacement for it. */
  hide<T extends object>(id: string, holder: T): T {
    const kept = this.folds.get(id);
    if (kept && "summary" in holder) return { ...holder, summary: this.hideInFold(holder.summary as string, kept) };
    const blocks = blocksOf(holder as Replacement);
    const isDroppedCall = (it: Block) =>
      it.type === "toolCall" && this.ids.has(this.resultIds.get(`${id} ${it.id}`) ?? id);
    const emptied = blocks.map((block) => (isDroppedCall(block) ? { ...block, arguments: {} } : block));
    if (!this.ids.has(id)) return blocks.some(isDroppedCall) ? { ...holder, content: emptied } : holder;
    const bare = { ...holder, details: undefined, structuredContent: undefined, nestedCalls: undefined };
    if ("summary" in holder) return { ...bare, summary: NOTE };
    if ("command" in holder) return { ...bare, command: "", output: NOTE };
    return { ...bare, content: [{ type: "text", text: NOTE }, ...emptied.filter(({ type }) => type === "toolCall")] };
  }

  /** A summary on top and the list at the end may draw on anything, so they go too. */
  private hideInFold(summary: string, kept: Kept[]): string {
    const chars = [...summary];
    for (const { id, start, stop } of kept) if (this.ids.has(id)) chars.fill("", start, stop);
    const story = chars.slice(kept[0]?.start, kept.at(-1)?.stop ?? 0);
    return `${summary.split("\n", 1)[0]}\n${story.join("")}`;
  }

  /** A held plan is emptied, and so is any line for the transcript. */
  hideInRecord(data: Stored): Stored {
    if (this.ids.size === 0) return data;
    const { version, until, text, label, items } = data;
    if (until) return { version, until };
    const others = items?.filter(({ id }) => !this.ids.has(id));
    return { ...data, text: text && "", label: label && "", items: others };
  }
}
