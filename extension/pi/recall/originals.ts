// Finds what each entry of a branch said before jev-tidy changed it, from pi's session alone.

import { convertToLlm, type SessionEntry, sessionEntryToContextMessages } from "@earendil-works/pi-coding-agent";
import { NOTE_PATTERN, RECORD_TYPES, type Record } from "../../protocol.ts";
import { type Block, blocksOf, contentOf, type Replacement } from "../boundaries/edits.ts";
import { isFold } from "../branch.ts";

export interface Original {
  entry: SessionEntry;
  /** The content without jev-tidy's edits. Another extension's edit stays in force, whether it came before or after. */
  blocks: Block[];
  /** Whether another extension took the entry out of the context. It then has no blocks. */
  removed?: boolean;
  /** Whether jev-tidy's edit is the latest. */
  cut: boolean;
  /** For a result, the message that made the call. */
  caller?: Original;
  changes: Change[];
}

interface Change {
  replacement: Replacement;
  /** How many messages precede it. A pass's edits and its record have none between them. */
  boundary: number;
  /** Whether a record names it as ours. */
  claimed?: boolean;
}

/** A note is the first line of a block under `tidy`, and the last under the other presets. */
const NOTE = new RegExp(`^${NOTE_PATTERN}|\n(?=${NOTE_PATTERN}).*$`);

export function resultOf({ entry }: Original) {
  return entry.type === "message" && entry.message.role === "toolResult" ? entry.message : undefined;
}

/** Returns the call that a result answers, unless another extension removed it. */
export function callOf(result: Original, among = result.caller?.blocks) {
  return among?.find((block) => block.type === "toolCall" && block.id === resultOf(result)?.toolCallId);
}

/** Returns all that the model has been shown, by entry id, in the order of the branch. */
export function findOriginals(branch: SessionEntry[]): Map<string, Original> {
  const found = new Map<string, Original>();
  let caller: Original | undefined;
  for (const entry of branch) {
    if (entry.type === "context_edit") {
      found.get(entry.targetId)?.changes.push({ replacement: entry.replacement, boundary: found.size });
    } else if (entry.type === "custom" && RECORD_TYPES.includes(entry.customType)) {
      // A record follows its edits and names their targets, unless those were only ever held.
      const { targets, held } = (entry.data ?? {}) as Record;
      for (const id of held || !Array.isArray(targets) ? [] : targets) {
        const latest = found.get(id)?.changes.at(-1);
        if (latest?.boundary === found.size) latest.claimed = true;
      }
    } else {
      const blocks = shownBy(entry);
      if (!blocks) continue;
      found.set(entry.id, { entry, blocks, cut: false, caller, changes: [] });
      if (blocks.some((block) => block.type === "toolCall")) caller = found.get(entry.id);
    }
  }
  found.forEach(applyChanges);
  return found;
}

/** Returns nothing for a `!!` command and the like, and for a fold, which only quotes other entries. */
function shownBy(entry: SessionEntry): Block[] | undefined {
  if (isFold(entry)) return undefined;
  if ("summary" in entry) return blocksOf({ content: entry.summary });
  const content =
    contentOf(entry) ?? convertToLlm(sessionEntryToContextMessages(entry)).find((it) => it.role === "user");
  return content && blocksOf(content);
}

/**
 * A record can be lost to a crash or a fork, so an edit that adds a note is ours too. One that only keeps it is not.
 * context/slot.py has the same rule, and tests/rules holds both to one table.
 */
function applyChanges(original: Original): void {
  const ours = new Set<string>();
  let shown = original.blocks;
  for (const { replacement, boundary, claimed } of original.changes) {
    const blocks = blocksOf(replacement);
    const notes = countNotes(blocks);
    const key = JSON.stringify(blocks);
    // A dropped result leaves no note of its own, but the stub in place of its call shows whose edit it was.
    const stub = blocksOf(original.caller?.changes.findLast((it) => it.boundary === boundary)?.replacement);
    const isDropped = resultOf(original) && countNotes(stub) > 0 && !callOf(original, stub);
    const couldBeOurs = notes > 0 || !replacement || !resultOf(original);
    original.cut = ((claimed || isDropped) && couldBeOurs) || notes > countNotes(shown) || ours.has(key);
    if (!original.cut) {
      original.blocks = blocks;
      original.removed = !replacement;
    } else if (replacement) {
      // An undo can bring one of these back.
      ours.add(key);
    }
    shown = blocks;
  }
}

function countNotes(blocks: Block[]): number {
  return blocks.filter((block) => block.type === "text" && NOTE.test(block.text)).length;
}

/** A call's arguments are given raw, so that they can be searched and copied without JSON's escapes. */
export function textOf(block: Block): string {
  if (block.type === "toolCall") return `${block.name} call${linesOf(block.arguments)}`;
  return block.type === "text" ? block.text : "";
}

function linesOf(value: unknown, ...names: string[]): string {
  if (!value || typeof value !== "object") return `\n${names.join(".")}: ${value}`;
  return Object.entries(value).reduce((text, [name, each]) => text + linesOf(each, ...names, name), "");
}
