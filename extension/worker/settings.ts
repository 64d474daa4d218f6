// Reads what the worker must know of pi's settings. The worker checks and merges them.

import { resolve } from "node:path";
import { type ExtensionAPI, type ExtensionContext, SettingsManager } from "@earendil-works/pi-coding-agent";
import type { Model, Settings, Status } from "../protocol.ts";
import { RECALL_TOOL } from "../recall/recall.ts";

/** Our members of one settings file, unchecked. */
export interface Layer {
  jevTidy?: { preset?: unknown; route?: unknown; enabled?: unknown; deadlineMs?: unknown } | null;
  jevCompact?: unknown;
}

const DEFAULT_DEADLINE_MS = 15_000;
/** Bounds the wait for a worker that never becomes ready, whatever the unchecked setting says. */
const LONGEST_START_MS = 120_000;

const PRUNE_FLAGS = {
  "jev-prune": { type: "boolean", description: "Start with Jev pruning on" },
  "no-jev-prune": { type: "boolean", description: "Start with Jev pruning off" },
  "jev-prune-config": { type: "string", description: "Read Jev pruning settings from this JSON file" },
} as const;

function ours(settings: object): Layer {
  const { jevTidy, jevCompact } = settings as Layer;
  return { jevTidy, jevCompact };
}

/** `pi.getSettings()` will not do: it has the project's settings merged in. */
export function readUserSettings(): Layer {
  return ours(SettingsManager.create(process.cwd(), undefined, { projectTrusted: false }).getGlobalSettings());
}

export function presetOf(user: Layer): string {
  return String(user.jevTidy?.preset ?? "tidy");
}

export function registerPruneFlags(pi: ExtensionAPI): void {
  for (const [name, options] of Object.entries(PRUNE_FLAGS)) pi.registerFlag(name, options);
}

export function readSettings(pi: ExtensionAPI, ctx: ExtensionContext, user: Layer): Settings {
  const flags: Settings["flags"] = {};
  for (const name of Object.keys(PRUNE_FLAGS)) {
    const value = pi.getFlag(name);
    // The worker runs in another folder, so the one flag that is a path goes as an absolute one.
    if (value) flags[name] = value === true ? value : resolve(value);
  }
  const manager = SettingsManager.create(ctx.cwd, undefined, { projectTrusted: ctx.isProjectTrusted() });
  return { user, project: ours(manager.getProjectSettings()), flags };
}

export function readModel(pi: ExtensionAPI, ctx: ExtensionContext, contextWindow: number): Required<Model> {
  const manager = SettingsManager.inMemory({ compaction: pi.getSettings().compaction });
  const { enabled, reserveTokens, keepRecentTokens } = manager.getCompactionSettings(ctx.model);
  return {
    id: ctx.model ? `${ctx.model.provider}/${ctx.model.id}` : "",
    contextWindow,
    reserveTokens,
    keepRecentTokens,
    compaction: enabled && contextWindow > 0,
    recall: pi.getActiveTools().includes(RECALL_TOOL),
  };
}

/** Stands in until the worker is ready, since `pi -p` can be well on its way by then. Two presets act below pi's line. */
export function assumedStatus(user: Layer): Status {
  const preset = presetOf(user);
  const enabled = user.jevTidy?.enabled !== false;
  const deadlineMs = Number(user.jevTidy?.deadlineMs);
  return {
    preset,
    footer: "",
    deadlineMs: deadlineMs > 0 ? Math.min(deadlineMs, LONGEST_START_MS) : DEFAULT_DEADLINE_MS,
    wakeTokens: !enabled || preset === "compact" ? null : preset === "curator" ? 0 : Number.POSITIVE_INFINITY,
    beforeRequests: enabled && preset === "prune",
  };
}
