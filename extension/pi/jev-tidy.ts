// The extension's entry point: connects pi's events to the modules that handle them.
// pi lists an extension by its file's name, and an index.ts by its folder's.

import { type ExtensionAPI, type ExtensionContext, VERSION } from "@earendil-works/pi-coding-agent";
import { Boundaries } from "./boundaries/boundaries.ts";
import { hideDropped, tellBranchOnce } from "./boundaries/folds.ts";
import { Commands } from "./commands.ts";
import { Link } from "./link.ts";
import { warn } from "./notices.ts";
import { guardFiles } from "./recall/guard.ts";
import { recallTool } from "./recall/recall.ts";
import { registerRenderers } from "./render.ts";
import { readUserSettings } from "./settings.ts";
import { prepare } from "./start.ts";

/** The oldest that the tests pass on. 0.87 has `context_edit` entries but no `pi.getSettings()`. */
const OLDEST_PI = "0.99.1";

export default function jevTidy(pi: ExtensionAPI): void {
  if (VERSION.localeCompare(OLDEST_PI, "en", { numeric: true }) < 0) {
    pi.on("session_start", (event, ctx) => {
      if (event.reason === "startup")
        warn(ctx, `off, because it needs pi ${OLDEST_PI} or newer and this is ${VERSION}`);
    });
    return;
  }

  // pi loads an extension anew for each session, so these last as long as one session does.
  const user = readUserSettings();
  let boundaries: Boundaries | undefined;
  const commands = new Commands(pi, () => boundaries, prepare(pi, user));

  pi.registerTool(recallTool(() => boundaries?.link));
  registerRenderers(pi, () => boundaries?.link.branch.hold.plan);

  pi.on("session_start", (_event, ctx) => {
    boundaries ??= new Boundaries(new Link(pi, ctx, user, (offered) => commands.offer(offered, ctx)));
  });
  pi.on("session_shutdown", () => {
    const link = boundaries?.link;
    boundaries = undefined;
    return link?.close();
  });

  // At a boundary that has any handler pi rebuilds its messages. After an edit or a summary it then takes them for
  // changed, and stops warming the cache. So there is none at the end of a run, unless a pass may be due there.
  let unsubscribes: (() => void)[] = [];
  const listen = (wanted: boolean) => {
    if (wanted === unsubscribes.length > 0) return;
    for (const unsubscribe of unsubscribes.splice(0)) unsubscribe();
    if (!wanted) return;
    unsubscribes = [
      pi.on("turn_end", (event) => boundaries?.afterTurn(event)),
      pi.on("agent_before_settle", (event) => boundaries?.afterTurn(event)),
    ];
  };
  listen(true);
  pi.on("message_end", (event) => listen(!boundaries?.isQuietEnd(event)));
  // This comes after every extension's `context` handler, whatever the order of loading.
  pi.on("context_with_system", (event) => boundaries?.beforeRequest(event));
  pi.on("session_before_compact", hideDropped);
  pi.on("session_before_compact", (event) => boundaries?.beforeCompaction(event));
  pi.on("session_compact", (event) => boundaries?.afterCompaction(event));
  pi.on("session_compact_failed", () => boundaries?.afterNoCompaction());
  pi.on("session_before_tree", tellBranchOnce);
  pi.on("turn_start", () => boundaries?.afterRedraw());
  pi.on("agent_settled", () => boundaries?.afterRun());
  // pi asks only while the user's `cacheWarming` allows it. During a run it takes a next request for certain.
  pi.on("cache_warming_decision", ({ continuationProbability }) => {
    const warming = boundaries?.link.status.warming;
    const wouldWarm = warming === "idle" || (warming === "streaming" && continuationProbability === 1);
    return wouldWarm ? { action: "warm" } : undefined;
  });
  pi.on("tool_call", (event, ctx) => guardFiles(event, ctx, boundaries?.link));

  // A message is not yet an entry at its own `message_end`. It is sent as the model's turn begins.
  const sync = () => void boundaries?.link.sync();
  // The worker still hears of a turn that ended with no handler.
  pi.on("agent_settled", () => (unsubscribes.length > 0 ? sync() : boundaries?.link.refreshStatus("turn_end")));
  pi.on("session_compact", sync);
  pi.on("session_tree", () => boundaries?.link.refreshStatus());
  pi.on("model_select", () => void boundaries?.link.measure());
  // pi has no event for /login.
  pi.on("agent_start", () => void boundaries?.link.refreshKey());

  // pi waits for a pass before it leaves a session. It aborts a turn's signal, but settling and commands have none.
  const interrupt = (_event: unknown, ctx: ExtensionContext) => (ctx.signal ? undefined : boundaries?.link.interrupt());
  pi.on("session_before_switch", interrupt);
  pi.on("session_before_fork", interrupt);
  pi.on("session_before_tree", interrupt);
}
