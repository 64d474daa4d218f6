// The conversation with a session's worker: keeps its copy of the session current, and matches replies to requests.

import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type {
  Boundary,
  Command,
  Custom,
  Event,
  Model,
  Notice,
  Ready,
  Reply,
  Search,
  Settings,
  SlashCommand,
  Spend,
  Status,
} from "../protocol.ts";
import { MARK_TYPE, PROTOCOL_VERSION, RECORD_VERSION } from "../protocol.ts";
import { entryLines, eventLine } from "../worker/process.ts";
import { Supervisor } from "../worker/supervisor.ts";
import { Branch } from "./branch.ts";
import { CuratorKey } from "./curator.ts";
import { findAccess } from "./keys.ts";
import { oneLine, show, warn } from "./notices.ts";
import { isVirtual, type Layer, modelReader, readSettings } from "./settings.ts";
import { assumedStatus, readFlags } from "./start.ts";

type Unsent<T> = Omit<T, "id" | "position">;
export type Request = Unsent<Boundary> | Unsent<Command> | Unsent<Search>;
export type Answer = Reply | { type: "failure"; cause: string; hasDied?: boolean } | { type: "cancelled" };

/** A wait longer than this is explained in the footer. */
const SLOW_MS = 300;
const LONGEST_INSTALL_S = 300;
const OUT_OF_STEP = "the worker's copy of the session differs from pi's";
const WAITING_FOR_INSTALL = "jev-tidy: the context is full, so pi waits for the worker's set-up. Escape stops the run.";

export interface Gauge {
  usage: number | null;
  /** pi summarises once usage is past this. Infinite with compaction off. */
  line: number;
  /** No pass is near, so the worker need not hear of this at once. */
  farBelow?: boolean;
}

export class Link {
  readonly branch: Branch;
  readonly keys: CuratorKey;
  readonly supervisor: Supervisor;
  readonly offersFolds: boolean;
  /** The latest that any worker of this session sent. */
  status: Status;
  ready = false;
  /** Whether `status` comes from the running worker and takes the present model into account. */
  statusIsCurrent = false;
  model?: Required<Model>;

  private readonly settings: Settings;
  private readonly readModel: ReturnType<typeof modelReader>;
  private readonly waiters = new Map<number, (answer: Answer) => void>();
  private readonly announced = new Set<string>();
  /** Shown along with the worker's opening notices, which pi would otherwise draw over them. */
  private readonly untilReady: Notice[] = [];
  private interruption = new AbortController();
  private commands: SlashCommand[] = [];
  private footer = "";
  private lastId = 0;
  /** Replies up to these ids were asked for before the latest `model` or `branch` event. */
  private modelSentAfterId = 0;
  private branchSentAfterId = 0;

  constructor(
    readonly pi: ExtensionAPI,
    readonly ctx: ExtensionContext,
    user: Layer,
    private readonly onCommands: (commands: SlashCommand[]) => void,
  ) {
    this.branch = new Branch(ctx.sessionManager);
    this.branch.advance();
    this.settings = readSettings(ctx, user, readFlags(pi));
    this.readModel = modelReader(pi, ctx);
    this.status = assumedStatus(user);
    this.offersFolds = user.jevTidy?.fold !== false;
    this.keys = new CuratorKey(user);
    this.supervisor = new Supervisor({
      cwd: ctx.cwd,
      show: (notice) => (notice.level === "info" ? this.untilReady.push(notice) : show(ctx, [notice])),
      findAccess: async () => this.keys.over(await findAccess(ctx, user.jevTidy?.route), this.status.preset),
      onStart: () => this.greet(),
      onLine: (line) => {
        if (line.type === "ready") this.onReady(line);
        else if (line.type === "reply") this.onReply(line);
      },
      onDeath: (cause) => {
        this.showFooter("jev-tidy: worker stopped");
        this.forgetWorker({ type: "failure", cause, hasDied: true });
      },
      onInstalling: (text) => this.showFooter(text),
      onGiveUp: (reason) => {
        this.showFooter("");
        warn(ctx, reason);
        this.interrupt();
      },
    });
  }

  /** Whether the worker still owes the reply to an earlier request. */
  get isBehind(): boolean {
    return this.waiters.size > 0;
  }

  /** Until a worker is up to say whether it folds, it may. */
  get mayFold(): boolean {
    return this.ready ? Boolean(this.status.folds) : this.offersFolds;
  }

  /** Past this usage a pass may pay. Null where none does. */
  get earlyTokens(): number | null {
    return (this.model ?? this.readModel(0)).prices ? (this.status.earlyTokens ?? null) : null;
  }

  /** Sends the entries that the worker has not seen. */
  sync(): void {
    const added = this.branch.advance();
    const { worker } = this.supervisor;
    if (!worker) this.supervisor.revive();
    else if (!added) this.resync();
    else if (added.length > 0) worker.sendSoon(entryLines(added));
  }

  resync(): void {
    this.branch.advance();
    const entries = this.ctx.sessionManager.getBranch();
    const compactionId = entries.findLast(({ type }) => type === "compaction")?.id;
    this.branchSentAfterId = this.lastId;
    this.tell({ type: "branch", compactionId });
    this.supervisor.worker?.send(entryLines(entries));
  }

  /** Reads pi's usage and line, and tells the worker if the model or its settings changed. */
  measure(): Gauge {
    const usage = this.ctx.getContextUsage();
    const model = this.readModel(usage?.contextWindow ?? 0);
    if (JSON.stringify(model) !== JSON.stringify(this.model)) {
      this.model = model;
      this.statusIsCurrent = false;
      this.modelSentAfterId = this.lastId;
      this.tell({ type: "model", model });
    }
    const line = model.compaction ? model.contextWindow - model.reserveTokens : Number.POSITIVE_INFINITY;
    return { usage: usage?.tokens ?? null, line };
  }

  /** For a usage of `roughTokens`, if that is too far from any pass to be worth pi's projecting the session again. */
  glance(roughTokens: number): Gauge | undefined {
    const line = this.model ? this.model.contextWindow - this.model.reserveTokens : 0;
    const nearest = Math.min(line, this.status.wakeTokens ?? line, this.earlyTokens ?? line);
    const farBelow = roughTokens > 0 && 2 * roughTokens < nearest && !isVirtual(this.ctx);
    return farBelow ? { usage: roughTokens, line, farBelow } : undefined;
  }

  tell(event: Event): void {
    this.supervisor.worker?.send([eventLine(event)]);
  }

  /** Sends a request without waiting for its reply, and returns its id. */
  post(request: Request, { usage, farBelow }: Gauge): number {
    this.sync();
    const { leafId, contextEntries } = this.branch;
    const id = ++this.lastId;
    const at = request.type === "boundary" ? Date.now() : undefined;
    const event = { ...request, id, at, position: { leafId, contextEntries, usage } };
    if (farBelow && "waiting" in request) this.supervisor.worker?.sendSoon([eventLine(event)]);
    else this.tell(event);
    return id;
  }

  /** A status comes only with a reply, and the footer should not wait for the next turn to describe another branch. */
  refreshStatus(kind: Boundary["kind"] = "request"): void {
    this.sync();
    if (this.branch.lastMessageId) this.post({ type: "boundary", kind, waiting: false }, this.measure());
  }

  /** Waits for the reply, until the deadline, `signal` or `interrupt()`. */
  async ask(request: Request, gauge: Gauge, signal?: AbortSignal): Promise<Answer> {
    const { supervisor } = this;
    const stop = AbortSignal.any([this.interruption.signal, ...(signal ? [signal] : [])]);
    const isLastChance = request.type === "boundary" && request.kind === "summary";
    if (isLastChance) await this.awaitInstall(stop);
    const { deadlineMs } = this.status;
    const overdue = `did not answer within ${deadlineMs / 1000} s`;
    const { promise: gaveUp, resolve: giveUp } = Promise.withResolvers<Answer>();
    const cancel = () => giveUp({ type: "cancelled" });
    const timer = setTimeout(() => {
      giveUp({ type: "failure", cause: `the worker ${overdue}` });
      supervisor.worker?.fail(overdue);
    }, deadlineMs);
    const doing = request.type === "search" ? "searching" : "making room in the context";
    const slow = setTimeout(() => this.ready && this.showFooter(`jev-tidy · ${doing}…`), SLOW_MS);
    stop.addEventListener("abort", cancel);
    if (stop.aborted) cancel();
    try {
      const early = await Promise.race([gaveUp, supervisor.settled.then(() => undefined)]);
      if (early) return early;
      // What is absent has been announced already, but a user who types a command is owed an answer.
      if (supervisor.absent && request.type === "boundary") return { type: "cancelled" };
      supervisor.revive(request.type !== "boundary" || isLastChance);
      const wasUp = supervisor.worker !== undefined;
      let answer = await this.exchange(request, gauge, gaveUp);
      if (answer.type === "failure" && answer.hasDied && wasUp) {
        timer.refresh();
        supervisor.revive(true);
        answer = await this.exchange(request, gauge, gaveUp);
      }
      if (isResync(answer)) answer = await this.exchange(request, gauge, gaveUp);
      return isResync(answer) ? { type: "failure", cause: OUT_OF_STEP } : answer;
    } finally {
      clearTimeout(timer);
      clearTimeout(slow);
      stop.removeEventListener("abort", cancel);
    }
  }

  /** Stores records outside a boundary. */
  append(records: Custom[] = []): void {
    for (const { customType, data } of records) this.pi.appendEntry(customType, data);
    this.sync();
  }

  /** After a pass, what a request saves depends on the model's prices and line, so the session keeps them. */
  storeModel(): void {
    const [{ model }, { billedModel }] = [this, this.branch];
    if (billedModel === undefined || !model || !(billedModel || model.prices)) return;
    const data = { version: RECORD_VERSION, text: "", model };
    if (billedModel !== JSON.stringify(model)) this.append([{ customType: MARK_TYPE, data }]);
  }

  /** Cancels every request that is being waited for. */
  interrupt(): void {
    this.interruption.abort();
    this.interruption = new AbortController();
  }

  /** pi's `ctx` throws once the session is gone, so nothing may be shown or appended after this. */
  async close(): Promise<void> {
    this.interrupt();
    await this.supervisor.close();
  }

  /** A minute's wait costs less than a summary. The timer that shows it also keeps `pi -p` alive. */
  private async awaitInstall(stop: AbortSignal): Promise<void> {
    for (let waitedS = 0; this.supervisor.isInstalling && !stop.aborted && waitedS < LONGEST_INSTALL_S; waitedS++) {
      if (waitedS === 0) show(this.ctx, [{ level: "info", text: WAITING_FOR_INSTALL }]);
      this.showFooter(`jev-tidy: installing… waited ${waitedS} s`);
      await sleep(1000, undefined, { signal: stop }).catch(() => {});
    }
  }

  private async exchange(request: Request, gauge: Gauge, gaveUp: Promise<Answer>): Promise<Answer> {
    const id = this.post(request, gauge);
    if (!this.supervisor.worker) return { type: "failure", cause: this.supervisor.trouble };
    // A waiter stays after a cancel, to swallow the late reply.
    const answer = await Promise.race([gaveUp, new Promise<Answer>((done) => this.waiters.set(id, done))]);
    if (answer.type === "cancelled") {
      this.tell({ type: "cancel", id });
      // A late reply's footer counts what was never committed.
      this.refreshStatus();
    }
    return answer;
  }

  /** Gives `answer` to all who wait for a worker that is no longer there. */
  private forgetWorker(answer: Answer): void {
    this.ready = this.statusIsCurrent = false;
    for (const waiter of this.waiters.values()) waiter(answer);
    this.waiters.clear();
  }

  private greet(): void {
    this.forgetWorker({ type: "cancelled" });
    this.model = this.readModel(this.ctx.getContextUsage()?.contextWindow ?? 0);
    this.modelSentAfterId = -1;
    const { model, settings } = this;
    this.tell({ type: "hello", protocol: PROTOCOL_VERSION, model, settings, cwd: this.ctx.cwd, folds: true });
    this.resync();
    this.refreshStatus();
  }

  private onReady(ready: Ready): void {
    if (ready.protocol !== PROTOCOL_VERSION) {
      const versions = `the worker (${ready.version}) speaks protocol ${ready.protocol} and the extension ${PROTOCOL_VERSION}`;
      this.supervisor.giveUp(`off, because ${versions}: install the same version of both`);
      return;
    }
    this.ready = true;
    this.commands = ready.commands ?? [];
    this.adopt(ready.status, 0);
    const unseen = (ready.notices ?? []).filter((notice) => !this.announced.has(notice.text));
    for (const notice of unseen) this.announced.add(notice.text);
    show(this.ctx, [...this.untilReady.splice(0), ...unseen]);
  }

  private onReply(reply: Reply): void {
    if (reply.overrides) this.settings.session = reply.overrides;
    this.adopt(reply.status, reply.id);
    for (const notice of reply.notices ?? []) this.announced.add(notice.text);
    if (reply.spend) this.count(reply.spend);
    if (reply.outcome === "resync" && reply.id > this.branchSentAfterId) this.resync();
    const waiter = this.waiters.get(reply.id);
    this.waiters.delete(reply.id);
    waiter?.(reply);
    if (waiter) return;
    showReply(this.ctx, reply);
    if (reply.records) this.append(reply.records);
  }

  private adopt(status: Status, replyId: number): void {
    const presetChanged = status.preset !== this.status.preset;
    this.status = status;
    this.statusIsCurrent = replyId > this.modelSentAfterId;
    this.showFooter(status.footer);
    this.onCommands(this.commands.filter(({ preset }) => !preset || preset === status.preset));
    if (presetChanged) void this.supervisor.refreshKey();
  }

  showFooter(text: string): void {
    if (text === this.footer) return;
    this.footer = text;
    const line = oneLine(text);
    const { ui, mode } = this.ctx;
    ui.setStatus("jev-tidy", (line && mode === "tui" ? ui.theme.fg("dim", line) : line) || undefined);
  }

  private count({ provider, model, inputTokens: input, outputTokens: output, costUsd }: Spend): void {
    const cost = { input: costUsd, output: 0, cacheRead: 0, cacheWrite: 0, total: costUsd };
    const usage = { input, output, cacheRead: 0, cacheWrite: 0, totalTokens: input + output, cost };
    // pi has had this since 1.8.
    this.pi.appendUsage?.({ kind: "jev-tidy", provider, model, usage });
  }
}

function isResync(answer: Answer): boolean {
  return answer.type === "reply" && answer.outcome === "resync";
}

export function showReply(ctx: ExtensionContext, reply: Reply): void {
  if (reply.failure) warn(ctx, reply.failure);
  show(ctx, reply.notices ?? []);
}
