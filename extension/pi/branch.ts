// Follows the active branch of pi's session, at the cost of its new entries only.

import type { ToolResultMessage } from "@earendil-works/pi-ai";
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

function foldImagesOf(entry: SessionEntry): Image[] | undefined {
  return isFold(entry) ? (entry.details as { images?: Image[] } | undefined)?.images : undefined;
}

function isPrompt(entry: SessionEntry): boolean {
  return entry.type === "message" && entry.message.role === "user";
}

export interface Hold {
  /** The plan that stands now, if it has edits or a fold. */
  plan?: Held;
  /** The plan's targets that have been edited since it was stored. */
  overtaken: string[];
}

/** The life of a held plan. context/hold.py has the same rule, and tests/rules holds both to one table. */
export function holdAfter(hold: Hold, entry: SessionEntry): Hold {
  if (entry.type === "custom" && entry.customType === HELD_TYPE) {
    const plan = entry.data as Held | undefined;
    const stands = plan?.version === RECORD_VERSION && (plan.edits?.length || plan.fold);
    return { plan: stands ? plan : undefined, overtaken: [] };
  }
  if (entry.type === "compaction" || (isPrompt(entry) && hold.plan?.until === "task")) return { overtaken: [] };
  const overtakes = entry.type === "context_edit" && hold.plan?.edits?.some((it) => it.targetId === entry.targetId);
  return overtakes ? { ...hold, overtaken: [...hold.overtaken, entry.targetId] } : hold;
}

export class Branch {
  leafId: string | null = null;
  lastMessageId?: string;
  /** The length of pi's projection. */
  contextEntries = 0;
  hold: Hold = { overtaken: [] };
  /** Those of the latest compaction, if it is a fold. */
  foldImages?: Image[];
  /** Whether a refusal has taught the worker a limit, so that a pass may be due well below pi's line. */
  hasLimit = false;
  /** The model of the latest mark that names one, as JSON, or else empty. Unset until jev-tidy has stored anything. */
  billedModel?: string;
  /** The entries that other extensions keep out of requests. */
  readonly withdrawnIds = new Set<string>();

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
    if (moved) this.forget();
    for (const each of added.reverse()) this.note(each);
    this.leafId = this.session.getLeafId();
    this.contextEntries =
      moved || added.some((each) => each.type === "compaction")
        ? this.session.buildContextEntries().length
        : this.contextEntries + added.length;
    return moved ? undefined : added;
  }

  private forget(): void {
    this.hold = { overtaken: [] };
    this.billedModel = undefined;
    this.foldImages = undefined;
    this.lastMessageId = undefined;
    this.withdrawnIds.clear();
  }

  private note(entry: SessionEntry): void {
    this.hold = holdAfter(this.hold, entry);
    if (entry.type === "message") this.lastMessageId = entry.id;
    if (entry.type === "compaction") this.foldImages = foldImagesOf(entry);
    if (!isOurs(entry)) return;
    const { model, limits, withdrawnIds, returnedIds } = (entry.data ?? {}) as Partial<Mark>;
    this.billedModel = JSON.stringify(model) ?? this.billedModel ?? "";
    this.hasLimit ||= Boolean(limits);
    for (const id of Array.from(withdrawnIds ?? [])) this.withdrawnIds.add(id);
    for (const id of Array.from(returnedIds ?? [])) this.withdrawnIds.delete(id);
  }
}

/** Without what the worker never reads: image data, tool details and other extensions' data. */
export function slim(entry: SessionEntry): object {
  const { message, replacement, data } = entry as { message?: object; replacement?: object; data?: unknown };
  return {
    ...bare(entry),
    message: message && bare(message),
    replacement: replacement && bare(replacement),
    foldImages: foldImagesOf(entry),
    data: isOurs(entry) ? data : undefined,
  };
}

function bare(holder: object): object {
  const { content, nestedCalls: nested } = holder as Partial<ToolResultMessage>;
  return {
    ...holder,
    content: Array.isArray(content)
      ? content.map((block) => (block?.type === "image" ? { type: "image" } : block))
      : content,
    details: undefined,
    structuredContent: undefined,
    nestedCalls: nested && {
      calls: nested.calls?.map((call) => ({ name: call.name, arguments: call.arguments, status: call.status })),
      complete: nested.complete,
    },
  };
}
