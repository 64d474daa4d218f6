// The private Python environments in pi's agent folder. worker/bootstrap.py makes and removes them.

import { createHash, randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const SOURCE = fileURLToPath(new URL("../..", import.meta.url));
/** Another copy of the package may own an environment, so that one goes only after a month without a session. */
const UNUSED_MS = 30 * 24 * 3600 * 1000;
const CLAIM = /^session-(\d+)-/;

/** A folder with its `ready.json`, which is written last. */
export interface Environment {
  folder: string;
  fingerprint: string;
  source: string;
  /** The interpreter that it was made from. An upgrade of the system can take that away. */
  python: string;
  program: string;
}

/** Of the contents: an update can keep the version, and a package manager can keep the times. */
export function fingerprint(): string {
  const hash = createHash("sha256").update(process.platform + process.arch);
  const add = (name: string) => hash.update(`\0${name}\0`).update(readFileSync(join(SOURCE, name)));
  const walk = (folder: string) => {
    const entries = readdirSync(join(SOURCE, folder), { withFileTypes: true });
    for (const entry of entries.sort((one, other) => (one.name < other.name ? -1 : 1))) {
      if (!/^\.|^__pycache__$/.test(entry.name)) (entry.isDirectory() ? walk : add)(`${folder}/${entry.name}`);
    }
  };
  add("pyproject.toml");
  walk("protocol");
  walk("worker");
  return hash.digest("hex").slice(0, 16);
}

export class Environments {
  constructor(
    readonly home: string,
    readonly fingerprint: string,
  ) {}

  current(): Environment | undefined {
    return this.all().find((each) => this.isCurrent(each));
  }

  /** Those that an update replaced or that nobody starts any more, unless a session is running on them. */
  obsolete(): string[] {
    const isReplaced = (each: Environment) => each.source === SOURCE || !existsSync(each.source);
    const isForgotten = (each: Environment) => Date.now() - statSync(each.folder).mtimeMs > UNUSED_MS;
    return this.all()
      .filter((each) => !this.isCurrent(each) && (isReplaced(each) || isForgotten(each)) && !isClaimed(each))
      .map((each) => each.folder);
  }

  /** Why the last set-up failed, for the first session that asks. */
  takeFailure(): string | undefined {
    const file = join(this.home, "failure.txt");
    const failure = unlessGone(() => readFileSync(file, "utf8"));
    if (failure) rmSync(file, { force: true });
    return failure;
  }

  private isCurrent(each: Environment): boolean {
    return each.fingerprint === this.fingerprint && existsSync(each.python) && existsSync(each.program);
  }

  private all(): Environment[] {
    return (unlessGone(() => readdirSync(this.home)) ?? []).flatMap((name) => {
      const folder = join(this.home, name);
      return unlessGone(() => ({ ...JSON.parse(readFileSync(join(folder, "ready.json"), "utf8")), folder })) ?? [];
    });
  }
}

/** Keeps the environment from removal until `signal` aborts or this process ends. */
export function claim({ folder }: Environment, signal: AbortSignal): void {
  const file = join(folder, `session-${process.pid}-${randomUUID()}`);
  unlessGone(() => writeFileSync(file, ""));
  signal.addEventListener("abort", () => unlessGone(() => rmSync(file)));
}

function isClaimed({ folder }: Environment): boolean {
  const pids = (unlessGone(() => readdirSync(folder)) ?? []).flatMap((name) => CLAIM.exec(name)?.[1] ?? []);
  return pids.some((pid) => unlessGone(() => process.kill(Number(pid), 0)));
}

/** Other sessions change these files at any moment, and the folder may be read-only. */
function unlessGone<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
