// Gets a worker for a session that names none: one on PATH, or a private one, installed if need be.

import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import type { Notice } from "../protocol.ts";
import { claim, type Environment, Environments, fingerprint, SOURCE } from "./environments.ts";
import { EXE, isInside, Programs } from "./programs.ts";

const PYTHON_NAMES = ["python3", "python", "py", ...[11, 12, 13, 14, 15, 16].map((minor) => `python3.${minor}`)];
const NO_PYTHON =
  "off, because it needs Python 3.11 or newer with venv (python3-venv on Debian and Ubuntu): install that and restart pi";
/** The exit status of worker/bootstrap.py while another one is at work. */
const BUSY = 75;
const BUSY_RETRY_MS = 1000;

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
    const environments = new Environments(this.home, fingerprint());
    let found = environments.current();
    if (!found) {
      onStatus("jev-tidy: installing…");
      found = await this.install(environments);
      this.show("info", `jev-tidy is ready. Its command-line program is ${this.launcher}; here, try !jev-tidy doctor`);
    } else if (environments.obsolete().length > 0 || !existsSync(this.launcher)) {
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
