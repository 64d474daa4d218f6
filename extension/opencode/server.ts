// The plugin in opencode's server: the fold, recall, the guard and /jev-tidy, for every session of one folder.

import { homedir } from "node:os";
import { join } from "node:path";
import { oneLine, plain } from "../pi/notices.ts";
import { type Notice, RECALL_DEFINITION, RECALL_TOOL, SIGN_OF_MARK } from "../protocol.ts";
import { messageOf } from "../worker/errors.ts";
import { findProgram } from "../worker/installer.ts";
import { CHANNEL, type Compaction, type InSession, type Server } from "./host.ts";
import { Link } from "./link.ts";

/** A worker keeps nothing that the next cannot read again. This is longer than any wait for one. */
const IDLE_MS = 10 * 60_000;

async function setup(host: Server) {
  const folder = join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "jev-tidy");
  const site = { host: "opencode", cwd: host.location.directory, folder };
  const { events } = await host.rpc.register(CHANNEL, {});
  const links = new Map<string, { link: Link; idle: NodeJS.Timeout }>();

  function show(sessionID: string, { level, text }: Notice): void {
    const shown = level === "warning" ? oneLine(text.replace(/^(jev-tidy: )?/, "jev-tidy: ")) : plain(text);
    if (level === "warning") console.error(shown);
    events.emit("notice", { sessionID, level, text: shown }).catch(() => {});
  }

  function release(sessionID: string) {
    const held = links.get(sessionID);
    links.delete(sessionID);
    clearTimeout(held?.idle);
    return held?.link.close();
  }

  function linkOf({ sessionID }: InSession): Link {
    const held = links.get(sessionID) ?? {
      link: new Link(site, sessionID, (notice) => show(sessionID, notice)),
      idle: setTimeout(release, IDLE_MS, sessionID).unref(),
    };
    links.set(sessionID, held);
    held.idle.refresh();
    return held.link;
  }

  async function fold(event: Compaction): Promise<void> {
    const stored = await host.session.context({ sessionID: event.sessionID });
    // The event's model may be one that only writes summaries.
    const { providerID, id } = stored.findLast((message) => message.model)?.model ?? event.model;
    const { data: models } = await host.model.list();
    const limit = models.find((model) => model.providerID === providerID && model.id === id)?.limit;
    const manual = stored.at(-1)?.reason === "manual";
    const link = linkOf(event);
    link.useModel({ id: `${providerID}/${id}`, contextWindow: limit?.input || limit?.context || 0 });
    const reply = await link.request({ type: "boundary", kind: "summary", manual });
    link.showReply(reply);
    if (!reply.fold?.summary) return;
    const keepID = reply.fold.firstKeptId ?? event.messages.findLast((message) => message.id)?.id;
    event.result = { summary: reply.fold.summary, metadata: { keepID } };
  }

  async function recall(input: object, call: InSession & { signal: AbortSignal }) {
    const { found, failure } = await linkOf(call).request({ type: "recall", arguments: input }, call.signal);
    const parts = found?.parts?.map((part) => (typeof part === "string" ? part : "[an image, not available here]"));
    const content = parts?.join("\n");
    if (content === undefined || found?.isError) throw new Error(content ?? `${failure}`);
    return { content };
  }

  async function command(call: InSession & { prompt: { text: string } }): Promise<void> {
    const link = linkOf(call);
    link.showReply(await link.request({ type: "command", name: "jev-tidy", args: call.prompt.text }));
  }

  await host.session.hook("compaction", (event) =>
    fold(event).catch((error) => show(event.sessionID, { level: "warning", text: messageOf(error) })),
  );
  await host.tool.hook("execute.before", async (call) => {
    const { tool, input } = call;
    // Nearly every call ends here, without a worker.
    if (tool === RECALL_TOOL || !JSON.stringify(input)?.match(SIGN_OF_MARK)) return;
    const { objection } = await linkOf(call).request({ type: "guard", tool, arguments: input });
    if (objection) throw new Error(objection);
  });
  const { name, description, parameters: input } = RECALL_DEFINITION;
  await host.tool.transform((tools) =>
    tools.add({ name, description, input, options: { codemode: false }, execute: recall }),
  );
  await host.command.transform((commands) =>
    commands.add({ name: "jev-tidy", description: "status, recall, show, pin, drop, off, on, help", execute: command }),
  );

  // The worker is built before the first fold needs it. A failure is told when a session tries again.
  const quiet = () => {};
  if (!process.env.JEV_TIDY_WORKER) findProgram(site, new AbortController().signal, quiet, quiet).catch(quiet);
  return () => Promise.all([...links.keys()].map(release));
}

export default { id: "jev-tidy", setup };
