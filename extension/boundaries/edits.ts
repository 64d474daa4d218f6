// The one place where a plan meets pi's context: its edits, which only name what stays, become `context_edit` entries.

import type {
  ContextEditEntry,
  ContextEditEntryDraft,
  ProjectedSessionEntry,
  SessionEntry,
} from "@earendil-works/pi-coding-agent";
import type { Omit, Replace, Restore } from "../protocol.ts";
import type { Session } from "../worker/branch.ts";

export type Edit = Replace | Omit | Restore;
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
  switch (edit.type) {
    case "omit":
      return null;
    case "replace": {
      const blocks = blocksOf(current);
      const content = edit.parts.map((part) =>
        typeof part === "string" ? { type: "text", text: part } : blocks[part],
      );
      return content.includes(undefined) ? undefined : { content: content as Content };
    }
    case "restore": {
      const source = session.getEntry(edit.sourceId);
      return (source?.type === "context_edit" ? source.targetId : source?.id) === edit.targetId
        ? contentOf(source)
        : undefined;
    }
  }
}
