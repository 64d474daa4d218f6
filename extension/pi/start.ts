// What must be known of the user's preset before the worker is up, since `pi -p` can be well on its way by then.

import { resolve } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { FLOOR_TOKENS, type Settings, type Status } from "../protocol.ts";
import { CURATOR_COMMAND } from "./curator.ts";
import type { Layer } from "./settings.ts";

const DEFAULT_DEADLINE_MS = 15_000;
/** Bounds the wait for a worker that never becomes ready, whatever the unchecked setting says. */
const LONGEST_START_MS = 120_000;

const PRUNE_FLAGS = {
  "jev-prune": { type: "boolean", description: "Start with Jev pruning on" },
  "no-jev-prune": { type: "boolean", description: "Start with Jev pruning off" },
  "jev-prune-config": { type: "string", description: "Read Jev pruning settings from this JSON file" },
} as const;

const EARLY: Record<string, { command: string; status: Partial<Status>; flags?: typeof PRUNE_FLAGS }> = {
  compact: { command: "jev-compact", status: { wakeTokens: null } },
  prune: { command: "jev-prune", status: { beforeRequests: true }, flags: PRUNE_FLAGS },
  curator: { command: CURATOR_COMMAND, status: { wakeTokens: 0 } },
};

/** Registers the preset's flags, and returns the names of the commands that may be typed from the start. */
export function prepare(pi: ExtensionAPI, user: Layer): string[] {
  const early = EARLY[assumedStatus(user).preset];
  for (const [name, options] of Object.entries(early?.flags ?? {})) pi.registerFlag(name, options);
  return early?.command ? ["jev-tidy", early.command] : ["jev-tidy"];
}

export function readFlags(pi: ExtensionAPI): Settings["flags"] {
  const given = Object.keys(PRUNE_FLAGS).map((name) => [name, pi.getFlag(name)] as const);
  // The worker runs in another folder, so the one flag that is a path goes as an absolute one.
  return Object.fromEntries(
    given.flatMap(([name, value]) => (value ? [[name, value === true || resolve(value)]] : [])),
  );
}

export function assumedStatus(user: Layer): Status {
  const preset = String(user.jevTidy?.preset ?? "tidy");
  const { enabled, fold, timing, softLimit } = user.jevTidy ?? {};
  const deadlineMs = Number(user.jevTidy?.deadlineMs);
  return {
    preset,
    footer: "",
    deadlineMs: deadlineMs > 0 ? Math.min(deadlineMs, LONGEST_START_MS) : DEFAULT_DEADLINE_MS,
    wakeTokens: softLimit ? 0 : Number.POSITIVE_INFINITY,
    earlyTokens: preset === "tidy" && enabled !== false && fold !== false && timing !== "line" ? FLOOR_TOKENS : null,
    beforeRequests: false,
    ...(enabled === false ? { wakeTokens: null } : EARLY[preset]?.status),
  };
}
