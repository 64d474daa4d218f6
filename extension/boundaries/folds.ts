// Where a fold meets pi's context: as a `compaction` entry or, while it is held, in one outgoing request.

import type { ContextEvent, ProjectedSessionEntry } from "@earendil-works/pi-coding-agent";
import type { FoldDraft } from "../protocol.ts";
import type { Session } from "../worker/branch.ts";
import { likeness } from "./held.ts";

type Message = ContextEvent["messages"][number];

/** pi accepts any id as the first kept, and keeps nothing if it finds none. */
export function fits({ firstKeptId }: FoldDraft, context: ProjectedSessionEntry[], session: Session): boolean {
  if (firstKeptId === null) return true;
  return session.getEntry(firstKeptId) !== undefined && context.some((each) => each.sourceEntry.id === firstKeptId);
}

/** What other extensions have added to the request stays. */
export function applyHeldFold(fold: FoldDraft, messages: Message[], session: Session): Message[] {
  const { entries } = session.buildSessionProjection();
  const start = entries.findIndex((each) => each.sourceEntry.id === fold.firstKeptId);
  if (start < 0) return messages;
  const folded = entries.slice(0, start).flatMap((each) => each.messages.filter(({ role }) => role !== "system"));
  const leaving = Map.groupBy(folded, likeness);
  const kept = messages.filter((message) => !leaving.get(likeness(message))?.pop());
  const summary: Message = { role: "compactionSummary", summary: fold.summary, tokensBefore: 0, timestamp: Date.now() };
  return kept.toSpliced(
    Math.max(
      0,
      kept.findIndex(({ role }) => role !== "system"),
    ),
    0,
    summary,
  );
}
