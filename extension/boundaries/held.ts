// Applies a held plan to one outgoing request, leaving the session as it is.

import {
  type ContextEvent,
  type ProjectedSessionEntry,
  sessionEntryToContextMessages,
} from "@earendil-works/pi-coding-agent";
import type { Session } from "../worker/branch.ts";
import { type Edit, resolveEdits } from "./edits.ts";

type Message = ContextEvent["messages"][number];

/** Undefined if any of the plan cannot be applied, since a part of it could separate a result from its call. */
export function applyHeld(
  edits: Edit[],
  overtaken: Set<string>,
  messages: Message[],
  session: Session,
): Message[] | undefined {
  const { entries } = session.buildSessionProjection();
  const drafts = resolveEdits(sparing(edits, overtaken, entries), entries, session);
  if (!drafts) return undefined;
  const replacements = new Map(drafts.map((draft) => [draft.targetId, draft.replacement]));

  // Messages carry no ids here. They are matched by position among their likes, which still holds when an earlier
  // extension has added or removed others. A slot is a message's place, with room for restored ones after it.
  const slots = messages.map((message) => [message]);
  const unmatched = Map.groupBy(slots.toReversed(), ([message]) => likeness(message as Message));
  const front: Message[] = [];
  let previous = front;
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
function sparing(edits: Edit[], ids: Set<string>, entries: ProjectedSessionEntry[]): Edit[] {
  const targets = new Set(edits.map((edit) => edit.targetId));
  const owners = new Map<string, string>();
  let owner = "";
  for (const { sourceEntry: entry } of entries) {
    const role = entry.type === "message" && entry.message.role;
    if (role === "assistant") owner = entry.id;
    else if (role === "toolResult" && targets.has(owner)) owners.set(entry.id, owner);
  }
  const spared = new Set([...ids].filter((id) => targets.has(id)).map((id) => owners.get(id) ?? id));
  return edits.filter(({ targetId }) => !spared.has(owners.get(targetId) ?? targetId));
}

export function likeness(message: Message): string {
  return `${message.role} ${message.timestamp} ${message.role === "toolResult" ? message.toolCallId : ""}`;
}
