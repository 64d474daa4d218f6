// Another extension, which notes each compaction that it hears of, and cancels them all while `veto` exists.

import { existsSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function listener(pi: ExtensionAPI): void {
  pi.on("session_before_compact", () => (existsSync("veto") ? { cancel: true } : undefined));
  pi.on("session_compact", ({ reason }) => pi.appendEntry("heard", reason));
  pi.registerCommand("leave", { handler: async (id, ctx) => void (await ctx.navigateTree(id, { summarize: true })) });
}
