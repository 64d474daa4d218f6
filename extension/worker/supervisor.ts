// Keeps one worker running for a session: started in the background, and again after a death or a change of key.

import { basename, resolve } from "node:path";
import type { Access } from "../pi/keys.ts";
import { messageOf } from "../pi/notices.ts";
import type { Session } from "./installer.ts";
import { type Listener, Worker } from "./process.ts";

/** The pause before the next start, by the number of deaths since the last reply. */
const BACK_OFF_MS = [0, 1000, 2000, 5000, 15_000, 60_000];

export interface Owner extends Listener, Session {
  findAccess(): Promise<Access>;
  onStart(): void;
  onInstalling(text: string): void;
  /** This session will have no worker. */
  onGiveUp(reason: string): void;
}

export class Supervisor {
  worker?: Worker;
  /** Why there is no worker, as a sentence for the user. */
  trouble = "the worker has not started";
  /** While set, pi runs as it would without jev-tidy: no wait and no failure line. */
  absent = false;
  /** Settles when the start or change of key in progress is over, or turns out to need an install. */
  settled: Promise<unknown>;

  private readonly closing = new AbortController();
  private program?: string;
  private access: Access = {};
  private deaths = 0;
  private nextStartMs = 0;

  constructor(private readonly owner: Owner) {
    this.settled = new Promise<void>((done) => void this.locate(done).finally(done));
  }

  get isInstalling(): boolean {
    return this.absent && !this.closing.signal.aborted;
  }

  /** Whether a worker is running or about to. */
  get alive(): boolean {
    return !this.absent && (this.worker !== undefined || this.program === undefined);
  }

  /** Starts a worker if there is none and its pause is over. */
  revive(ignoreBackOff = false): void {
    if (this.worker || !this.program || this.absent) return;
    if (!ignoreBackOff && performance.now() < this.nextStartMs) return;
    const listener: Listener = {
      onLine: (line) => {
        this.owner.onLine(line);
        if (line.type === "reply") this.deaths = 0;
      },
      onDeath: (cause) => {
        this.worker = undefined;
        this.trouble = `the worker ${cause}`;
        this.nextStartMs = performance.now() + (BACK_OFF_MS[Math.min(this.deaths++, BACK_OFF_MS.length - 1)] ?? 0);
        this.owner.onDeath(this.trouble);
      },
    };
    try {
      this.worker = new Worker(this.program, this.access, listener);
      this.worker.attach();
      this.owner.onStart();
    } catch (error) {
      const cause = `could not start (${messageOf(error)})`;
      if (this.worker) this.worker.fail(cause);
      else listener.onDeath(cause);
    }
  }

  /** A worker reads its key and address once, so a change takes a new worker. */
  refreshKey(): Promise<unknown> {
    this.settled = this.settled.then(async () => {
      const before = this.access;
      if (!this.program || !(await this.readAccess()) || JSON.stringify(before) === JSON.stringify(this.access)) return;
      await this.stopWorker();
      this.revive(true);
    });
    return this.settled;
  }

  giveUp(reason: string): void {
    if (this.closing.signal.aborted) return;
    this.trouble = reason;
    void this.close();
    this.owner.onGiveUp(reason);
  }

  close(): Promise<void> {
    this.absent = true;
    this.closing.abort();
    return this.stopWorker();
  }

  private async locate(onSlow: () => void): Promise<void> {
    const { signal } = this.closing;
    const onStatus = (text: string) => {
      if (signal.aborted) return;
      this.absent = true;
      this.trouble = "the worker is still being installed";
      this.owner.onInstalling(text);
      onSlow();
    };
    try {
      const program = await findWorker(onStatus, signal, this.owner);
      if (signal.aborted || !(await this.readAccess())) return;
      this.program = program;
      this.absent = false;
      this.revive();
    } catch (error) {
      this.giveUp(messageOf(error));
    }
  }

  /** False if the session ended meanwhile. */
  private async readAccess(): Promise<boolean> {
    this.access = await this.owner.findAccess().catch(() => ({ withheld: "pi's keys cannot be read" }));
    return !this.closing.signal.aborted;
  }

  private async stopWorker(): Promise<void> {
    const worker = this.worker;
    this.worker = undefined;
    await worker?.stop();
  }
}

/**
 * Resolves to the worker's program, or rejects with one sentence for the user. `onStatus` puts a slow step in pi's
 * footer, and from then on pi runs as usual, short of a summary. Nothing here may keep `pi -p` from exiting.
 */
async function findWorker(onStatus: (text: string) => void, signal: AbortSignal, session: Session): Promise<string> {
  const named = process.env.JEV_TIDY_WORKER?.trim();
  if (named) return basename(named) === named ? named : resolve(named);
  // Every module that loads with the extension counts against pi's start-up.
  const { Installer } = await import("./installer.ts");
  const installer = new Installer(session, signal);
  return (await installer.onPath()) ?? installer.ownProgram(onStatus);
}
