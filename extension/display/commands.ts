// Registers the slash commands and passes them to the worker, which parses their arguments.

import {
  BorderedLoader,
  type ExtensionAPI,
  type ExtensionCommandContext,
  type ExtensionContext,
} from "@earendil-works/pi-coding-agent";
import { startPrunedSession } from "../boundaries/new-session.ts";
import { type Answer, type Link, showReply } from "../worker/link.ts";
import { messageOf, plain, show, warn } from "./notices.ts";

interface Spec {
  /** The only preset under which the command exists. */
  preset?: string;
  description: string;
  completions: Record<string, string>;
}

const CURATOR_COMMAND = "jev-context-curator";

const SPECS: Record<string, Spec> = {
  "jev-tidy": {
    description: "Show or steer the pruning of old tool outputs",
    completions: {
      status: "Judge, key, distance to the line, last outcome and cost",
      now: "Run a pass at once",
      preview: "Show what a pass would cut",
      undo: "Bring back what the last pass cut",
      removed: "List what has been cut",
      pin: "Never cut this path or entry id",
      unpin: "Remove a pin, or all of them",
      report: "Write an HTML report",
      on: "Turn pruning on for this session",
      off: "Turn pruning off for this session",
      preset: "Switch the preset for this session",
      "preset tidy": "Shorten old outputs just before pi would summarise",
      "preset cx": "Behave as cx-jev-tidy",
      "preset compact": "Behave as pi-jev-compact",
      "preset prune": "Behave as Jev Compact",
      "preset curator": "Behave as pi-jev-context-curator",
    },
  },
  "jev-compact": {
    preset: "compact",
    description: "Score the context and continue in a pruned new session",
    completions: {
      report: "Score and report; write nothing",
      text: "Score the assistant's prose too",
      "report text": "Score prose too; write nothing",
    },
  },
  "jev-prune": {
    preset: "prune",
    description: "Filter old tool calls out of outgoing requests",
    completions: { on: "Start filtering", off: "Stop filtering", status: "Last outcome and counts" },
  },
  [CURATOR_COMMAND]: {
    preset: "curator",
    description: "Remove context that Jev finds unneeded",
    completions: {
      status: "State, settings, key and savings",
      stats: "Removals and cost in detail",
      removed: "List the removed units",
      on: "Turn curation on for this session",
      off: "Turn curation off for this session",
      "set-key": "Save a TypeSafe key",
      "clear-key": "Remove the saved key",
      cost: "What Jev has cost in this session",
      reset: "Restore the removed units and judge them anew",
      threshold: "Keep a unit from this score up",
      "min-tokens": "Curate only above this many tokens",
      frequency: "Ask Jev at every Nth request",
    },
  },
};

/** A command that answers sooner would only make the spinner flicker. */
const SPINNER_DELAY_MS = 200;

export class Commands {
  private readonly registered = new Set<string>();

  constructor(
    private readonly pi: ExtensionAPI,
    private readonly currentLink: () => Link | undefined,
  ) {}

  /** Pass `ctx` once the session runs. pi cannot unregister a command, so the worker refuses one left behind. */
  register(preset: string, ctx?: ExtensionContext): void {
    for (const [name, spec] of Object.entries(SPECS)) {
      if (this.registered.has(name) || (spec.preset ?? preset) !== preset) continue;
      this.registered.add(name);
      this.pi.registerCommand(name, {
        description: spec.description,
        getArgumentCompletions: (typed) => complete(spec, typed.trimStart()),
        handler: (args, commandCtx) => this.run(name, args.trim(), commandCtx),
      });
      // pi rereads the list of commands only when its providers of completions change.
      ctx?.ui.addAutocompleteProvider((provider) => provider);
    }
  }

  private async run(name: string, args: string, ctx: ExtensionCommandContext): Promise<void> {
    const link = this.currentLink();
    if (!link) return;
    const [, keyVerb, key = ""] = /^(set-key|clear-key)(?:\s+|=|$)(.*)/is.exec(args) ?? [];
    if (keyVerb && name === CURATOR_COMMAND && link.status.preset === "curator") {
      return changeKey(link, ctx, keyVerb.toLowerCase() === "set-key" ? key : undefined);
    }

    void link.supervisor.refreshKey();
    // A key typed under the wrong command must not reach an event log.
    const request = { type: "command", name, args: keyVerb ?? args } as const;
    const answer = await withSpinner(ctx, (signal) => link.ask(request, link.measure(), signal));
    if (answer.type === "failure") warn(ctx, answer.cause);
    if (answer.type !== "reply") return;
    link.append(answer.records);
    showReply(ctx, answer);
    // With no UI an answer would be lost. `pi -p` keeps stdout for the model's words.
    for (const { level, text } of ctx.hasUI ? [] : (answer.notices ?? [])) {
      if (level === "info") process.stderr.write(`${plain(text)}\n`);
    }
    if (answer.newSession) await startPrunedSession(answer.newSession, answer.notices ?? [], ctx);
  }
}

/** Offers one more word than has been typed, and nothing for a finished one, so that Enter submits it. */
function complete({ completions }: Spec, typed: string) {
  const items = Object.entries(completions)
    .filter(([value]) => value.startsWith(typed) && value !== typed && !value.slice(typed.length).includes(" "))
    .map(([value, description]) => ({ value, label: value, description }));
  return items.length > 0 ? items : null;
}

async function changeKey(link: Link, ctx: ExtensionContext, key: string | undefined): Promise<void> {
  try {
    show(ctx, [{ level: "info", text: key === undefined ? link.keys.clear() : link.keys.set(key) }]);
  } catch (error) {
    warn(ctx, messageOf(error));
  }
  await link.supervisor.refreshKey();
}

/** In the terminal UI, a slow command gets pi's own spinner, which Escape cancels. */
async function withSpinner(ctx: ExtensionContext, ask: (signal: AbortSignal) => Promise<Answer>): Promise<Answer> {
  const escaped = new AbortController();
  const answer = ask(escaped.signal);
  if (ctx.mode !== "tui") return answer;
  const quick = await Promise.race([answer, new Promise<void>((done) => setTimeout(done, SPINNER_DELAY_MS))]);
  if (quick) return quick;
  await ctx.ui.custom<void>((tui, theme, _keybindings, done) => {
    const loader = new BorderedLoader(tui, theme, "jev-tidy is working...");
    loader.onAbort = () => escaped.abort();
    void answer.then(
      () => done(),
      () => done(),
    );
    return loader;
  });
  return answer;
}
