// Gets a worker for a session that names none: one on PATH, or the private one of worker/bootstrap.py.

import { execFile, spawn } from "node:child_process";
import { accessSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, parse, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import type { Notice } from "../protocol.ts";
import { attempt } from "./errors.ts";

const PYTHON_NAMES = ["python3", "python", "py", ...[11, 12, 13, 14, 15, 16].map((minor) => `python3.${minor}`)];
const SOURCE = fileURLToPath(new URL("../..", import.meta.url));
const EXE = process.platform === "win32" ? ".exe" : "";
/** Far above a cold start of Python. It bounds how long a stuck program can hold up the host's exit. */
const ANSWER_MS = 5000;
/** These could lead Python, pip or uv into the project or another environment, or hand them a key. */
const WITHHELD = /^(PATH|PYTHON.*|VIRTUAL_ENV|PIP_(TARGET|PREFIX|ROOT)|UV_(PROJECT|WORKING).*|.*_API_KEY)$/i;

export interface Site {
  /** The host's name, for the user. */
  host: string;
  /** The user's project. */
  cwd: string;
  /** The host's own folder. Its `bin` is on the PATH of the host's shell. */
  folder: string;
}

/**
 * Resolves to the worker's program, or rejects with one sentence for the user. It starts the set-up even if the session
 * has ended meanwhile, or short sessions would never get a worker. The set-up does not keep the host from exiting.
 */
export async function findProgram(
  { host, cwd, folder }: Site,
  ended: AbortSignal,
  onInstalling: () => void,
  show: (notice: Notice) => void,
): Promise<string> {
  const programs = new Programs(cwd);
  const launcher = join(folder, "bin", `jev-tidy${EXE}`);
  const { version } = JSON.parse(readFileSync(join(SOURCE, "package.json"), "utf8"));
  for (const program of programs.named("jev-tidy")) {
    // Our own launcher may be from before an update that kept the version.
    if (isInside(program, launcher)) continue;
    if ((await programs.ask(program, "--version")).split(/\s+/).includes(version)) return program;
  }

  const home = join(folder, "jev-tidy");
  const uv = programs.named("uv")[0] ?? "";
  const args = (verb: string) => ["-I", join(SOURCE, "worker", "bootstrap.py"), verb, folder, `${process.pid}`, uv];
  const find = async (python: string): Promise<{ program?: string; hasWork?: boolean } | undefined> => {
    const printed = await programs.ask(python, ...args("find"));
    return attempt(() => JSON.parse(printed));
  };
  // This comes first, since a short session is over before Python has answered.
  const unseen = takeFailure(home);
  if (unseen) show({ level: "warning", text: `${unseen}; trying again` });
  for await (const python of programs.pythons(uv)) {
    const before = await find(python);
    if (!before) continue;
    if (before.program) {
      if (before.hasWork) void programs.detach(python, args("install"));
      return before.program;
    }
    onInstalling();
    await programs.detach(python, args("install"));
    ended.throwIfAborted();
    const program = (await find(python))?.program;
    if (!program) {
      const failure = takeFailure(home) ?? `the set-up in ${home} was cut short or cannot write there`;
      throw new Error(`${failure}; the next start tries again`);
    }
    show({
      level: "info",
      text: `jev-tidy is ready. Its command-line program is ${launcher}; here, try !jev-tidy doctor`,
    });
    return program;
  }
  throw new Error(
    `off, because it needs Python 3.11 or newer with venv (python3-venv on Debian and Ubuntu): install that and restart ${host}`,
  );
}

/** Returns why the last set-up failed, to the first session that asks. */
function takeFailure(home: string): string | undefined {
  const file = join(home, "failure.txt");
  const failure = attempt(() => readFileSync(file, "utf8"));
  if (failure) rmSync(file, { force: true });
  return failure;
}

/** Finds and asks programs on PATH, leaving out any that the user's project could have put there. */
class Programs {
  /** Version managers and uv read settings from the working folder and those above it. The root has none above. */
  private readonly options: { cwd: string; env: NodeJS.ProcessEnv; windowsHide: true };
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

  /** Those on PATH, and then one that only uv knows of. */
  async *pythons(uv: string): AsyncGenerator<string> {
    for (const name of PYTHON_NAMES) yield* this.named(name);
    if (uv) yield this.ask(uv, "python", "find", "--system", "--no-project", ">=3.11");
  }

  /** Resolves when the program ends. It goes on when the host exits. */
  detach(program: string, args: string[]): Promise<unknown> {
    const child = spawn(program, args, { ...this.options, detached: true, stdio: "ignore" });
    child.unref();
    return new Promise((done) => child.once("exit", done).once("error", done));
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
