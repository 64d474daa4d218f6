// Where a plan's edits, which only name what stays, meet pi's context: as `context_edit` entries or, while they are
// held, in one outgoing request.

import {
  type ContextEditEntry,
  type ContextEditEntryDraft,
  type ContextEvent,
  type ProjectedSessionEntry,
  type SessionEntry,
  sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import type { Omit, Replace, Restore } from "../../protocol.ts";
import type { Session } from "../branch.ts";

export type Edit = Replace | Omit | Restore;
export type Message = ContextEvent["messages"][number];
export type Replacement = ContextEditEntry["replacement"];
type Content = NonNullable<Replacement>["content"];
export type Block = Exclude<Content, string>[number];

const EDITABLE_ROLES = ["user", "assistant", "toolResult"];

export function blocksOf(replacement: Replacement | undefined): Block[] {
  const content = replacement?.content ?? [];
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/** What an entry would show of itself or, for an edit, of its target. Undefined if it has no editable content. */
export function contentOf(entry: SessionEntry | undefined): Replacement | undefined {
  if (entry?.type === "context_edit") return entry.replacement;
  if (entry?.type === "custom_message") return { content: entry.content };
  if (entry?.type !== "message" || !EDITABLE_ROLES.includes(entry.message.role)) return undefined;
  return { content: (entry.message as { content?: Content }).content ?? [] };
}

/**
 * Undefined unless every edit fits `context`. pi discards all extensions' entries for one invalid edit, and accepts an
 * edit of something that has left the context.
 */
export function resolveEdits(
  edits: Edit[],
  context: ProjectedSessionEntry[],
  session: Session,
): ContextEditEntryDraft[] | undefined {
  const shown = new Map<string, Replacement>();
  for (const { sourceEntry, messages } of edits.length > 0 ? context : []) {
    // Another handler's draft is in the context too, but under an id that it will not keep.
    if (sourceEntry.type === "context_edit" || !contentOf(session.getEntry(sourceEntry.id))) continue;
    shown.set(sourceEntry.id, messages[0] ? { content: (messages[0] as { content: Content }).content } : null);
  }
  const drafts: ContextEditEntryDraft[] = [];
  for (const edit of edits) {
    const current = shown.get(edit.targetId);
    const replacement = current === undefined ? undefined : resolveEdit(edit, current, session);
    if (replacement === undefined) return undefined;
    shown.set(edit.targetId, replacement);
    drafts.push({ type: "context_edit", targetId: edit.targetId, replacement });
  }
  return drafts;
}

function resolveEdit(edit: Edit, current: Replacement, session: Session): Replacement | undefined {
  if (edit.type === "omit") return null;
  if (edit.type === "restore") {
    const source = session.getEntry(edit.sourceId);
    const sourceTarget = source?.type === "context_edit" ? source.targetId : source?.id;
    return sourceTarget === edit.targetId ? contentOf(source) : undefined;
  }
  const blocks = blocksOf(current);
  const content = edit.parts.map((part) => (typeof part === "string" ? { type: "text", text: part } : blocks[part]));
  return content.includes(undefined) ? undefined : { content: content as Content };
}

/** Undefined if any of the plan cannot be applied, since a part of it could separate a result from its call. */
export function applyHeld(
  edits: Edit[],
  spared: string[],
  messages: Message[],
  session: Session,
): Message[] | undefined {
  const { entries } = session.buildSessionProjection();
  const drafts = resolveEdits(sparing(edits, spared, entries), entries, session);
  if (!drafts) return undefined;
  const replacements = new Map(drafts.map((draft) => [draft.targetId, draft.replacement]));

  // Messages carry no ids here. They are matched by position among their likes, which still holds when another
  // extension has added or removed others. A slot is a message's place, with room for restored ones after it.
  const slots = messages.map((message) => [message]);
  const unmatched = Map.groupBy(slots.toReversed(), ([message]) => likeness(message as Message));
  const front: Message[] = [];
  let previous = (messages[0]?.role === "system" && slots[0]) || front;
  for (const { sourceEntry, messages: shown } of entries) {
    const visible = shown.find((message) => message.role !== "system");
    const slot = visible && unmatched.get(likeness(visible))?.pop();
    previous = slot ?? previous;
    const replacement = replacements.get(sourceEntry.id);
    if (replacement === undefined) continue;
    if (visible && !slot) return undefined;
    const message = slot?.shift() ?? sessionEntryToContextMessages(sourceEntry)[0];
    // Later handlers may change messages in place, and these blocks belong to the session.
    if (replacement) previous.push({ ...message, content: structuredClone(replacement.content) } as Message);
  }
  return [...front, ...slots.flat()];
}

/** The edits that leave `ids` alone. Where the model's message is edited, its results share its fate. */
function sparing(edits: Edit[], ids: string[], entries: ProjectedSessionEntry[]): Edit[] {
  const targets = new Set(edits.map((edit) => edit.targetId));
  const owners = new Map<string, string>();
  let owner = "";
  for (const { sourceEntry: entry } of entries) {
    const role = entry.type === "message" && entry.message.role;
    if (role === "assistant") owner = entry.id;
    else if (role === "toolResult" && targets.has(owner)) owners.set(entry.id, owner);
  }
  const spared = new Set(ids.filter((id) => targets.has(id)).map((id) => owners.get(id) ?? id));
  return edits.filter(({ targetId }) => !spared.has(owners.get(targetId) ?? targetId));
}

export function likeness(message: Message): string {
  return `${message.role} ${message.timestamp} ${message.role === "toolResult" ? message.toolCallId : ""}`;
}
