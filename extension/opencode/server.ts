// The plugin in opencode's server: the fold, recall, the guard and /jev-tidy, for every session of one folder.

import { homedir } from "node:os";
import { oneLine, plain } from "../pi/notices.ts";
import { RECALL_DEFINITION, RECALL_TOOL, SIGN_OF_MARK } from "../protocol.ts";
import type { HostObject } from "./host.ts";
import { Link } from "./link.ts";

/** A worker keeps nothing that the next cannot read again. Ten minutes is longer than any wait for one. */
const IDLE_MS = 600_000;
/** The terminal draws a summary as Markdown, which on a bare fold freezes it for many seconds. */
const FENCE = "\n````````\n";

async function setup(host: HostObject) {
  const folder = `${process.env.XDG_DATA_HOME || `${homedir()}/.local/share`}/jev-tidy`;
  const site = { host: "opencode", cwd: host.location.directory, folder };
  const { events } = await host.rpc.register({ id: "jev-tidy", methods: {}, events: { notice: { schema: {} } } }, {});
  const links = new Map<string, { link: Link; idle: NodeJS.Timeout }>();

  function show(sessionID: string, level: string, text?: string | null): void {
    if (!text) return;
    const shown = level === "warning" ? oneLine(text.replace(/^(jev-tidy: )?/, "jev-tidy: ")) : plain(text);
    if (level === "warning") console.error(shown);
    events.emit("notice", { sessionID, level, text: shown }).catch(console.error);
  }

  function release(sessionID: string): void {
    clearTimeout(links.get(sessionID)?.idle);
    links.get(sessionID)?.link.close();
    links.delete(sessionID);
  }

  function linkOf({ sessionID }: HostObject): Link {
    const held = links.get(sessionID) ?? {
      link: new Link(site, sessionID, show.bind(null, sessionID)),
      idle: setTimeout(() => release(sessionID), IDLE_MS).unref(),
    };
    links.set(sessionID, held);
    held.idle.refresh();
    return held.link;
  }

  async function compact(event: HostObject): Promise<void> {
    const stored = await host.session.context({ sessionID: event.sessionID });
    // The event's model may be one that only writes summaries.
    const { providerID, id } = (stored.findLast((message: HostObject) => message.model) ?? event).model;
    const { data } = await host.model.list();
    const limit = data.find((model: HostObject) => model.providerID === providerID && model.id === id)?.limit;
    const link = linkOf(event);
    link.model = { id, contextWindow: limit?.input || limit?.context || 0 };
    const { fold } = await link.request({
      type: "boundary",
      kind: "summary",
      manual: stored.at(-1)?.reason === "manual",
    });
    // The fold covers everything. opencode would repeat all since the user last spoke, however long that is.
    const keepID = event.messages.findLast((message: HostObject) => message.id)?.id;
    if (fold?.summary) event.result = { summary: FENCE + fold.summary + FENCE, metadata: { keepID } };
  }

  async function guard(call: HostObject): Promise<void> {
    const { tool, input } = call;
    // Nearly every call ends here, without a worker.
    if (tool === RECALL_TOOL || !JSON.stringify(input)?.match(SIGN_OF_MARK)) return;
    const { objection } = await linkOf(call).request({ type: "guard", tool, arguments: input });
    if (objection) throw new Error(objection);
  }

  async function recall(input: object, call: HostObject) {
    const { found, failure } = await linkOf(call).request({ type: "recall", arguments: input });
    const content = found?.parts
      ?.map((part) => (typeof part === "string" ? part : "[an image, not available here]"))
      .join("\n");
    if (!found || found.isError) throw new Error(content ?? String(failure));
    return { content };
  }

  async function command(call: HostObject): Promise<void> {
    await linkOf(call).request({ type: "command", name: "jev-tidy", args: call.prompt.text });
  }

  await host.session.hook("compaction", (event: HostObject) =>
    compact(event).catch((error) => show(event.sessionID, "warning", String(error))),
  );
  await host.tool.hook("execute.before", guard);
  const { name, description, parameters: input } = RECALL_DEFINITION;
  await host.tool.transform((tools: HostObject) =>
    tools.add({ name, description, input, options: { codemode: false }, execute: recall }),
  );
  await host.command.transform((commands: HostObject) =>
    commands.add({ name: "jev-tidy", description: "status, recall, show, pin, drop, off, on, help", execute: command }),
  );
  return () => [...links.keys()].forEach(release);
}

export default { id: "jev-tidy", setup };
