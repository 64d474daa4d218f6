// Reads what the worker must know of pi's settings. The worker checks and merges them.

import type { AssistantMessage } from "@earendil-works/pi-ai";
import { type ExtensionAPI, type ExtensionContext, SettingsManager } from "@earendil-works/pi-coding-agent";
import { type Model, type Prices, type Rates, RECALL_TOOL, type Settings } from "../protocol.ts";
import { attempt } from "../worker/errors.ts";

/** Our members of one settings file, unchecked. */
export interface Layer {
  jevTidy?: Partial<
    Record<"preset" | "route" | "enabled" | "deadlineMs" | "fold" | "timing" | "softLimit", unknown>
  > | null;
  jevCompact?: unknown;
  /** Why the file gave nothing. */
  unreadable?: string;
}

type Listed = NonNullable<ExtensionContext["model"]>;

const HOUR_S = 3600;

/** pi reads a broken file as an empty one, which would drop the user's limits on Jev without a word. */
function ours(manager: SettingsManager, scope: "global" | "project"): Layer {
  const settings = scope === "global" ? manager.getGlobalSettings() : manager.getProjectSettings();
  if (Array.isArray(settings) || manager.drainErrors().some((error) => error.scope === scope)) {
    return { unreadable: `pi's ${scope} settings.json cannot be read as a JSON object; correct it and run /reload` };
  }
  // All of it goes along, so that the worker can name a setting of ours that is misplaced or misspelt.
  return { ...settings, unreadable: undefined };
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
  const users = "compaction" in files.getProjectSettings() ? files.getGlobalSettings() : null;
  const compactionIn = ({ compaction }: ReturnType<ExtensionAPI["getSettings"]>) =>
    SettingsManager.inMemory({ compaction }).getCompactionSettings(ctx.model);
  // The project's values can hide a bad one of the user's, whose line is then unknown.
  const userCompaction = () => users && (attempt(() => compactionIn(users)) ?? { ...compactionIn({}), enabled: false });
  return (contextWindow) => {
    const { enabled, reserveTokens, keepRecentTokens } = compactionIn(pi.getSettings());
    const answer = latestAnswer(ctx);
    const answered = answer && ctx.modelRegistry.find(answer.provider, answer.model);
    const model = (isVirtual(ctx) && answered) || ctx.model;
    const { maxPerRequest, maxPerMessage } = model?.inputLimits?.images ?? {};
    const imageLimits = [maxPerRequest, maxPerMessage].filter((limit) => limit !== undefined);
    const warmsIdle = (pi.getSettings().cacheWarming ?? "idle") === "idle" && !isVirtual(ctx);
    return {
      id: model ? `${model.provider}/${model.id}` : "",
      contextWindow,
      reserveTokens,
      keepRecentTokens,
      compaction: enabled && contextWindow > 0,
      recall: pi.getActiveTools().includes(RECALL_TOOL),
      userCompaction: userCompaction(),
      prices: model?.cost?.input ? { ...pricesOf(model, answer, ctx), warmsIdle } : null,
      mostImages: imageLimits.length > 0 ? Math.min(...imageLimits) : null,
    };
  };
}

/** Such a model has no prices or limits of its own: those of the model that answered last count. */
export function isVirtual(ctx: ExtensionContext): boolean {
  return ctx.model?.api === "pi-virtual";
}

function latestAnswer({ sessionManager: session }: ExtensionContext): AssistantMessage | undefined {
  for (let entry = session.getLeafEntry(); entry; entry = session.getEntry(entry.parentId ?? "")) {
    const message = entry.type === "message" ? entry.message : undefined;
    if (message?.role === "assistant" && !["error", "aborted"].includes(message.stopReason)) return message;
  }
  return undefined;
}

function pricesOf(model: Listed, answer: AssistantMessage | undefined, { modelRegistry }: ExtensionContext): Prices {
  const listedS = model.promptCache?.[process.env.PI_CACHE_RETENTION === "long" ? "long" : "short"];
  const lifetimeS = answer?.model === model.id && answer.usage?.cacheWrite1h ? HOUR_S : listedS;
  // pi lists the price of a five-minute write. One for an hour costs twice the input.
  const rates = ({ input = 0, output, cacheRead, cacheWrite: listed, inputTokensAbove }: Rates): Rates => {
    const cacheWrite = listed && lifetimeS === HOUR_S ? 2 * input : listed;
    return { input, output, cacheRead, cacheWrite, inputTokensAbove };
  };
  const login = modelRegistry.isUsingOAuth(model) ? modelRegistry.getProvider(model.provider)?.auth.oauth : undefined;
  return {
    rates: rates(model.cost),
    tiers: model.cost.tiers?.map(rates),
    // A provider that charges for writing to its cache is one that has to be told where.
    cache: model.cost.cacheWrite ? "breakpoint" : "prefix",
    lifetimeS,
    dropsThinking: dropsThinking(model),
    // The same test as for "(sub)" in pi's footer.
    subscription: login?.isSubscription || model.provider === "kimi-coding",
  };
}

/** OpenAI does from GPT-6.2 on. Claude does where pi asks it to: by a flag, or on Bedrock by its version. */
function dropsThinking({ id, api, compat }: Listed): boolean {
  const [, family, major, minor = 0] = /(gpt|claude)-(?:[a-z]+-)?(\d)\b(?:[.-](\d)\b)?/.exec(id) ?? [];
  const version = Number(`${major}.${minor}`);
  if (family === "gpt") return version >= 6.2;
  if (api === "bedrock-converse-stream") return version >= 4.7;
  return Boolean((compat as { supportsMidConvoEffort?: boolean } | undefined)?.supportsMidConvoEffort);
}
