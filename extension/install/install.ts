// Finds the worker's program.

import { basename, resolve } from "node:path";
import type { Session } from "./installer.ts";

/** How to run `jev-tidy`. The caller adds `serve`, and runs it outside the user's project folder. */
export interface WorkerCommand {
  command: string;
  args: string[];
}

/**
 * Called once a session. It rejects with one sentence for the user where there is no worker to be had.
 *
 * `onStatus` puts a slow step in pi's footer. From its first call until the promise settles, pi runs as usual, short of
 * a summary. `signal` aborts when the session ends. Nothing here may keep `pi -p` from exiting.
 */
export async function findWorker(
  onStatus: (text: string) => void,
  signal: AbortSignal,
  session: Session,
): Promise<WorkerCommand> {
  const named = process.env.JEV_TIDY_WORKER?.trim();
  if (named) return { command: basename(named) === named ? named : resolve(named), args: [] };
  // Every module that loads with the extension counts against pi's start-up.
  const { Installer } = await import("./installer.ts");
  const installer = new Installer(session, signal);
  return { command: (await installer.onPath()) ?? (await installer.ownProgram(onStatus)), args: [] };
}
