// Follows the active branch of pi's session, at the cost of its new entries only.

import type { CompactionEntry, CustomEntry, ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Held, Image, Mark } from "../protocol.ts";
import { FOLD_OPENING, HELD_TYPE, MARK_TYPE, RECORD_TYPES, RECORD_VERSION, REMOVED_TYPE } from "../protocol.ts";

export type Session = ExtensionContext["sessionManager"];

const OUR_TYPES = new Set([...RECORD_TYPES, REMOVED_TYPE, HELD_TYPE, MARK_TYPE]);

export function isOurs(entry: SessionEntry): entry is CustomEntry {
  return entry.type === "custom" && OUR_TYPES.has(entry.customType);
}

export function isFold(entry: SessionEntry): entry is CompactionEntry {
  return entry.type === "compaction" && entry.summary.startsWith(FOLD_OPENING);
}

export function foldImagesOf(entry: SessionEntry): Image[] | undefined {
  return isFold(entry) ? (entry.details as { images?: Image[] } | undefined)?.images : undefined;
}

function isPrompt(entry: SessionEntry): boolean {
  return entry.type === "message" && entry.message.role === "user";
}

export class Branch {
  leafId: string | null = null;
  lastMessageId?: string;
  /** The length of pi's projection. */
  contextEntries = 0;
  /** The plan that stands now, if it has edits or a fold. */
  held?: Held;
  /** Those of the latest compaction, if it is a fold. */
  foldImages?: Image[];
  /** The entries that have been edited since that plan was stored. */
  readonly overtaken = new Set<string>();
  /** Whether a refusal has taught the worker a limit, so that a pass may be due well below pi's line. */
  hasLimit = false;
  /** The model of the latest mark that names one, as JSON, or else empty. Unset until jev-tidy has stored anything. */
  billedModel?: string;

  constructor(private readonly session: Session) {}

  /** The entries added since the last call, or undefined if pi has moved to another branch. */
  advance(): SessionEntry[] | undefined {
    const added: SessionEntry[] = [];
    let entry = this.session.getLeafEntry();
    while (entry && entry.id !== this.leafId) {
      added.push(entry);
      entry = entry.parentId ? this.session.getEntry(entry.parentId) : undefined;
    }
    const moved = !entry && this.leafId !== null;
    if (moved) this.held = this.billedModel = this.foldImages = this.lastMessageId = undefined;
    for (const each of added.reverse()) this.note(each);
    this.leafId = this.session.getLeafId();
    this.contextEntries =
      moved || added.some((each) => each.type === "compaction")
        ? this.session.buildContextEntries().length
        : this.contextEntries + added.length;
    return moved ? undefined : added;
  }

  /** All that a worker with no entries needs. Without folds, of what pi has summarised: our records and the task. */
  snapshot(whole: boolean): { compactionId?: string; entries: SessionEntry[] } {
    const entries = this.session.getBranch();
    const compaction = entries.findLast((entry) => entry.type === "compaction");
    if (!compaction) return { entries };
    const firstKept = entries.findIndex((entry) => entry.id === compaction.firstKeptEntryId || entry === compaction);
    return {
      compactionId: compaction.id,
      entries: entries.filter((entry, at) => whole || at >= firstKept || isOurs(entry) || isPrompt(entry)),
    };
  }

  private note(entry: SessionEntry): void {
    if (isOurs(entry)) this.billedModel = JSON.stringify((entry.data as Mark)?.model) ?? this.billedModel ?? "";
    if (entry.type === "message") {
      this.lastMessageId = entry.id;
      if (isPrompt(entry) && this.held?.until === "task") this.held = undefined;
    } else if (entry.type === "compaction") {
      this.held = undefined;
      this.foldImages = foldImagesOf(entry);
    } else if (entry.type === "custom" && entry.customType === HELD_TYPE) {
      const held = entry.data as Held | undefined;
      this.held = held?.version === RECORD_VERSION && (held.edits?.length || held.fold) ? held : undefined;
      this.overtaken.clear();
    } else if (entry.type === "custom" && entry.customType === MARK_TYPE) {
      this.hasLimit ||= Boolean((entry.data as Mark | undefined)?.limits);
    } else if (entry.type === "context_edit" && this.held) {
      this.overtaken.add(entry.targetId);
    }
  }
}
