// A session's side of the conversation with its worker, for any host on Node or Bun. It keeps one worker running, which
// starts in the background and again after a death or a change of key, and matches its replies to requests.

import { basename, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type {
  Boundary,
  Command,
  Event,
  Guard,
  Notice,
  Position,
  Ready,
  Recall,
  Reply,
  Status,
  WorkerLine,
} from "../protocol.ts";
import { PROTOCOL_VERSION } from "../protocol.ts";
import { messageOf } from "./errors.ts";
import type { Site } from "./installer.ts";
import { type Access, eventLine, Worker } from "./process.ts";

type Unsent<T> = Omit<T, "id" | "position">;
export type Request = Unsent<Boundary> | Unsent<Command> | Unsent<Recall> | Unsent<Guard>;
type Answer = Reply | { type: "failure"; cause: string; hasDied?: boolean } | { type: "cancelled" };

export interface Gauge {
  usage: number | null;
  /** The host summarises once usage is past this. Infinite with compaction off. */
  line: number;
  /** No pass is near, so the worker need not hear of this at once. */
  farBelow?: boolean;
}

/** The pause before the next start, by the number of deaths since the last reply. */
const BACK_OFF_MS = [0, 1000, 2000, 5000, 15_000];
const LONGEST_BACK_OFF_MS = 60_000;
/** A wait longer than this is explained in the footer. */
const SLOW_MS = 300;
const LONGEST_INSTALL_S = 300;
const CANCELLED = { type: "cancelled" } as const;

/** A host's adapter extends this with the abstract methods, and then calls `start`. */
export abstract class Client {
  /** Why there is no worker, as a sentence for the user. */
  trouble = "the worker has not started";
  /** While set, the host runs as it would without jev-tidy: no wait and no failure line. */
  absent = false;
  ready = false;
  protected worker?: Worker;

  private readonly closing = new AbortController();
  private interruption = new AbortController();
  /** Settles when the start or change of key in progress is over, or turns out to need an install. */
  protected settled = Promise.resolve();
  private program?: string;
  private access: Access = {};
  private deaths = 0;
  private nextStartMs = 0;
  private readonly waiters = new Map<number, (answer: Answer) => void>();
  private lastId = 0;
  /** The id of the reply that brought `status`. */
  private statusId = 0;
  /** Replies up to these ids were asked for before the latest `model` or `branch` event. */
  private modelSentAfterId = 0;
  private branchSentAfterId = 0;

  /** `status` is the latest that any worker of this session sent, and until then the host's guess. */
  constructor(
    protected readonly site: Site,
    public status: Status,
  ) {}

  /** Sends `hello`, and any branch, to a worker that has just started. */
  protected abstract greet(): void;
  /** Hears every line, once `status` is the line's. */
  protected abstract receive(line: WorkerLine, isAwaited: boolean): void;
  protected abstract show(notice: Notice, untilReady?: boolean): void;

  // A host whose worker reads the session and the key by itself needs none of the next five.
  protected async findAccess(): Promise<Access> {
    return {};
  }
  /** Sends the entries that the worker has not seen, and returns where the session stands. */
  protected sync(): Position | undefined {
    return undefined;
  }
  /** Sends the whole branch. */
  protected resync(): void {}
  /** Posts a request for the sake of the status in its reply. */
  protected refreshStatus(): void {}
  protected showFooter(_text: string): void {}

  /** Whether a worker is running or about to. */
  get alive(): boolean {
    return !this.absent && (this.worker !== undefined || this.program === undefined);
  }

  /** Whether the worker still owes the reply to an earlier request. */
  get isBehind(): boolean {
    return this.waiters.size > 0;
  }

  /** Whether `status` comes from the running worker and takes the present model into account. */
  get statusIsCurrent(): boolean {
    return this.ready && this.statusId > this.modelSentAfterId;
  }

  tell(event: Event): void {
    if (event.type === "model") this.modelSentAfterId = this.lastId;
    if (event.type === "branch") this.branchSentAfterId = this.lastId;
    this.worker?.send([eventLine(event)]);
  }

  /** Sends a request without waiting for its reply, and returns its id. */
  post(request: Request, { usage, farBelow }: Gauge): number {
    const synced = this.sync();
    const position = synced && { ...synced, usage };
    const id = ++this.lastId;
    const at = request.type === "boundary" ? Date.now() : undefined;
    const event = { ...request, id, at, position };
    if (farBelow && "waiting" in request) this.worker?.sendSoon([eventLine(event)]);
    else this.tell(event);
    return id;
  }

  /** Waits for the reply, until the deadline, `signal` or `interrupt()`. */
  async ask(request: Request, gauge: Gauge, signal = this.interruption.signal): Promise<Answer> {
    const stop = AbortSignal.any([this.interruption.signal, signal]);
    const isBoundary = request.type === "boundary";
    const isLastChance = isBoundary && request.kind === "summary";
    if (isLastChance) await this.awaitInstall(stop);
    const { deadlineMs } = this.status;
    const overdue = `did not answer within ${deadlineMs / 1000} s`;
    const { promise: gaveUp, resolve: giveUp } = Promise.withResolvers<Answer>();
    const cancel = () => giveUp(CANCELLED);
    const timer = setTimeout(() => {
      giveUp({ type: "failure", cause: `the worker ${overdue}` });
      this.worker?.fail(overdue);
    }, deadlineMs);
    const doing = "arguments" in request ? "searching" : "making room in the context";
    const slow = setTimeout(() => this.ready && this.showFooter(`jev-tidy · ${doing}…`), SLOW_MS);
    stop.addEventListener("abort", cancel);
    if (stop.aborted) cancel();
    const exchange = () => this.exchange(request, gauge, gaveUp);
    try {
      const early = await Promise.race([gaveUp, this.settled]);
      if (early) return early;
      // What is absent has been announced already, but a user who types a command is owed an answer.
      if (this.absent && isBoundary) return CANCELLED;
      this.revive(!isBoundary || isLastChance);
      const wasUp = this.worker !== undefined;
      let answer = await exchange();
      if ("hasDied" in answer && wasUp) {
        timer.refresh();
        this.revive(true);
        answer = await exchange();
      }
      if (isResync(answer)) answer = await exchange();
      if (!isResync(answer)) return answer;
      return { type: "failure", cause: `the worker's copy of the session differs from ${this.site.host}'s` };
    } finally {
      clearTimeout(timer);
      clearTimeout(slow);
      stop.removeEventListener("abort", cancel);
    }
  }

  /** Cancels every request that is being waited for. */
  interrupt(): void {
    this.interruption.abort();
    this.interruption = new AbortController();
  }

  /** A worker reads its key and address once, so a change takes a new worker. */
  refreshKey(): Promise<void> {
    this.settled = this.settled.then(async () => {
      const before = JSON.stringify(this.access);
      if (!this.program || !(await this.readAccess()) || before === JSON.stringify(this.access)) return;
      await this.stopWorker();
      this.revive(true);
    });
    return this.settled;
  }

  /** Nothing is shown or received after this. */
  close(): Promise<void> {
    this.interrupt();
    this.absent = true;
    this.closing.abort();
    return this.stopWorker();
  }

  protected start(): void {
    this.settled = new Promise((done) => void this.locate(done).finally(done));
  }

  /** Starts a worker if there is none and its pause is over. */
  protected revive(ignoreBackOff = false): void {
    if (this.worker || !this.program || this.absent) return;
    if (!ignoreBackOff && performance.now() < this.nextStartMs) return;
    try {
      this.worker = new Worker(this.program, this.access, { onLine: this.onLine, onDeath: this.onDeath });
      this.worker.attach();
      this.forgetWorker(CANCELLED);
      this.modelSentAfterId = -1;
      this.greet();
    } catch (error) {
      const cause = `could not start (${messageOf(error)})`;
      if (this.worker) this.worker.fail(cause);
      else this.onDeath(cause);
    }
  }

  private async exchange(request: Request, gauge: Gauge, gaveUp: Promise<Answer>): Promise<Answer> {
    const id = this.post(request, gauge);
    if (!this.worker) return { type: "failure", cause: this.trouble };
    // A waiter stays after a cancel, to swallow the late reply.
    const answer = await Promise.race([gaveUp, new Promise<Answer>((done) => this.waiters.set(id, done))]);
    if (answer === CANCELLED) {
      this.tell({ type: "cancel", id });
      // A late reply's footer counts what was never committed.
      this.refreshStatus();
    }
    return answer;
  }

  private readonly onLine = (line: WorkerLine): void => {
    if (line.type === "ready") this.onReady(line);
    if (line.type !== "reply") return;
    if (isResync(line) && line.id > this.branchSentAfterId) this.resync();
    this.adopt(line, line.id);
    this.waiters.get(line.id)?.(line);
    this.waiters.delete(line.id);
    this.deaths = 0;
  };

  private onReady(ready: Ready): void {
    if (ready.protocol === PROTOCOL_VERSION) {
      this.ready = true;
      this.adopt(ready, 0);
    } else {
      const versions = `the worker (${ready.version}) speaks protocol ${ready.protocol} and the extension ${PROTOCOL_VERSION}`;
      this.giveUp(`off, because ${versions}: install the same version of both`);
    }
  }

  private adopt(line: WorkerLine, id: number): void {
    if (line.status.preset !== this.status.preset) void this.refreshKey();
    this.status = line.status;
    this.statusId = id;
    this.showFooter(line.status.footer);
    this.receive(line, this.waiters.has(id));
  }

  private readonly onDeath = (cause: string): void => {
    this.worker = undefined;
    this.trouble = `the worker ${cause}`;
    this.nextStartMs = performance.now() + (BACK_OFF_MS[this.deaths++] ?? LONGEST_BACK_OFF_MS);
    this.showFooter("jev-tidy: worker stopped");
    this.forgetWorker({ type: "failure", cause: this.trouble, hasDied: true });
  };

  /** Gives `answer` to all who wait for a worker that is no longer there. */
  private forgetWorker(answer: Answer): void {
    this.ready = false;
    for (const waiter of this.waiters.values()) waiter(answer);
    this.waiters.clear();
  }

  /** This session will have no worker. */
  private giveUp(reason: string): void {
    if (this.closing.signal.aborted) return;
    this.trouble = reason;
    void this.close();
    this.showFooter("");
    this.show({ level: "warning", text: reason });
  }

  /** From `onSlow` on, the host runs as usual, short of a summary. */
  private async locate(onSlow: () => void): Promise<void> {
    const { signal } = this.closing;
    const onInstalling = () => {
      if (signal.aborted) return;
      this.absent = true;
      this.trouble = "the worker is still being installed";
      this.showFooter("jev-tidy: installing…");
      onSlow();
    };
    try {
      let program = process.env.JEV_TIDY_WORKER?.trim();
      if (!program) {
        // Every module that loads with the extension counts against the host's start-up.
        const { findProgram } = await import("./installer.ts");
        program = await findProgram(this.site, signal, onInstalling, (it) => signal.aborted || this.show(it, true));
      }
      if (signal.aborted || !(await this.readAccess())) return;
      this.program = basename(program) === program ? program : resolve(program);
      this.absent = false;
      this.revive();
    } catch (error) {
      this.giveUp(messageOf(error));
    }
  }

  /** A minute's wait costs less than a summary. The timer that shows it also keeps a host with no UI alive. */
  private async awaitInstall(stop: AbortSignal): Promise<void> {
    const text = `jev-tidy: the context is full, so ${this.site.host} waits for the worker's set-up. Escape stops the run.`;
    for (let waitedS = 0; waitedS < LONGEST_INSTALL_S; waitedS++) {
      if (!this.absent || this.closing.signal.aborted || stop.aborted) return;
      if (waitedS === 0) this.show({ level: "info", text });
      this.showFooter(`jev-tidy: installing… waited ${waitedS} s`);
      await sleep(1000, undefined, { signal: stop }).catch(() => {});
    }
  }

  /** Returns false if the session ended meanwhile. */
  private async readAccess(): Promise<boolean> {
    this.access = await this.findAccess().catch(() => ({ withheld: `${this.site.host}'s keys cannot be read` }));
    return !this.closing.signal.aborted;
  }

  private async stopWorker(): Promise<void> {
    const { worker } = this;
    this.worker = undefined;
    await worker?.stop();
  }
}

function isResync(answer: Answer): boolean {
  return answer.type === "reply" && answer.outcome === "resync";
}
