// Registers the slash commands and passes them to the worker, which parses their arguments.

import {
  BorderedLoader,
  type ExtensionAPI,
  type ExtensionCommandContext,
  type ExtensionContext,
  type UsageRecord,
} from "@earendil-works/pi-coding-agent";
import type { SlashCommand } from "../protocol.ts";
import { messageOf } from "../worker/errors.ts";
import type { Boundaries } from "./boundaries/boundaries.ts";
import { withSummary } from "./boundaries/folds.ts";
import { startNewSession } from "./boundaries/new-session.ts";
import { KEY_COMPLETIONS, KEY_WORDS } from "./curator.ts";
import type { Link } from "./link.ts";
import { answerUser, show, warn } from "./notices.ts";
import { recall } from "./recall/recall.ts";
import { view } from "./viewer.ts";

/** A command that answers sooner would only make the spinner flicker. */
const SPINNER_DELAY_MS = 200;
const MOST_INLINE_ROWS = 20;

export class Commands {
  private readonly described = new Set<string>();

  /** `early` are the names to register before the worker has described them. */
  constructor(
    private readonly pi: ExtensionAPI,
    private readonly boundaries: () => Boundaries | undefined,
    early: string[],
  ) {
    for (const name of early) this.register({ name, description: "Steer jev-tidy", completions: {} });
  }

  /** pi cannot unregister a command, so the worker refuses one left behind by another preset. */
  offer(commands: SlashCommand[], ctx: ExtensionContext): void {
    for (const command of commands.filter(({ name }) => !this.described.has(name))) {
      this.described.add(command.name);
      this.register(command);
      // pi rereads the list of commands only when its providers of completions change.
      ctx.ui.addAutocompleteProvider((provider) => provider);
    }
  }

  private register({ name, description, completions }: SlashCommand): void {
    this.pi.registerCommand(name, {
      description,
      getArgumentCompletions: (typed) => complete({ ...completions, ...KEY_COMPLETIONS[name] }, typed.trimStart()),
      handler: (args, ctx) => this.run(name, args.trim(), ctx),
    });
  }

  private async run(name: string, args: string, ctx: ExtensionCommandContext): Promise<void> {
    const boundaries = this.boundaries();
    if (!boundaries) return;
    const { link } = boundaries;
    const notice = link.keys.run(name, args, link.status.preset);
    const refreshed = link.refreshKey();
    if (notice) {
      show(ctx, [notice]);
      return void (await refreshed);
    }
    if (name === "jev-tidy" && /^(recall|show|sessions)(\s|$)/.test(args)) return lookUp(args, ctx, link);
    if (/^handoff\b/.test(args)) await ctx.waitForIdle();
    const canCompact = ctx.isIdle() && boundaries.canCompact();
    // A key typed under the wrong command must not reach an event log.
    const request = { type: "command", name, args: KEY_WORDS.exec(args)?.[1] ?? args, canCompact } as const;
    const answer = await withSpinner(ctx, (signal) => link.ask(request, link.measure(), signal));
    if (answer.type === "failure") warn(ctx, answer.cause);
    if (answer.type !== "reply") return;
    if (answer.fold) await boundaries.compact(answer);
    else link.append(answer.records);
    const { failure, notices = [], newSession } = answer;
    if (failure) warn(ctx, failure);
    const list = args === "removed" && notices.find(({ text }) => text.split("\n").length > MOST_INLINE_ROWS);
    answerUser(
      ctx,
      notices.filter((notice) => notice !== list),
    );
    if (list) await view(ctx, "What has left the context", list.text);
    if (!newSession) return;
    // The session that is left stays unchanged, so the new one counts what a summary cost.
    const usages: UsageRecord[] = [];
    const plan = await withSpinner(ctx, (signal) =>
      withSummary(newSession, link, signal, newSession.goal, (it) => void usages.push(it)),
    );
    await startNewSession(plan, usages, notices, ctx);
  }
}

/** Gives the user what the model would get. The worker reads the words, so `request` counts only if it is dead. */
async function lookUp(typed: string, ctx: ExtensionContext, link: Link): Promise<void> {
  const isShow = typed.startsWith("show");
  const words = typed.replace(/^\w+\s*(id=|--(session|project)\s)?/, "");
  const request = isShow ? { id: words } : { query: words };
  try {
    const pieces = await withSpinner(ctx, (signal) => recall(request, ctx, link, signal, typed));
    const texts = pieces.map((piece) => (piece.type === "text" ? piece.text : "[an image]"));
    const hint = isShow ? "" : " · /jev-tidy show ID opens one";
    await view(ctx, typed + hint, texts.filter(Boolean).join("\n\n") || "(It is empty.)");
  } catch (error) {
    warn(ctx, messageOf(error));
  }
}

/** Offers one more word than has been typed, and nothing for a finished one, so that Enter submits it. */
function complete(completions: SlashCommand["completions"], typed: string) {
  const items = Object.entries(completions)
    .filter(([value]) => value.startsWith(typed) && value !== typed && !value.slice(typed.length).includes(" "))
    .map(([value, description]) => ({ value, label: value, description }));
  return items.length > 0 ? items : null;
}

/** In the terminal UI, a slow command gets pi's own spinner, which Escape cancels. */
async function withSpinner<T>(ctx: ExtensionContext, ask: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const escaped = new AbortController();
  const answer = ask(escaped.signal);
  if (ctx.mode !== "tui") return answer;
  const quick = await Promise.race([answer, new Promise<void>((done) => setTimeout(done, SPINNER_DELAY_MS))]);
  if (quick) return quick;
  await ctx.ui.custom<void>((tui, theme, _keybindings, done) => {
    const loader = new BorderedLoader(tui, theme, "jev-tidy is working...");
    loader.onAbort = () => escaped.abort();
    const close = () => done();
    void answer.then(close, close);
    return loader;
  });
  return answer;
}
