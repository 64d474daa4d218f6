// Where folds meet the summaries that a model writes: on top of a fold, and of a branch that the user leaves.

import {
  type ExtensionAPI,
  type ExtensionContext,
  generateSummaryWithUsage,
  prepareBranchEntries,
  type SessionBeforeTreeEvent,
  type SessionEntry,
} from "@earendil-works/pi-coding-agent";
import { messageOf, warn } from "../display/notices.ts";
import type { Custom, Held, Record, Reply } from "../protocol.ts";
import { HELD_TYPE, QUOTE, RECORD_TYPES } from "../protocol.ts";
import { isFold } from "../worker/branch.ts";

const HEADING = "## Summary (a model's words, not the user's; where the record below differs, the record holds)";
const SHORTENED = "\n[… the rest of the summary did not fit]";
// biome-ignore lint/suspicious/noControlCharactersInRegex: policy/fold/quoting.py takes these for a line's end too.
const LINE_END = /\r\n|[\n\v\f\r\x1c-\x1e\x85\u2028\u2029]/;
/** Of the window, for a request for a branch's summary. Providers count more than pi, and the answer needs room. */
const [ROOMY_SHARE, FULLEST_SHARE] = [0.5, 0.7];

/** The reply with pi's summary on top of its fold, if the fold asks for one and the model gives it. */
export async function withSummary(
  reply: Reply,
  pi: ExtensionAPI,
  ctx: ExtensionContext,
  signal?: AbortSignal,
  instructions?: string,
): Promise<Reply> {
  const { fold } = reply;
  if (!fold?.summaryChars || !ctx.model || signal?.aborted) return reply;
  const { model, modelRegistry } = ctx;
  const { entries } = ctx.sessionManager.buildSessionProjection();
  const firstKept = entries.findIndex(({ sourceEntry }) => sourceEntry.id === fold.firstKeptId);
  const leaving = entries.slice(0, firstKept < 0 ? undefined : firstKept).flatMap(({ messages }) => messages);
  try {
    const { text, usage } = await generateSummaryWithUsage(
      leaving.filter(({ role }) => role !== "system"),
      model,
      model.maxTokens, // The reserve, by which an older pi limits the answer.
      undefined, // The registry supplies the key
      undefined, // and the headers.
      signal,
      instructions,
      undefined, // An earlier fold goes as a message: pi would ask the model to preserve all of a previous summary.
      pi.getThinkingLevel(),
      (...request) => modelRegistry.streamSimple(...request),
    );
    pi.appendUsage?.({ kind: "jev-tidy-summary", provider: model.provider, model: model.id, usage });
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

/** pi puts a fold inside <summary> tags, which the quote must not close. */
function quoted(text: string, mostChars: number): string {
  const lines = text.replace(/<(?=\/\s*summary)/gi, "<\\").split(LINE_END);
  const block = `\n\n${HEADING}\n${lines.map((line) => QUOTE + line).join("\n")}`;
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
  const kept = record.kept?.map((each) => ({
    ...each,
    start: (each.start ?? 0) + shift,
    stop: (each.stop ?? 0) + shift,
  }));
  const costUsd = record.costUsd && record.costUsd + summaryUsd;
  return {
    ...custom,
    data: { ...record, after: record.after + Math.ceil(block.length / 4), kept, costUsd, summaryUsd },
  };
}

/**
 * pi would summarise a branch from its messages and from every fold, each of which repeats all before it. This leaves
 * the messages alone or, where they are too many, the last fold and what it kept.
 */
export function tellBranchOnce({ preparation }: SessionBeforeTreeEvent, ctx: ExtensionContext): void {
  const entries = preparation.entriesToSummarize;
  const fold = entries.findLast(isFold);
  if (!fold || !preparation.userWantsSummary) return;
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
