// Offers the worker each moment at which a pass may run, and hands its plan to pi.

import { isContextOverflow, isRecoverableLength } from "@earendil-works/pi-ai";
import type {
  AgentBeforeSettleEvent,
  ContextEvent,
  ExtensionAPI,
  ExtensionContext,
  MessageEndEvent,
  ProjectedSessionEntry,
  SessionBeforeCompactEvent,
  SessionBeforeCompactResult,
  SessionCompactEvent,
  TurnEndEvent,
  TurnEndEventResult,
} from "@earendil-works/pi-coding-agent";
import { calculateContextTokens, estimateTokens } from "@earendil-works/pi-coding-agent";
import { matchesKey } from "@earendil-works/pi-tui";
import { show, warn } from "../display/notices.ts";
import type { Boundary, FoldDraft, Notice, Reply } from "../protocol.ts";
import { type Gauge, type Link, showReply } from "../worker/link.ts";
import { slim } from "../worker/wire.ts";
import { resolveEdits } from "./edits.ts";
import { applyHeldFold, compactionOf, fits, hasOldTurns, holding, withFoldImages } from "./folds.ts";
import { applyHeld } from "./held.ts";
import { withSummary } from "./summaries.ts";

type Offer = Required<Pick<Boundary, "type" | "kind" | "outcome">> & Pick<Boundary, "drafts" | "overflow" | "manual">;

/** Time for a pass by the local rules. One that takes longer is left for the next prompt. */
const AFTER_ESCAPE_MS = 750;
/** A worker that has not answered the last cancel may have stopped. */
const BEHIND_MS = 100;
const MISFIT = "the worker's plan does not fit pi's context";
const NOT_NEEDED = "jev-tidy: room is already made, so pi's auto-compaction is cancelled.";
const NO_GAIN = "jev-tidy: a fold would free too little, so nothing changed. /jev-tidy off leaves /compact to pi.";
const STOPPED = "jev-tidy: you stopped the run, so pi's auto-compaction is cancelled too.";

export class Boundaries {
  /** The last message at which the worker let us down. A new worker has no watermark and would try there again. */
  private failedAt: string | undefined | null = null;
  /** The line that explains the latest boundary, and whether pi has cleared it from the screen since. */
  private shown?: Notice & { cleared?: boolean };
  /** Why pi's summary has just been cancelled. */
  private cancelled?: string;
  /** The reply whose fold pi was last offered in place of its summary. */
  private supplied?: Reply;
  /**
   * A reply whose fold waits for the compaction that pi is about to start, since only that tells other extensions.
   * Should none come, the fold is held for the next request, or drafted as pi settles.
   */
  private waiting?: Reply;
  /** pi compacts and retries only once for a request that overflows. */
  private hasRetried = false;
  /** An extension loaded later answers pi's compaction too, and pi takes its answer. */
  private isOverruled = false;

  constructor(
    private readonly pi: ExtensionAPI,
    private readonly link: Link,
  ) {}

  async afterTurn(
    event: TurnEndEvent | AgentBeforeSettleEvent,
    ctx: ExtensionContext,
  ): Promise<TurnEndEventResult | undefined> {
    const { link, waiting } = this;
    this.waiting = undefined;
    this.hasRetried &&= event.outcome !== "completed";
    if (link.supervisor.absent || event.entries.some((draft) => draft.type === "compaction")) return undefined;
    if (waiting) return this.draft(waiting, event, ctx);
    link.sync();
    const gauge = link.glance(roughUsage(event)) ?? link.measure();
    const { contextEntries } = event.context;
    const offer: Offer = {
      type: "boundary",
      kind: event.type === "turn_end" ? "turn_end" : "settle",
      // pi calls a turn completed when Escape came during its tools.
      outcome: ctx.signal?.aborted ? "aborted" : event.outcome,
      overflow: event.outcome === "error" && endsInOverflow(contextEntries),
      drafts: contextEntries.slice(contextEntries.length - event.entries.length).map((each) => slim(each.sourceEntry)),
    };
    // pi asks again for an answer that the window cut short, but only after a compaction that it has started itself.
    const isPisToRetry = link.mayFold && !link.branch.held && isCutShort(event, ctx);
    const goesOn = event.type === "turn_end" && event.toolResults.length > 0 && offer.outcome === "completed";
    if (isPisToRetry || !(this.mustWait(offer, gauge) || (goesOn && this.mayPay(gauge)))) {
      link.post({ ...offer, waiting: false }, gauge);
      return undefined;
    }

    const reply = await this.ask(offer, gauge, ctx);
    if (!reply) return undefined;
    showReply(ctx, reply);
    if (reply.failure) this.shown = { level: "warning", text: reply.failure };
    const isPiDue = offer.overflow ? !this.hasRetried : offer.outcome === "completed" && isPast(gauge, gauge.line);
    // pi's compaction commits no cuts, though it omits an overflow's error. A fold that keeps nothing cannot be held.
    const canWait = reply.fold?.firstKeptId && !link.branch.held && !reply.edits?.some(({ type }) => type !== "omit");
    if (!(offer.kind === "turn_end" && isPiDue && canWait && this.canCompact(ctx)))
      return this.draft(reply, event, ctx);
    this.waiting = { ...reply, retry: offer.overflow };
    return undefined;
  }

  private async draft(
    reply: Reply,
    event: TurnEndEvent | AgentBeforeSettleEvent,
    ctx: ExtensionContext,
  ): Promise<TurnEndEventResult | undefined> {
    const { contextEntries } = event.context;
    const edits = resolveEdits(reply.edits ?? [], contextEntries, ctx.sessionManager);
    if (!edits || (reply.fold && !fits(reply.fold, contextEntries, ctx.sessionManager))) {
      this.link.resync();
      return this.fail(ctx, MISFIT, true);
    }
    const { fold, records = [] } = await withSummary(reply, this.pi, ctx, ctx.signal);
    const customs = records.map((record) => ({ type: "custom" as const, ...record }));
    const folds = fold ? [{ type: "compaction" as const, ...compactionOf(fold) }] : [];
    return { entries: [...event.entries, ...edits, ...folds, ...customs], continue: event.continue || reply.retry };
  }

  /** Whether pi's compaction would ask for a fold, and take it. */
  canCompact(ctx: ExtensionContext): boolean {
    return !this.isOverruled && hasOldTurns(ctx.sessionManager, this.link.model?.keepRecentTokens ?? 0);
  }

  /** Commits a command's fold by pi's compaction, or else holds it. That compaction would abort a run. */
  async compact(reply: Reply, ctx: ExtensionContext): Promise<void> {
    this.waiting = reply;
    if (ctx.isIdle()) await new Promise((done) => ctx.compact({ onComplete: done, onError: done }));
    this.holdWaiting();
  }

  private holdWaiting(): void {
    if (this.waiting) this.link.append([holding(this.waiting)]);
    this.waiting = undefined;
  }

  async beforeRequest(event: ContextEvent, ctx: ExtensionContext): Promise<Pick<ContextEvent, "messages"> | undefined> {
    const { link } = this;
    this.holdWaiting();
    link.sync();
    const mayBeCold = !link.statusIsCurrent || Date.now() > (link.status.coldAt ?? Number.POSITIVE_INFINITY);
    const isWanted =
      link.status.beforeRequests || (mayBeCold && link.earlyTokens !== null && this.mayPay(link.measure()));
    if (isWanted && !this.failedHere() && !ctx.signal?.aborted) {
      link.append((await this.offerBetweenTurns({ kind: "request" }, ctx, ctx.signal))?.records);
    }
    link.storeModel();
    const { held, overtaken } = link.branch;
    const holds = held && (held.until !== "task" || link.status.beforeRequests);
    let messages = holds ? applyHeld(held.edits ?? [], overtaken, event.messages, ctx.sessionManager) : undefined;
    if (messages && held?.fold) messages = applyHeldFold(held.fold, messages, ctx.sessionManager);
    messages = withFoldImages(messages ?? event.messages, link.branch, ctx.sessionManager) ?? messages;
    return messages && { messages };
  }

  async beforeCompaction(
    event: SessionBeforeCompactEvent,
    ctx: ExtensionContext,
  ): Promise<SessionBeforeCompactResult | undefined> {
    const { link } = this;
    this.supplied = undefined;
    this.hasRetried ||= event.willRetry;
    link.sync();
    if (this.waiting?.fold) return this.supply(this.waiting, this.waiting.fold, event, ctx);
    if (event.reason === "manual" && link.mayFold) {
      const reply = await this.offerBetweenTurns({ kind: "summary", manual: true }, ctx, event.signal);
      if (reply?.fold) return this.supply(reply, reply.fold, event, ctx);
      if (reply?.outcome === "skipped") {
        this.cancelled = NO_GAIN;
        return { cancel: true };
      }
    }
    // A resume, a smaller model or a `!command` can pass the line between turns, where pi offers no boundary.
    // The worker also gives up a pending plan there that is no longer enough.
    const isPending = () => link.branch.held?.until === "commit" && link.supervisor.alive && !this.failedHere();
    const untried = !this.failedHere() && !link.branch.held && link.status.wakeTokens !== null;
    const overflow = event.reason === "overflow";
    const isOurs = event.reason === "threshold" || (overflow && link.mayFold);
    if (isOurs && (untried || isPending()) && !ctx.signal?.aborted) {
      const reply = await this.offerBetweenTurns({ kind: "summary", overflow }, ctx, event.signal);
      if (reply?.fold) return this.supply(reply, reply.fold, event, ctx);
      link.append(reply?.records);
    }
    // pi's usage does not yet reflect a held plan, so its threshold is a false alarm until the plan is committed.
    const committing = isPending();
    // When Escape ends a pass, pi starts the summary all the same, and the user who asked to stop must sit through it.
    const escaped = ctx.signal?.aborted && link.ready && link.status.wakeTokens !== null;
    if (event.reason === "threshold" && (committing || escaped)) {
      this.cancelled = committing ? NOT_NEEDED : STOPPED;
      return { cancel: true };
    }
    const needsALine = event.reason !== "manual" || (link.mayFold && !link.ready);
    if (needsALine && !this.shown && !event.signal.aborted) {
      const text = link.ready ? link.status.aside : `jev-tidy: pi summarises, because ${link.supervisor.trouble}.`;
      this.shown = text ? { level: "info", text } : undefined;
      show(ctx, this.shown ? [this.shown] : []);
    }
    link.tell({ type: "compaction" });
    return undefined;
  }

  /** pi has just said "Auto-compaction cancelled", and draws the next notice over that. */
  afterNoCompaction(ctx: ExtensionContext): void {
    if (this.cancelled) show(ctx, [{ level: "info", text: this.cancelled }]);
    this.cancelled = undefined;
  }

  afterCompaction({ compactionEntry }: SessionCompactEvent, ctx: ExtensionContext): void {
    if (this.supplied?.fold?.summary === compactionEntry.summary) this.link.append(this.supplied.records);
    else if (this.supplied) this.isOverruled = true;
    this.supplied = this.waiting = undefined;
    // The terminal UI redraws its transcript after a summary, without the line that explains the summary.
    if (this.shown && ctx.mode === "tui") this.shown.cleared = true;
  }

  afterRedraw(ctx: ExtensionContext): void {
    if (this.shown?.cleared) show(ctx, [this.shown]);
    this.shown = undefined;
  }

  /** A run that was stopped has no last boundary. The next prompt brings pi's compaction, and a new fold. */
  afterRun(ctx: ExtensionContext): void {
    this.waiting = undefined;
    this.afterRedraw(ctx);
  }

  private async supply(
    reply: Reply,
    fold: FoldDraft,
    event: SessionBeforeCompactEvent,
    ctx: ExtensionContext,
  ): Promise<SessionBeforeCompactResult | undefined> {
    const session = ctx.sessionManager;
    if (!fits(fold, session.buildSessionProjection().entries, session)) {
      this.link.resync();
      return this.fail(ctx, MISFIT, true);
    }
    // If the user cancels the summary, the fold goes on without one.
    this.waiting &&= { ...reply, fold: { ...fold, summaryChars: 0 } };
    this.supplied = await withSummary(reply, this.pi, ctx, event.signal, event.customInstructions);
    const { tokensBefore } = event.preparation;
    return { compaction: { ...compactionOf(this.supplied.fold ?? fold), tokensBefore } };
  }

  /** No edit can be committed here, so edits come back held. */
  private async offerBetweenTurns(
    what: Pick<Offer, "kind" | "overflow" | "manual">,
    ctx: ExtensionContext,
    signal?: AbortSignal,
  ): Promise<Reply | undefined> {
    const reply = await this.ask({ type: "boundary", outcome: "completed", ...what }, this.link.measure(), ctx, signal);
    if (reply) showReply(ctx, reply);
    if (reply?.failure) this.shown = { level: "warning", text: reply.failure };
    return reply;
  }

  /** Whether the end of a run, at this answer, has no need of the worker. */
  isQuietEnd({ message }: MessageEndEvent, ctx: ExtensionContext): boolean {
    if (message.role !== "assistant" || message.stopReason !== "stop" || ctx.signal?.aborted) return false;
    const usage = calculateContextTokens(message.usage);
    if (!usage || message.content.some((block) => block.type === "toolCall")) return false;
    const gauge = this.link.glance(usage) ?? { ...this.link.measure(), usage };
    return this.link.supervisor.absent || !this.mustWait({ outcome: "completed" }, gauge);
  }

  private mayPay(gauge: Gauge): boolean {
    return !this.failedHere() && !this.link.supervisor.absent && isPast(gauge, this.link.earlyTokens);
  }

  private mustWait({ outcome, overflow }: Pick<Offer, "outcome" | "overflow">, gauge: Gauge): boolean {
    const { link } = this;
    if (this.failedHere()) return false;
    if (link.branch.held?.until === "commit" || (link.ready && outcome === "error")) return true;
    // A refusal, or a known limit, can be reached before the worker is up.
    const isUrgent = overflow || (link.branch.hasLimit && !link.statusIsCurrent);
    if (isUrgent && link.offersFolds && link.status.wakeTokens !== null) return true;
    // After a fold pi has no usage until the provider reports some, which some never do.
    if (link.status.folds && gauge.usage === null && outcome === "completed") return true;
    return isPast(gauge, link.status.wakeTokens) || (!link.statusIsCurrent && this.passIsDue(gauge));
  }

  /** The best guess with no word from the worker. */
  private passIsDue(gauge: Gauge): boolean {
    return (this.link.ready || this.link.status.wakeTokens !== null) && isPast(gauge, gauge.line);
  }

  private async ask(
    offer: Offer,
    gauge: Gauge,
    ctx: ExtensionContext,
    signal = ctx.signal,
  ): Promise<Reply | undefined> {
    const completed = offer.outcome === "completed";
    const worthALine = offer.overflow || this.passIsDue(gauge) || (this.link.ready && completed);
    // pi gives no signal while it settles, so Escape is watched for directly.
    const stopWatching =
      offer.kind === "settle" && ctx.mode === "tui"
        ? ctx.ui.onTerminalInput((data) => void (matchesKey(data, "escape") && this.link.interrupt()))
        : undefined;
    const { isBehind } = this.link;
    const escaped = offer.outcome === "aborted" || (offer.kind === "settle" && isBehind);
    const stop = escaped ? AbortSignal.timeout(isBehind ? BEHIND_MS : AFTER_ESCAPE_MS) : signal;
    const answer = await this.link.ask(offer, gauge, stop);
    stopWatching?.();
    if (answer.type === "failure") return this.fail(ctx, answer.cause, worthALine);
    return answer.type === "reply" ? answer : undefined;
  }

  private fail(ctx: ExtensionContext, cause: string, worthALine: boolean): undefined {
    this.failedAt = this.link.branch.lastMessageId;
    if (!worthALine) return;
    const { usage, line } = this.link.measure();
    const next = (usage ?? 0) > line ? ", so pi summarises" : "";
    this.shown = { level: "warning", text: `${cause}; nothing was cut${next}` };
    warn(ctx, this.shown.text);
  }

  private failedHere(): boolean {
    return this.failedAt === this.link.branch.lastMessageId;
  }
}

/** The provider's count and the results since, or 0 where the turn does not tell. */
function roughUsage(event: TurnEndEvent | AgentBeforeSettleEvent): number {
  if (event.type !== "turn_end" || event.outcome !== "completed" || event.message.role !== "assistant") return 0;
  const counted = calculateContextTokens(event.message.usage);
  return counted && event.toolResults.reduce((sum, result) => sum + estimateTokens(result), counted);
}

function endsInOverflow(context: ProjectedSessionEntry[]): boolean {
  const last = context.findLast(({ messages }) => messages.length > 0)?.messages.at(-1);
  return last?.role === "assistant" && isContextOverflow(last);
}

function isCutShort(event: TurnEndEvent | AgentBeforeSettleEvent, ctx: ExtensionContext): boolean {
  if (event.type !== "turn_end" || event.message.role !== "assistant") return false;
  return event.toolResults.length === 0 && isRecoverableLength(event.message, ctx.model?.maxTokens ?? 0);
}

function isPast({ usage }: Gauge, tokens: number | null): boolean {
  return tokens !== null && (usage === null ? tokens === 0 : usage > tokens);
}
