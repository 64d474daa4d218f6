// Reads what the worker must know of pi's settings. The worker checks and merges them.

import { type ExtensionAPI, type ExtensionContext, SettingsManager } from "@earendil-works/pi-coding-agent";
import type { Model, Prices, Rates, Settings } from "../protocol.ts";
import { RECALL_TOOL } from "../recall/recall.ts";

/** Our members of one settings file, unchecked. */
export interface Layer {
  jevTidy?: Partial<
    Record<"preset" | "route" | "enabled" | "deadlineMs" | "fold" | "timing" | "softLimit", unknown>
  > | null;
  jevCompact?: unknown;
  /** Why the file gave nothing. */
  unreadable?: string;
}

/** A misspelt `jevTidy` goes along, for the worker to name. */
const OUR_MEMBER = /^jev.?(tidy|compact)$/i;

/** pi reads a broken file as an empty one, which would drop the user's limits on Jev without a word. */
function ours(manager: SettingsManager, scope: "global" | "project"): Layer {
  const settings = scope === "global" ? manager.getGlobalSettings() : manager.getProjectSettings();
  if (Array.isArray(settings) || manager.drainErrors().some((error) => error.scope === scope)) {
    return { unreadable: `pi's ${scope} settings.json cannot be read as a JSON object; correct it and run /reload` };
  }
  return Object.fromEntries(Object.entries(settings).filter(([name]) => OUR_MEMBER.test(name)));
}

function settingsFiles(ctx: ExtensionContext): SettingsManager {
  return SettingsManager.create(ctx.cwd, undefined, { projectTrusted: ctx.isProjectTrusted() });
}

/** `pi.getSettings()` will not do: it has the project's settings merged in. */
export function readUserSettings(): Layer {
  return ours(SettingsManager.create(process.cwd(), undefined, { projectTrusted: false }), "global");
}

export function readSettings(ctx: ExtensionContext, user: Layer, flags: Settings["flags"]): Settings {
  const project = ours(settingsFiles(ctx), "project");
  return { user, project, flags, unreadable: user.unreadable ?? project.unreadable };
}

/** Reads the settings files once, since the model is asked for at every turn. */
export function modelReader(pi: ExtensionAPI, ctx: ExtensionContext): (contextWindow: number) => Required<Model> {
  const files = settingsFiles(ctx);
  const users = "compaction" in files.getProjectSettings() ? files.getGlobalSettings() : undefined;
  const compactionIn = ({ compaction }: ReturnType<ExtensionAPI["getSettings"]>) =>
    SettingsManager.inMemory({ compaction }).getCompactionSettings(ctx.model);
  const userCompaction = () => {
    try {
      return users ? compactionIn(users) : null;
    } catch {
      // The project's values hide a bad one of the user's, whose line is then unknown.
      return { ...compactionIn({}), enabled: false };
    }
  };
  return (contextWindow) => {
    const { enabled, reserveTokens, keepRecentTokens } = compactionIn(pi.getSettings());
    const { maxPerRequest, maxPerMessage } = ctx.model?.inputLimits?.images ?? {};
    const imageLimits = [maxPerRequest, maxPerMessage].filter((limit) => limit !== undefined);
    return {
      id: ctx.model ? `${ctx.model.provider}/${ctx.model.id}` : "",
      contextWindow,
      reserveTokens,
      keepRecentTokens,
      compaction: enabled && contextWindow > 0,
      recall: pi.getActiveTools().includes(RECALL_TOOL),
      userCompaction: userCompaction(),
      prices: pricesOf(ctx.model),
      mostImages: imageLimits.length > 0 ? Math.min(...imageLimits) : null,
    };
  };
}

function pricesOf(model: ExtensionContext["model"]): Prices | null {
  if (!model?.cost?.input) return null;
  const rates = ({ input, output, cacheRead, cacheWrite, inputTokensAbove }: Rates): Rates => {
    return { input, output, cacheRead, cacheWrite, inputTokensAbove };
  };
  return {
    rates: rates(model.cost),
    tiers: model.cost.tiers?.map(rates),
    // A provider that charges for writing to its cache is one that has to be told where.
    cache: model.cost.cacheWrite ? "breakpoint" : "prefix",
    lifetimeS: model.promptCache?.[process.env.PI_CACHE_RETENTION === "long" ? "long" : "short"],
    dropsThinking: Boolean((model.compat as { supportsMidConvoEffort?: boolean } | undefined)?.supportsMidConvoEffort),
  };
}
