// Where a fold meets pi's context: as a `compaction` entry or, while it is held, in one outgoing request.

import { type ContextEvent, estimateTokens, type ProjectedSessionEntry } from "@earendil-works/pi-coding-agent";
import type { Custom, FoldDraft, Held, Record, Reply } from "../protocol.ts";
import { HELD_TYPE, RECORD_VERSION } from "../protocol.ts";
import { findOriginals } from "../recall/originals.ts";
import type { Branch, Session } from "../worker/branch.ts";
import { likeness } from "./held.ts";

type Message = ContextEvent["messages"][number];

/** pi accepts any id as the first kept, and keeps nothing if it finds none. */
export function fits({ firstKeptId }: FoldDraft, context: ProjectedSessionEntry[], session: Session): boolean {
  if (firstKeptId === null) return true;
  return session.getEntry(firstKeptId) !== undefined && context.some((each) => each.sourceEntry.id === firstKeptId);
}

export function compactionOf({ summary, firstKeptId, images }: FoldDraft) {
  // pi takes null for "keep nothing" on every path, though not all its types say so.
  return { summary, firstKeptEntryId: firstKeptId as string, details: images?.length ? { images } : undefined };
}

/** Whether anything lies before the turns that pi would keep. If not, pi gives up its compaction unannounced. */
export function hasOldTurns(session: Session, keepRecentTokens: number): boolean {
  const { messages } = session.buildSessionProjection();
  const later = messages.filter(({ role }) => role !== "system" && role !== "compactionSummary").slice(1);
  const tokens = later.reduce((sum, message) => sum + estimateTokens(message), 0);
  return tokens >= keepRecentTokens && later.some(({ role }) => role !== "toolResult");
}

/** The record that holds a reply's fold until the next boundary. */
export function holding({ fold, records }: Reply): Custom {
  const { before, after } = (records as [Custom])[0].data as Record;
  const data: Held = { version: RECORD_VERSION, until: "commit", fold, records, freedTokens: before - after };
  return { customType: HELD_TYPE, data };
}

/** A compaction holds only text, so a fold's images follow it in each request. Undefined if there are none. */
export function withFoldImages(messages: Message[], branch: Branch, session: Session): Message[] | undefined {
  const summary = messages.find((message) => message.role === "compactionSummary");
  const held = branch.held?.fold;
  const images = held && held.summary === summary?.summary ? held.images : branch.foldImages;
  if (!summary || !images?.length) return undefined;
  const originals = findOriginals(session.getBranch());
  const content = images.flatMap(({ id, index }) => {
    const image = originals.get(id)?.blocks.filter((block) => block.type === "image")[index];
    return image ? [{ type: "text" as const, text: `[image id=${id}, from the fold above]` }, { ...image }] : [];
  });
  const shown: Message = { role: "custom", customType: "jev-tidy-images", content, display: false, timestamp: 0 };
  return content.length > 0 ? messages.toSpliced(messages.indexOf(summary) + 1, 0, shown) : undefined;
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
