// Finds the worker's program.

import { basename, resolve } from "node:path";

/** How to run `jev-tidy`. The caller adds `serve`, and runs it outside the user's project folder. */
export interface WorkerCommand {
  command: string;
  args: string[];
}

/**
 * Called once a session. It rejects with one sentence for the user where there is no worker to be had.
 *
 * `onStatus` puts a slow step in pi's footer. From its first call until the promise settles, pi runs as usual and no
 * boundary waits. `signal` aborts when the session ends. Nothing here may keep `pi -p` from exiting.
 */
export async function findWorker(_onStatus: (text: string) => void, _signal: AbortSignal): Promise<WorkerCommand> {
  const named = process.env.JEV_TIDY_WORKER?.trim();
  if (!named) throw new Error("no worker: set JEV_TIDY_WORKER to the path of the jev-tidy program");
  return { command: basename(named) === named ? named : resolve(named), args: [] };
}
