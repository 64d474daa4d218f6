// Another extension, loaded first, that masks the first tool result once the user asks it to.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function masker(pi: ExtensionAPI): void {
  pi.registerCommand("mask", {
    handler: async (_args, ctx) => {
      const session = ctx.sessionManager as unknown as { appendContextEdit(id: string, replacement: unknown): void };
      const first = ctx.sessionManager.getBranch().find((e) => e.type === "message" && e.message.role === "toolResult");
      session.appendContextEdit(first?.id ?? "", { content: [{ type: "text", text: "masked" }] });
    },
  });
}
