// Offers the worker each moment at which a pass may run, and hands its plan to pi.

import { isContextOverflow, isRecoverableLength } from "@earendil-works/pi-ai";
import type {
  AgentBeforeSettleEvent,
  ContextWithSystemEvent,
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
import type { Boundary, FoldDraft, Notice, Reply } from "../../protocol.ts";
import type { Gauge } from "../../worker/client.ts";
import { type Session, slim } from "../branch.ts";
import { type Link, showReply } from "../link.ts";
import { show } from "../notices.ts";
import { applyHeld, type Message, resolveEdits } from "./edits.ts";
import { applyHeldFold, compactionOf, fits, hasOldTurns, holding, withFoldImages, withSummary } from "./folds.ts";
import { isCold, isPast, mustWait } from "./waiting.ts";
import { withdrawalMarks } from "./withdrawn.ts";

type Compaction = SessionBeforeCompactResult | undefined;
type TurnEnd = TurnEndEvent | AgentBeforeSettleEvent;
type Offer = Required<Pick<Boundary, "type" | "kind" | "outcome">> & Pick<Boundary, "drafts" | "overflow" | "manual">;

/** Time for a pass by the local rules. One that takes longer is left for the next prompt. */
const AFTER_ESCAPE_MS = 750;
/** A worker that has not answered the last cancel may have stopped. */
const BEHIND_MS = 100;
const NOT_NEEDED = "jev-tidy: room is already made, so pi's auto-compaction is cancelled.";
const NO_GAIN = "jev-tidy: a fold would free too little, so nothing changed. /jev-tidy off leaves /compact to pi.";
const STOPPED = "jev-tidy: you stopped the run, so pi's auto-compaction is cancelled too.";

export class Boundaries {
  private readonly ctx: ExtensionContext;
  private readonly session: Session;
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

  constructor(readonly link: Link) {
    this.ctx = link.ctx;
    this.session = link.ctx.sessionManager;
  }

  async afterTurn(event: TurnEnd): Promise<TurnEndEventResult | undefined> {
    const { link, waiting } = this;
    this.waiting = undefined;
    this.hasRetried &&= event.outcome !== "completed";
    if (link.absent || event.entries.some((draft) => draft.type === "compaction")) return undefined;
    if (waiting) return this.draft(waiting, event);
    link.sync();
    const gauge = link.glance(roughUsage(event)) ?? link.measure();
    const { contextEntries } = event.context;
    const offer: Offer = {
      type: "boundary",
      kind: event.type === "turn_end" ? "turn_end" : "settle",
      // pi calls a turn completed when Escape came during its tools.
      outcome: this.ctx.signal?.aborted ? "aborted" : event.outcome,
      overflow: event.outcome === "error" && endsInOverflow(contextEntries),
      drafts: contextEntries.slice(contextEntries.length - event.entries.length).map((each) => slim(each.sourceEntry)),
    };
    // pi asks again for an answer that the window cut short, but only after a compaction that it has started itself.
    const isPisToRetry = link.mayFold && !link.branch.hold.plan && isCutShort(event, this.ctx);
    const goesOn = event.type === "turn_end" && event.toolResults.length > 0;
    if (isPisToRetry || !this.mustWait(offer, gauge, goesOn)) {
      link.post({ ...offer, waiting: false }, gauge);
      return undefined;
    }

    const reply = await this.ask(offer, gauge);
    if (!reply) return undefined;
    if (!this.canWaitForPi(reply, offer, gauge)) return this.draft(reply, event);
    this.waiting = { ...reply, retry: offer.overflow };
    return undefined;
  }

  /** Whether pi is about to start a compaction that can commit the whole reply. */
  private canWaitForPi(reply: Reply, offer: Offer, gauge: Gauge): boolean {
    const isOverLine = offer.outcome === "completed" && isPast(gauge.usage, gauge.line);
    const isPiDue = offer.kind === "turn_end" && (offer.overflow ? !this.hasRetried : isOverLine);
    // pi's compaction commits no cuts, though it omits an overflow's error. A fold that keeps nothing cannot be held.
    const hasCuts = reply.edits?.some(({ type }) => type !== "omit");
    return Boolean(isPiDue && reply.fold?.firstKeptId && !this.link.branch.hold.plan && !hasCuts && this.canCompact());
  }

  private async draft(reply: Reply, event: TurnEnd): Promise<TurnEndEventResult | undefined> {
    const { contextEntries } = event.context;
    const edits = resolveEdits(reply.edits ?? [], contextEntries, this.session);
    if (!edits || !fits(reply.fold, this.session, contextEntries)) return this.misfit();
    const { fold, records = [] } = await withSummary(reply, this.link, this.ctx.signal);
    const customs = records.map((record) => ({ type: "custom" as const, ...record }));
    const folds = fold ? [{ type: "compaction" as const, ...compactionOf(fold) }] : [];
    return { entries: [...event.entries, ...edits, ...folds, ...customs], continue: event.continue || reply.retry };
  }

  /** Whether pi's compaction would ask for a fold, and take it. */
  canCompact(): boolean {
    return !this.isOverruled && hasOldTurns(this.session, this.link.model?.keepRecentTokens ?? 0);
  }

  /** Commits a command's fold by pi's compaction, or else holds it. That compaction would abort a run. */
  async compact(reply: Reply): Promise<void> {
    this.waiting = reply;
    if (this.ctx.isIdle()) await new Promise((done) => this.ctx.compact({ onComplete: done, onError: done }));
    this.holdWaiting();
  }

  private holdWaiting(): void {
    if (this.waiting) this.link.append([holding(this.waiting)]);
    this.waiting = undefined;
  }

  async beforeRequest(event: ContextWithSystemEvent): Promise<{ messages: Message[] } | undefined> {
    const { link } = this;
    this.holdWaiting();
    link.sync();
    link.append(withdrawalMarks(event.messages, link.branch.withdrawnIds, this.session));
    const mayBeCold = !link.statusIsCurrent || isCold(link.status, Date.now());
    const isPrompted = event.messages.findLast(({ role }) => role === "user" || role === "assistant")?.role === "user";
    const mayPay = (mayBeCold || isPrompted) && !link.absent && link.earlyTokens !== null;
    const isWanted = link.status.beforeRequests || (mayPay && isPast(link.measure().usage, link.earlyTokens));
    if (isWanted && !this.failedHere() && !this.ctx.signal?.aborted) {
      link.append((await this.offerBetweenTurns({ kind: "request" }, this.ctx.signal))?.records);
    }
    link.storeModel();
    const messages = this.shortened(event.messages);
    return messages && { messages };
  }

  /** The request under the held plan and with a fold's images, or undefined if it needs neither. */
  private shortened(request: Message[]): Message[] | undefined {
    const { link } = this;
    const { plan: held, overtaken } = link.branch.hold;
    const holds = held && (held.until !== "task" || link.status.beforeRequests);
    let messages = holds ? applyHeld(held.edits ?? [], overtaken, request, this.session) : undefined;
    if (messages && held?.fold) messages = applyHeldFold(held.fold, messages, this.session);
    return withFoldImages(messages ?? request, link.branch, this.session) ?? messages;
  }

  async beforeCompaction(event: SessionBeforeCompactEvent): Promise<Compaction> {
    const { link } = this;
    this.supplied = undefined;
    this.hasRetried ||= event.willRetry;
    link.sync();
    if (this.waiting?.fold) return this.supply(this.waiting, this.waiting.fold, event);
    if (event.reason === "manual" && link.mayFold) {
      const reply = await this.offerBetweenTurns({ kind: "summary", manual: true }, event.signal);
      if (reply?.fold) return this.supply(reply, reply.fold, event);
      if (reply?.outcome === "skipped") return this.cancel(NO_GAIN);
    }
    // A resume, a smaller model or a `!command` can pass the line between turns, where pi offers no boundary.
    // The worker also gives up a pending plan there that is no longer enough.
    const untried = !this.failedHere() && !link.branch.hold.plan && link.mayWake;
    const overflow = event.reason === "overflow";
    const isOurs = event.reason === "threshold" || (overflow && link.mayFold);
    if (isOurs && (untried || this.willCommit()) && !this.ctx.signal?.aborted) {
      const reply = await this.offerBetweenTurns({ kind: "summary", overflow }, event.signal);
      if (reply?.fold) return this.supply(reply, reply.fold, event);
      link.append(reply?.records);
    }
    return this.cancelIfNeedless(event) ?? this.stepAside(event);
  }

  private willCommit(): boolean {
    return this.link.branch.hold.plan?.until === "commit" && this.link.alive && !this.failedHere();
  }

  private cancelIfNeedless({ reason }: SessionBeforeCompactEvent): Compaction {
    if (reason !== "threshold") return undefined;
    // pi's usage does not yet reflect a held plan, so its threshold is a false alarm until the plan is committed.
    if (this.willCommit()) return this.cancel(NOT_NEEDED);
    // When Escape ends a pass, pi starts the summary all the same, and the user who asked to stop must sit through it.
    if (this.ctx.signal?.aborted && this.link.ready && this.link.mayWake) return this.cancel(STOPPED);
  }

  /** Leaves the summary to pi, and says why. */
  private stepAside(event: SessionBeforeCompactEvent): undefined {
    const { link } = this;
    const needsALine = event.reason !== "manual" || (link.mayFold && !link.ready);
    if (needsALine && !this.shown && !event.signal.aborted) {
      const text = link.ready ? link.status.aside : `jev-tidy: pi summarises, because ${link.trouble}.`;
      if (text) this.explain({ level: "info", text });
    }
    link.tell({ type: "compaction" });
  }

  private cancel(why: string): Compaction {
    this.cancelled = why;
    return { cancel: true };
  }

  /** pi has just said "Auto-compaction cancelled", and draws the next notice over that. */
  afterNoCompaction(): void {
    if (this.cancelled) show(this.ctx, [{ level: "info", text: this.cancelled }]);
    this.cancelled = undefined;
  }

  afterCompaction({ compactionEntry, reason }: SessionCompactEvent): void {
    if (this.supplied?.fold?.summary === compactionEntry.summary) this.link.append(this.supplied.records);
    else if (this.supplied) this.isOverruled = true;
    this.supplied = undefined;
    this.waiting = undefined;
    if (reason === "manual") this.link.refreshStatus("turn_end");
    // The terminal UI redraws its transcript after a summary, without the line that explains the summary.
    if (this.shown && this.ctx.mode === "tui") this.shown.cleared = true;
  }

  afterRedraw(): void {
    if (this.shown?.cleared) show(this.ctx, [this.shown]);
    this.shown = undefined;
  }

  /** A run that was stopped has no last boundary. The next prompt brings pi's compaction, and a new fold. */
  afterRun(): void {
    this.waiting = undefined;
    this.afterRedraw();
  }

  private async supply(reply: Reply, fold: FoldDraft, event: SessionBeforeCompactEvent): Promise<Compaction> {
    if (!fits(fold, this.session, this.session.buildSessionProjection().entries)) return this.misfit();
    // If the user cancels the summary, the fold goes on without one.
    this.waiting &&= { ...reply, fold: { ...fold, summaryChars: 0 } };
    this.supplied = await withSummary(reply, this.link, event.signal, event.customInstructions);
    const { tokensBefore } = event.preparation;
    return { compaction: { ...compactionOf(this.supplied.fold ?? fold), tokensBefore } };
  }

  /** No edit can be committed here, so edits come back held. */
  private offerBetweenTurns(what: Omit<Offer, "type" | "outcome">, signal?: AbortSignal) {
    return this.ask({ type: "boundary", outcome: "completed", ...what }, this.link.measure(), signal);
  }

  /** Whether the end of a run, at this answer, has no need of the worker. */
  isQuietEnd({ message }: MessageEndEvent): boolean {
    if (message.role !== "assistant" || message.stopReason !== "stop" || this.ctx.signal?.aborted) return false;
    const usage = calculateContextTokens(message.usage);
    if (!usage || message.content.some((block) => block.type === "toolCall")) return false;
    const gauge = this.link.glance(usage) ?? { ...this.link.measure(), usage };
    return this.link.absent || !this.mustWait({ outcome: "completed" }, gauge);
  }

  /** Adds to what the status asks for the cases where there is no worker yet, or its status is out of date. */
  private mustWait({ outcome, overflow }: Pick<Offer, "outcome" | "overflow">, gauge: Gauge, goesOn = false): boolean {
    const { link } = this;
    if (this.failedHere()) return false;
    // A refusal, or a known limit, can be reached before the worker is up.
    const isUrgent = overflow || (link.branch.hasLimit && !link.statusIsCurrent);
    if (isUrgent && link.offersFolds && link.mayWake) return true;
    if (!link.statusIsCurrent && this.passIsDue(gauge)) return true;
    // Any other error is no reason to wait for a worker to start.
    if (outcome === "error" && !link.ready) outcome = "aborted";
    const turn = { outcome, usage: gauge.usage, isPending: link.branch.hold.plan?.until === "commit", goesOn };
    return mustWait({ ...link.status, earlyTokens: goesOn ? link.earlyTokens : null }, turn);
  }

  /** The best guess with no word from the worker. */
  private passIsDue(gauge: Gauge): boolean {
    return (this.link.ready || this.link.mayWake) && isPast(gauge.usage, gauge.line);
  }

  private async ask(offer: Offer, gauge: Gauge, signal = this.ctx.signal): Promise<Reply | undefined> {
    const completed = offer.outcome === "completed";
    const worthALine = offer.overflow || this.passIsDue(gauge) || (this.link.ready && completed);
    // pi gives no signal while it settles, so Escape is watched for directly.
    const stopWatching =
      offer.kind === "settle" && this.ctx.mode === "tui"
        ? this.ctx.ui.onTerminalInput((data) => void (matchesKey(data, "escape") && this.link.interrupt()))
        : undefined;
    const { isBehind } = this.link;
    const escaped = offer.outcome === "aborted" || (offer.kind === "settle" && isBehind);
    const graceMs = isBehind ? BEHIND_MS : AFTER_ESCAPE_MS;
    const stop = escaped ? AbortSignal.timeout(graceMs) : signal;
    const answer = await this.link.ask(offer, gauge, stop);
    stopWatching?.();
    if (answer.type === "failure") return this.fail(answer.cause, worthALine);
    if (answer.type !== "reply") return undefined;
    showReply(this.ctx, answer);
    if (answer.failure) this.shown = { level: "warning", text: answer.failure };
    return answer;
  }

  private misfit(): undefined {
    this.link.resync();
    return this.fail("the worker's plan does not fit pi's context", true);
  }

  private fail(cause: string, worthALine: boolean): undefined {
    this.failedAt = this.link.branch.lastMessageId;
    if (!worthALine) return;
    const { usage, line } = this.link.measure();
    const next = (usage ?? 0) > line ? ", so pi summarises" : "";
    this.explain({ level: "warning", text: `${cause}; nothing was cut${next}` });
  }

  private explain(notice: Notice): void {
    this.shown = notice;
    show(this.ctx, [notice]);
  }

  private failedHere(): boolean {
    return this.failedAt === this.link.branch.lastMessageId;
  }
}

/** The provider's count and the results since, or 0 where the turn does not tell. */
function roughUsage(event: TurnEnd): number {
  if (event.type !== "turn_end" || event.outcome !== "completed" || event.message.role !== "assistant") return 0;
  const counted = calculateContextTokens(event.message.usage);
  return counted && event.toolResults.reduce((sum, result) => sum + estimateTokens(result), counted);
}

function endsInOverflow(context: ProjectedSessionEntry[]): boolean {
  const last = context.findLast(({ messages }) => messages.length > 0)?.messages.at(-1);
  return last?.role === "assistant" && isContextOverflow(last);
}

function isCutShort(event: TurnEnd, ctx: ExtensionContext): boolean {
  if (event.type !== "turn_end" || event.message.role !== "assistant") return false;
  return event.toolResults.length === 0 && isRecoverableLength(event.message, ctx.model?.maxTokens ?? 0);
}
