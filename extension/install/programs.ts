// Finds and asks programs on PATH, leaving out any that the user's project could have put there.

import { execFile } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, parse, relative, sep } from "node:path";

export const EXE = process.platform === "win32" ? ".exe" : "";
/** Far above a cold start of Python. It bounds how long a stuck program can hold up pi's exit. */
const ANSWER_MS = 5000;
/** These could lead Python, pip or uv into the project or another environment, or hand them a key. */
const WITHHELD = /^(PATH|PYTHON.*|VIRTUAL_ENV|PIP_(TARGET|PREFIX|ROOT)|UV_(PROJECT|WORKING).*|.*_API_KEY)$/i;

export class Programs {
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
    return paths.filter((path) => existsSync(path) && !this.isProjects(path));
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

/** Symbolic links are followed. */
export function isInside(path: string, folder: string): boolean {
  const real = (each: string) => (existsSync(each) ? realpathSync.native(each) : each);
  const way = relative(real(folder), real(path));
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}
