// Gets a worker for a session that names none: one on PATH, or a private one, installed if need be.

import { execFile, spawn } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { accessSync, readdirSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, parse, relative, resolve, sep } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { attempt } from "../pi/notices.ts";
import type { Notice } from "../protocol.ts";

const PYTHON_NAMES = ["python3", "python", "py", ...[11, 12, 13, 14, 15, 16].map((minor) => `python3.${minor}`)];
const NO_PYTHON =
  "off, because it needs Python 3.11 or newer with venv (python3-venv on Debian and Ubuntu): install that and restart pi";
/** The exit status of worker/bootstrap.py while another one is at work. */
const BUSY = 75;
const BUSY_RETRY_MS = 1000;
const SOURCE = fileURLToPath(new URL("../..", import.meta.url));
/** Another copy of the package may own an environment, so that one goes only after a month without a session. */
const UNUSED_MS = 30 * 24 * 3600 * 1000;
const CLAIM = /^session-(\d+)-/;
const EXE = process.platform === "win32" ? ".exe" : "";
/** Far above a cold start of Python. It bounds how long a stuck program can hold up pi's exit. */
const ANSWER_MS = 5000;
/** These could lead Python, pip or uv into the project or another environment, or hand them a key. */
const WITHHELD = /^(PATH|PYTHON.*|VIRTUAL_ENV|PIP_(TARGET|PREFIX|ROOT)|UV_(PROJECT|WORKING).*|.*_API_KEY)$/i;

export interface Session {
  cwd: string;
  show(notice: Notice): void;
}

export class Installer {
  private readonly programs: Programs;
  private readonly home = resolve(getAgentDir(), "jev-tidy");
  /** pi puts this folder on the PATH of its shell, so `!jev-tidy` works there. */
  private readonly launcher = resolve(getAgentDir(), "bin", `jev-tidy${EXE}`);

  constructor(
    private readonly session: Session,
    private readonly signal: AbortSignal,
  ) {
    this.programs = new Programs(session.cwd);
  }

  async onPath(): Promise<string | undefined> {
    const { version } = JSON.parse(readFileSync(join(SOURCE, "package.json"), "utf8"));
    for (const program of this.programs.named("jev-tidy")) {
      // Our own launcher may be from before an update that kept the version.
      if (isInside(program, this.launcher)) continue;
      if ((await this.programs.ask(program, "--version")).split(/\s+/).includes(version)) return program;
    }
  }

  async ownProgram(onStatus: (text: string) => void): Promise<string> {
    const environments = new Environments(this.home);
    let found = environments.current();
    if (!found) {
      onStatus("jev-tidy: installing…");
      found = await this.install(environments);
      this.show("info", `jev-tidy is ready. Its command-line program is ${this.launcher}; here, try !jev-tidy doctor`);
    } else if (environments.obsolete().length > 0 || !exists(this.launcher)) {
      void this.bootstrap(found.python, environments);
    }
    claim(found, this.signal);
    return found.program;
  }

  /** It starts the set-up even if the session has ended meanwhile, or short sessions would never get a worker. */
  private async install(environments: Environments): Promise<Environment> {
    const unseen = environments.takeFailure();
    if (unseen) this.show("warning", `${unseen}; trying again`);
    const python = await this.findPython();
    while ((await this.bootstrap(python, environments)) === BUSY) {
      await sleep(BUSY_RETRY_MS, undefined, { ref: false, signal: this.signal });
    }
    this.signal.throwIfAborted();
    const built = environments.current();
    if (built) return built;
    const failure = environments.takeFailure() ?? `the set-up in ${this.home} was cut short or cannot write there`;
    throw new Error(`${failure}; the next start tries again`);
  }

  private async findPython(): Promise<string> {
    const [uv] = this.programs.named("uv");
    const canInstall = uv ? "True" : "any(map(importlib.util.find_spec, ['ensurepip', 'pip']))";
    const probe = `import sys, importlib.util; print(sys.version_info >= (3, 11) and ${canInstall})`;
    for (const python of PYTHON_NAMES.flatMap((name) => this.programs.named(name))) {
      if ((await this.programs.ask(python, "-I", "-c", probe)) === "True") return python;
    }
    const managed = uv && (await this.programs.ask(uv, "python", "find", "--system", "--no-project", ">=3.11"));
    if (!managed) throw new Error(NO_PYTHON);
    return managed;
  }

  /** Resolves to the exit status. The process is detached, so it goes on when pi exits. */
  private bootstrap(python: string, environments: Environments): Promise<number | null> {
    const job = {
      source: SOURCE,
      home: this.home,
      fingerprint: environments.fingerprint,
      launcher: this.launcher,
      uv: this.programs.named("uv")[0] ?? null,
      obsolete: environments.obsolete(),
    };
    const args = ["-I", join(SOURCE, "worker", "bootstrap.py"), JSON.stringify(job)];
    const child = spawn(python, args, { ...this.programs.options, detached: true, stdio: "ignore" });
    child.unref();
    return new Promise((done) => child.once("exit", done).once("error", () => done(null)));
  }

  private show(level: Notice["level"], text: string): void {
    if (!this.signal.aborted) this.session.show({ level, text });
  }
}

/** A folder with its `ready.json`, which is written last. */
interface Environment {
  folder: string;
  fingerprint: string;
  source: string;
  /** The interpreter that it was made from. An upgrade of the system can take that away. */
  python: string;
  program: string;
}

/** Of the contents: an update can keep the version, and a package manager can keep the times. */
function fingerprint(): string {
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

/**
 * The private Python environments in pi's agent folder. worker/bootstrap.py makes and removes them. Other sessions
 * change these files at any moment, and the folder may be read-only, so any use of one may fail.
 */
class Environments {
  readonly fingerprint = fingerprint();

  constructor(private readonly home: string) {}

  current(): Environment | undefined {
    return this.all().find((each) => this.isCurrent(each));
  }

  /** Those that an update replaced or that nobody starts any more, unless a session is running on them. */
  obsolete(): string[] {
    const isReplaced = (each: Environment) => each.source === SOURCE || !exists(each.source);
    const isForgotten = (each: Environment) => Date.now() - statSync(each.folder).mtimeMs > UNUSED_MS;
    return this.all()
      .filter((each) => !this.isCurrent(each) && (isReplaced(each) || isForgotten(each)) && !isClaimed(each))
      .map((each) => each.folder);
  }

  /** Why the last set-up failed, for the first session that asks. */
  takeFailure(): string | undefined {
    const file = join(this.home, "failure.txt");
    const failure = attempt(() => readFileSync(file, "utf8"));
    if (failure) rmSync(file, { force: true });
    return failure;
  }

  private isCurrent(each: Environment): boolean {
    return each.fingerprint === this.fingerprint && exists(each.python) && exists(each.program);
  }

  private all(): Environment[] {
    return (attempt(() => readdirSync(this.home)) ?? []).flatMap((name) => {
      const folder = join(this.home, name);
      return attempt(() => ({ ...JSON.parse(readFileSync(join(folder, "ready.json"), "utf8")), folder })) ?? [];
    });
  }
}

/** Keeps the environment from removal until `signal` aborts or this process ends. */
function claim({ folder }: Environment, signal: AbortSignal): void {
  const file = join(folder, `session-${process.pid}-${randomUUID()}`);
  attempt(() => writeFileSync(file, ""));
  signal.addEventListener("abort", () => attempt(() => rmSync(file)));
}

function isClaimed({ folder }: Environment): boolean {
  const pids = (attempt(() => readdirSync(folder)) ?? []).flatMap((name) => CLAIM.exec(name)?.[1] ?? []);
  return pids.some((pid) => attempt(() => process.kill(Number(pid), 0)));
}

/** Finds and asks programs on PATH, leaving out any that the user's project could have put there. */
class Programs {
  /** Version managers and uv read settings from the working folder and those above it. The root has none above. */
  readonly options: { cwd: string; env: NodeJS.ProcessEnv; windowsHide: true };
  private readonly folders: string[];

  constructor(private readonly project: string) {
    const entries = (process.env.PATH ?? "").split(delimiter);
    this.folders = [...new Set(entries)].filter((entry) => isAbsolute(entry) && !this.isProjects(entry));
    const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !WITHHELD.test(name)));
    env.PATH = this.folders.join(delimiter);
    this.options = { cwd: parse(process.execPath).root, env, windowsHide: true };
  }

  /** Every program of that name, in PATH's order. */
  named(name: string): string[] {
    const paths = this.folders.map((folder) => join(folder, name + EXE));
    return paths.filter((path) => exists(path) && !this.isProjects(path));
  }

  /** What the program prints, or nothing if it fails. */
  ask(program: string, ...args: string[]): Promise<string> {
    const options = { ...this.options, timeout: ANSWER_MS, killSignal: "SIGKILL" as const };
    return new Promise<string>((done) => {
      execFile(program, args, options, (error, stdout) => done(error ? "" : stdout.trim())).stdin?.end();
    }).catch(() => "");
  }

  /** A home folder, or one above it, is no project: it holds the user's own tools. */
  private isProjects(path: string): boolean {
    return isInside(path, this.project) && !isInside(homedir(), this.project);
  }
}

/** `existsSync` misses the aliases by which Windows runs programs from the Store. */
function exists(path: string): boolean {
  try {
    accessSync(path);
    return true;
  } catch {
    return false;
  }
}

/** Symbolic links are followed. */
function isInside(path: string, folder: string): boolean {
  const real = (each: string) => attempt(() => realpathSync.native(each)) ?? each;
  const way = relative(real(folder), real(path));
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}
