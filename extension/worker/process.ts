// One `jev-tidy serve` process, its pipes and the lines sent on them. Nothing here blocks the host or keeps it from exiting.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { parse, resolve } from "node:path";
import type { Event, WorkerLine } from "../protocol.ts";
import { messageOf } from "./errors.ts";

/** About a thousand turns: a worker that far behind has stopped reading. */
const MAX_BACKLOG = 4096;
/** The worker's own limit for a line. */
const MAX_LINE_CHARS = 64 * 2 ** 20;
/** Small enough that encoding one line never holds up the host's UI. */
const CHUNK_CHARS = 256 * 1024;
const STDERR_TAIL_CHARS = 2000;
const CAUSE_CHARS = 200;
const EXIT_WAIT_MS = 1000;
/** A write wakes the worker, which costs the host more than the rest of a turn's work here. */
const SOON_MS = 200;
/** In a group of its own, the worker misses the terminal's signals and can be killed with whatever it started. */
const OWN_GROUP = process.platform !== "win32";

/** How the worker reaches Jev. It goes by environment only. */
export interface Access {
  key?: string;
  source?: string;
  /** It ends in the API's version. */
  baseUrl?: string;
  headers?: Record<string, string>;
  /** By model, the dollars for a million input tokens. */
  prices?: Record<string, number>;
  /** Why nothing may be sent. */
  withheld?: string;
}

interface Listener {
  onLine(line: WorkerLine): void;
  /** Called at most once, and not after `stop`. `cause` completes "the worker ...". */
  onDeath(cause: string): void;
}

export class Worker {
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly exited: Promise<unknown>;
  private readonly env: NodeJS.ProcessEnv;
  private backlog: Iterator<string>[] = [];
  private flushTimer?: NodeJS.Timeout;
  private partialLine = "";
  private stderrTail = "";
  private killed = false;

  constructor(
    program: string,
    private readonly access: Access,
    private listener: Listener | undefined,
  ) {
    this.env = environment(access);
    const cwd = parse(process.execPath).root;
    this.child = spawn(program, ["serve"], { cwd, env: this.env, detached: OWN_GROUP, windowsHide: true });
    this.exited = new Promise((done) => this.child.once("exit", done).once("error", done));
  }

  /** Connects the pipes. It is apart from the constructor so that, if it throws, the caller has a worker to fail. */
  attach(): void {
    const { child } = this;
    child.on("error", (error) => this.fail(`could not start (${error.message})`));
    child.on("exit", this.kill);
    child.on("close", (code, signal) => this.fail(signal ? `was killed by ${signal}` : this.describeExit(code)));
    child.stdin.on("drain", () => this.flush());
    // A broken pipe means that the process has gone, and `close` tells why.
    child.stdin.on("error", () => {});
    child.stdout.setEncoding("utf8").on("data", (chunk: string) => this.read(chunk));
    child.stderr.setEncoding("utf8").on("data", (chunk: string) => {
      this.stderrTail = (this.stderrTail + chunk).slice(-STDERR_TAIL_CHARS);
    });
    // Under Bun, stdin is no socket and has no `unref`.
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) (handle as Partial<Socket>).unref?.();
    process.once("exit", this.kill);
  }

  send(lines: Iterable<string>): void {
    this.sendSoon(lines);
    this.flush();
  }

  /** Goes with the next `send`, or else once the host is waiting for its model. */
  sendSoon(lines: Iterable<string>): void {
    this.backlog.push(lines[Symbol.iterator]());
    if (this.backlog.length > MAX_BACKLOG) this.fail("stopped reading");
    this.flushTimer ??= setTimeout(() => this.flush(), SOON_MS).unref();
  }

  fail(cause: string): void {
    const listener = this.listener;
    this.listener = undefined;
    this.kill();
    listener?.onDeath(cause);
  }

  /** Resolves once the process has gone. Only an event log is worth waiting for: the worker keeps nothing else. */
  async stop(): Promise<void> {
    this.listener = undefined;
    if (this.env.JEV_TIDY_RECORD) {
      this.send([eventLine({ type: "shutdown" })]);
      await this.awaitExit();
    }
    this.kill();
    await this.awaitExit();
  }

  private async awaitExit(): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([this.exited, new Promise((done) => (timer = setTimeout(done, EXIT_WAIT_MS)))]);
    clearTimeout(timer);
  }

  private readonly kill = (): void => {
    if (this.killed) return;
    this.killed = true;
    this.backlog = [];
    process.off("exit", this.kill);
    try {
      if (OWN_GROUP && this.child.pid) process.kill(-this.child.pid, "SIGKILL");
      else this.child.kill();
    } catch {
      // It has gone already.
    }
  };

  private flush(): void {
    const { stdin } = this.child;
    clearTimeout(this.flushTimer);
    this.flushTimer = undefined;
    // A turn's entries and its boundary go in one write, which wakes the worker once.
    stdin.cork();
    process.nextTick(() => stdin.uncork());
    while (this.backlog[0] && stdin.writable && !stdin.writableNeedDrain) {
      const next = this.backlog[0].next();
      if (next.done) this.backlog.shift();
      else stdin.write(next.value);
    }
  }

  private read(chunk: string): void {
    const lines = chunk.split("\n");
    lines[0] = this.partialLine + lines[0];
    this.partialLine = lines.pop() ?? "";
    if (this.partialLine.length > MAX_LINE_CHARS) this.fail("sent a line past the limit of 64 MiB");
    try {
      for (const line of lines) if (line.trim()) this.listener?.onLine(JSON.parse(line));
    } catch (error) {
      // Thrown from a stream's callback, it would end the host.
      this.fail(`sent a line that is not a reply (${error instanceof SyntaxError ? "not JSON" : messageOf(error)})`);
    }
  }

  private describeExit(code: number | null): string {
    let lastLine = this.stderrTail.trim().split("\n").at(-1) ?? "";
    const keys = Object.entries(this.env).map(([name, value]) => (name.endsWith("_KEY") ? value : ""));
    for (const value of [...keys, ...Object.values(this.access.headers ?? {})]) {
      if (value?.trim()) lastLine = lastLine.replaceAll(value.trim(), "[key]");
    }
    lastLine = lastLine.replace(/^jev-tidy: /, "").slice(0, CAUSE_CHARS);
    return `exited with status ${code}${lastLine && ` (${lastLine})`}`;
  }
}

/** With the root as its folder and these variables, Python has no way to import from the user's project. */
function environment({ key, source, baseUrl, headers, prices, withheld }: Access): NodeJS.ProcessEnv {
  const env: NodeJS.ProcessEnv = { ...process.env, PYTHONSAFEPATH: "1", PYTHONPATH: undefined, PYTHONHOME: undefined };
  for (const name of ["JEV_TIDY_RECORD", "JEV_TIDY_LOG"]) env[name] &&= resolve(env[name]);
  return {
    ...env,
    ...(key && { JEV_TIDY_KEY: key, JEV_TIDY_KEY_SOURCE: source }),
    JEV_TIDY_PROVIDER_URL: baseUrl,
    JEV_TIDY_HEADERS: JSON.stringify(headers),
    JEV_TIDY_PRICES: JSON.stringify(prices),
    JEV_TIDY_WITHHELD: withheld,
  };
}

/** JSON.stringify escapes exactly the lone surrogates. U+FFFD has the same length, so estimates still agree. */
function json(value: unknown): string {
  const text = JSON.stringify(value);
  if (!text.includes("\\ud")) return text;
  return text.replace(/\\\\|\\ud[89a-f]\w\w/g, (escaped) => (escaped === "\\\\" ? escaped : "\ufffd"));
}

export function eventLine(event: Event): string {
  return `${json(event)}\n`;
}

/** Lazy, so that entries waiting for a full pipe cost no memory beyond the host's own. */
export function* entryLines<T>(entries: T[], slim: (entry: T) => object): Generator<string> {
  let chunk = "";
  for (const [index, entry] of entries.entries()) {
    chunk += (chunk && ",") + json(slim(entry));
    if (chunk.length >= CHUNK_CHARS || index === entries.length - 1) {
      yield `{"type":"entries","entries":[${chunk}]}\n`;
      chunk = "";
    }
  }
}
