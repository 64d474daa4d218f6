// Where a fold meets pi: as a `compaction` entry, in one outgoing request while it is held, and beside the summaries
// that a model writes, on top of a fold or of a branch that the user leaves.

import { getCurrentSystemMessage } from "@earendil-works/pi-ai";
import {
  type ExtensionContext,
  estimateTokens,
  generateSummaryWithUsage,
  type ProjectedSessionEntry,
  prepareBranchEntries,
  type SessionBeforeCompactEvent,
  type SessionBeforeTreeEvent,
  type SessionEntry,
  type UsageRecord,
} from "@earendil-works/pi-coding-agent";
import type { Custom, FoldDraft, Held, Record, Reply } from "../../protocol.ts";
import { HELD_TYPE, MODEL_QUOTE, RECORD_TYPES, RECORD_VERSION } from "../../protocol.ts";
import { messageOf } from "../../worker/errors.ts";
import { type Branch, isFold, type Session } from "../branch.ts";
import type { Link } from "../link.ts";
import { warn } from "../notices.ts";
import { findOriginals } from "../recall/originals.ts";
import { agentSessionOf } from "./agent-session.ts";
import { Dropped } from "./dropped.ts";
import { likeness, type Message } from "./edits.ts";

const HEADING = "## Summary (a model's words, not the user's; where the record below differs, the record holds)";
const SHORTENED = "\n[… the rest of the summary did not fit]";
// biome-ignore lint/suspicious/noControlCharactersInRegex: policy/fold/quoting.py takes these for a line's end too.
export const LINE_END = /\r\n|[\n\v\f\r\x1c-\x1e\x85\u2028\u2029]/;
/** Shares of the window that a request for a branch's summary takes. Providers count more than pi, and the answer needs room. */
const ROOMY_SHARE = 0.5;
const FULLEST_SHARE = 0.7;

/** pi accepts any id as the first kept, and keeps nothing if it finds none. */
export function fits(fold: FoldDraft | null | undefined, session: Session, context: ProjectedSessionEntry[]): boolean {
  const id = fold?.firstKeptId ?? null;
  return id === null || (session.getEntry(id) !== undefined && context.some((each) => each.sourceEntry.id === id));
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
  const held = branch.hold.plan?.fold;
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

/** What other extensions have added to the request stays. System messages merge, as in pi's compaction. */
export function applyHeldFold(fold: FoldDraft, messages: Message[], session: Session): Message[] {
  const { entries } = session.buildSessionProjection();
  const start = entries.findIndex((each) => each.sourceEntry.id === fold.firstKeptId);
  if (start < 0) return messages;
  const folded = entries.slice(0, start).flatMap((each) => each.messages);
  const leaving = Map.groupBy(folded, likeness);
  const kept = messages.filter((message) => message.role !== "system" && !leaving.get(likeness(message))?.pop());
  const summary: Message = { role: "compactionSummary", summary: fold.summary, tokensBefore: 0, timestamp: Date.now() };
  const system = getCurrentSystemMessage(messages);
  return system ? [system, summary, ...kept] : [summary, ...kept];
}

/** The reply with pi's summary on top of its fold, if the fold asks for one and the model gives it. */
export async function withSummary<T extends Pick<Reply, "fold" | "records">>(
  reply: T,
  { pi, ctx, branch }: Link,
  signal?: AbortSignal,
  focus?: string,
  count = (usage: UsageRecord) => void pi.appendUsage?.(usage),
): Promise<T> {
  const { fold } = reply;
  if (!fold?.summaryChars || !ctx.model || signal?.aborted) return reply;
  const { model, modelRegistry } = ctx;
  const { entries } = ctx.sessionManager.buildSessionProjection();
  const firstKept = entries.findIndex(({ sourceEntry }) => sourceEntry.id === fold.firstKeptId);
  const dropped = new Dropped(ctx.sessionManager.getBranch());
  const leaving = entries
    .slice(0, firstKept < 0 ? undefined : firstKept)
    .filter(({ sourceEntry }) => !branch.withdrawnIds.has(sourceEntry.id))
    .flatMap(({ sourceEntry, messages }) => messages.map((message) => dropped.hide(sourceEntry.id, message)));
  try {
    const session = agentSessionOf(ctx);
    const { text, usage } = await generateSummaryWithUsage(
      leaving.filter(({ role }) => role !== "system"),
      model,
      model.maxTokens, // The reserve, by which an older pi limits the answer.
      undefined, // The registry supplies the key
      undefined, // and the headers.
      signal,
      focus,
      undefined, // An earlier fold goes as a message: pi would ask the model to preserve all of a previous summary.
      pi.getThinkingLevel(),
      session?.agent.streamFunction ?? ((...request) => modelRegistry.streamSimple(...request)),
      undefined,
      session?.settingsManager.getRetrySettings(),
    );
    count({ kind: "jev-tidy-summary", provider: model.provider, model: model.id, usage });
    if (signal?.aborted) return reply;
    if (!text.trim()) throw new Error("it was empty");
    const block = quoted(text.trim(), fold.summaryChars);
    const summary = fold.summary.replace("\n", () => `${block}\n`);
    const records = reply.records?.map((custom) => accounting(custom, block, usage.cost.total));
    return { ...reply, fold: { ...fold, summary }, records };
  } catch (error) {
    if (!signal?.aborted) warn(ctx, `the fold has no summary on top: ${messageOf(error)}`);
    return reply;
  }
}

/** pi puts a fold inside <summary> tags, which a quote must not close. One that the quote opens, it may. */
export function escapeClosing(text: string): string {
  let depth = 0;
  return text.replace(/<(\/\s*)?summary/gi, (tag, isClosing) => {
    if (isClosing && depth === 0) return `<\\${tag.slice(1)}`;
    depth += isClosing ? -1 : 1;
    return tag;
  });
}

function quoted(text: string, mostChars: number): string {
  const lines = escapeClosing(text).split(LINE_END);
  const block = `\n\n${HEADING}\n${lines.map((line) => MODEL_QUOTE + line).join("\n")}`;
  if (block.length <= mostChars) return block;
  return block.slice(0, Math.max(0, mostChars - SHORTENED.length)).toWellFormed() + SHORTENED;
}

/** A fold's record, once `block` stands before all that the fold kept. It may wait in a plan for the fold's cuts. */
function accounting(custom: Custom, block: string, summaryUsd: number): Custom {
  if (custom.customType === HELD_TYPE) {
    const held = custom.data as Held;
    return { ...custom, data: { ...held, records: held.records?.map((each) => accounting(each, block, summaryUsd)) } };
  }
  if (!RECORD_TYPES.includes(custom.customType)) return custom;
  const record = custom.data as Record;
  const shift = [...block].length;
  const kept = record.kept?.map((it) => ({ ...it, start: (it.start ?? 0) + shift, stop: (it.stop ?? 0) + shift }));
  const costUsd = record.costUsd && record.costUsd + summaryUsd;
  const after = record.after + Math.ceil(block.length / 4);
  return { ...custom, data: { ...record, after, kept, costUsd, summaryUsd } };
}

/** For the summary that pi writes where no fold takes its place. pi goes on to use this very preparation. */
export function hideDropped({ preparation, branchEntries }: SessionBeforeCompactEvent, ctx: ExtensionContext): void {
  const dropped = new Dropped(branchEntries);
  const ids = new Map<string, string>();
  for (const { sourceEntry, messages } of ctx.sessionManager.buildSessionProjection().entries) {
    for (const message of messages) ids.set(JSON.stringify(message), sourceEntry.id);
  }
  const hide = (message: Message) => dropped.hide(ids.get(JSON.stringify(message)) ?? "", message);
  preparation.messagesToSummarize = preparation.messagesToSummarize.map(hide);
  preparation.turnPrefixMessages = preparation.turnPrefixMessages.map(hide);
  const previous = branchEntries.findLast((entry) => entry.type === "compaction");
  preparation.previousSummary &&= previous && dropped.hide(previous.id, previous).summary;
}

/**
 * pi would summarise a branch from its messages and from every fold, each of which repeats all before it. This leaves
 * the messages alone or, where they are too many, the last fold and what it kept.
 */
export function tellBranchOnce({ preparation }: SessionBeforeTreeEvent, ctx: ExtensionContext): void {
  const entries = preparation.entriesToSummarize;
  if (!preparation.userWantsSummary) return;
  const dropped = new Dropped(ctx.sessionManager.getBranch());
  for (const [index, entry] of entries.entries()) entries[index] = dropped.hideInEntry(entry);
  const fold = entries.findLast(isFold);
  if (!fold) return;
  const window = ctx.getContextUsage()?.contextWindow ?? 0;
  const share = (some: SessionEntry[]) => prepareBranchEntries(some).totalTokens / window;
  const originals = entries.filter((entry) => !isFold(entry));
  const firstKept = entries.findIndex(({ id }) => id === fold.firstKeptEntryId);
  const folded = [fold, ...entries.slice(firstKept).filter((entry) => !isFold(entry))];
  const isFoldBetter = firstKept >= 0 && share(originals) > ROOMY_SHARE && share(folded) <= FULLEST_SHARE;
  // pi goes on to use this very array, with its own retries, progress and list of files.
  entries.length = 0;
  for (const entry of isFoldBetter ? folded : originals) entries.push(entry);
}
