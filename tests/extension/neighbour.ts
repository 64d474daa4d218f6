// Another extension, loaded first, that meddles with the context. It also offers what RPC mode has no command for.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function neighbour(pi: ExtensionAPI): void {
  pi.on("turn_end", (event) => ({
    entries: [...event.entries, { type: "custom", customType: "neighbour", data: "the neighbour's own data" }],
  }));
  pi.on("context", (event) => ({
    messages: [{ role: "user", content: "A reminder from the neighbour.", timestamp: 0 }, ...event.messages],
  }));
  pi.registerCommand("goto", { handler: async (id, ctx) => void (await ctx.navigateTree(id)) });
  pi.registerCommand("again", { handler: (_args, ctx) => ctx.reload() });
}
