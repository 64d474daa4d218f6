// Finds what each entry of a branch said before jev-tidy changed it, from pi's session alone.

import {
  type ContextEditEntry,
  convertToLlm,
  type SessionEntry,
  sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import { HELD_TYPE, type Held, NOTE_PATTERN, RECORD_TYPES, type Record } from "../../protocol.ts";
import { type Block, blocksOf, contentOf } from "../boundaries/edits.ts";
import { isFold } from "../branch.ts";

export type Call = Extract<Block, { type: "toolCall" }>;

export interface Original {
  entry: SessionEntry;
  /** The content without jev-tidy's edits. Another extension's edit stays in force, whether it came before or after. */
  blocks: Block[];
  /** Whether another extension took the entry out of the context. It then has no blocks. */
  removed: boolean;
  /** Whether jev-tidy's edit, committed or held, is the latest. */
  cut: boolean;
  /** Whether it lies before what the latest fold or summary kept. */
  compacted: boolean;
  /** Every text that jev-tidy has put in its place. */
  standIns: string[];
  /** Of a result, the message that made the call. */
  caller?: Original;
}

interface Change {
  edit: ContextEditEntry;
  /** How many messages precede it. A pass's edits and its record have none between them. */
  boundary: number;
  /** Whether a record names it as ours. */
  claimed: boolean;
}

const NOTE = new RegExp(`^${NOTE_PATTERN}`);

export function resultOf(original: Original | undefined) {
  const entry = original?.entry;
  return entry?.type === "message" && entry.message.role === "toolResult" ? entry.message : undefined;
}

/** The call that a result answers, unless another extension removed it. */
export function callOf(original: Original): Call | undefined {
  const id = resultOf(original)?.toolCallId;
  return original.caller?.blocks.find((block): block is Call => block.type === "toolCall" && block.id === id);
}

/** All that the model has been shown, by entry id, in the order of the branch. */
export function findOriginals(branch: SessionEntry[]): Map<string, Original> {
  const found = new Map<string, Original>();
  const changes = new Map<string, Change[]>();
  const callers = new Map<string, Original>();
  const compaction = branch.findLast((entry) => entry.type === "compaction");
  let compacted = compaction !== undefined;

  for (const entry of branch) {
    if (entry === compaction || entry.id === compaction?.firstKeptEntryId) compacted = false;
    const blocks = shownBy(entry);
    if (blocks) {
      const original: Original = { entry, blocks, removed: false, cut: false, compacted, standIns: [] };
      if (entry.type === "compaction") original.compacted = entry !== compaction;
      original.caller = callers.get(resultOf(original)?.toolCallId as string);
      for (const block of blocks) if (block.type === "toolCall") callers.set(block.id, original);
      found.set(entry.id, original);
    } else if (entry.type === "context_edit") {
      const change = { edit: entry, boundary: found.size, claimed: false };
      changes.set(entry.targetId, [...(changes.get(entry.targetId) ?? []), change]);
    } else if (entry.type === "custom" && entry.customType === HELD_TYPE) {
      for (const edit of (entry.data as Held | undefined)?.edits ?? []) {
        const original = found.get(edit.targetId);
        if (!original || edit.type === "restore") continue;
        original.cut = true;
        if (edit.type === "replace") original.standIns.push(...edit.parts.filter((part) => typeof part === "string"));
      }
    } else if (entry.type === "custom" && RECORD_TYPES.includes(entry.customType)) {
      // A record follows its edits and names their targets, unless those were only ever held.
      const { targets, held } = (entry.data ?? {}) as Partial<Record>;
      for (const id of held || !Array.isArray(targets) ? [] : targets) {
        const latest = changes.get(id)?.at(-1);
        if (latest?.boundary === found.size) latest.claimed = true;
      }
    }
  }

  for (const [id, own] of changes) {
    const original = found.get(id);
    if (!original) continue;
    const stubs = changes.get(original.caller?.entry.id as string)?.filter((each) => stubsCall(each, original));
    for (const change of own) change.claimed ||= Boolean(stubs?.some(({ boundary }) => boundary === change.boundary));
    applyChanges(original, own);
  }
  return found;
}

/** Undefined for a `!!` command and the like, and for a fold, which only quotes other entries. */
function shownBy(entry: SessionEntry): Block[] | undefined {
  if (entry.type === "compaction" || entry.type === "branch_summary") {
    const { summary } = entry;
    return isFold(entry) ? undefined : [{ type: "text", text: summary }];
  }
  if (entry.type === "message" && entry.message.role === "bashExecution") {
    const [message] = convertToLlm(sessionEntryToContextMessages(entry));
    return message?.content as Block[] | undefined;
  }
  const content = entry.type === "context_edit" ? undefined : contentOf(entry);
  return content ? blocksOf(content) : undefined;
}

/** A dropped result leaves no note of its own, but the stub in place of its call shows whose edit it was. */
function stubsCall({ edit }: Change, result: Original): boolean {
  const blocks = blocksOf(edit.replacement);
  const id = resultOf(result)?.toolCallId;
  return countNotes(blocks) > 0 && !blocks.some((block) => block.type === "toolCall" && block.id === id);
}

/**
 * A record can be lost to a crash or a fork, so an edit that adds a note is ours too. One that only keeps it is not.
 * context/slot.py has the same rule, and tests/rules holds both to one table.
 */
function applyChanges(original: Original, changes: Change[]): void {
  const held = original.cut;
  const ours = new Set<string>();
  let shown = original.blocks;
  for (const { edit, claimed } of changes) {
    const blocks = blocksOf(edit.replacement);
    const notes = countNotes(blocks);
    const key = JSON.stringify(blocks);
    const couldBeOurs = notes > 0 || !edit.replacement || !resultOf(original);
    original.cut = (claimed && couldBeOurs) || notes > countNotes(shown) || ours.has(key);
    if (original.cut) {
      // An undo can bring one of these back.
      if (edit.replacement) ours.add(key);
      original.standIns.push(...blocks.map(textOf));
    } else {
      original.blocks = blocks;
      original.removed = !edit.replacement;
    }
    shown = blocks;
  }
  original.cut ||= held;
}

/** A note is the first line of a block under `tidy`, and the last under the other presets. */
function countNotes(blocks: Block[]): number {
  const hasNote = (text: string) => NOTE.test(text) || NOTE.test(text.slice(text.lastIndexOf("\n") + 1));
  return blocks.filter((block) => block.type === "text" && hasNote(block.text)).length;
}

/** A call's string arguments are given raw, so that they can be searched and copied without JSON's escapes. */
export function textOf(block: Block): string {
  if (block.type === "toolCall") return [`${block.name} call`, ...argumentLines(block.arguments, "")].join("\n");
  return block.type === "text" ? block.text : "";
}

function argumentLines(value: unknown, name: string): string[] {
  const fields = value && typeof value === "object" ? Object.entries(value) : [];
  if (fields.length > 0) return fields.flatMap(([key, each]) => argumentLines(each, name ? `${name}.${key}` : key));
  return name ? [`${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`] : [];
}
