// Another extension, which answers /compact with the text of `fold.txt` and masks or removes entries on request.

import { existsSync, readFileSync } from "node:fs";
import type { ExtensionAPI, SessionManager } from "@earendil-works/pi-coding-agent";

export default function folder(pi: ExtensionAPI): void {
  pi.on("session_before_compact", ({ preparation: { firstKeptEntryId, tokensBefore } }) =>
    existsSync("fold.txt")
      ? { compaction: { summary: readFileSync("fold.txt", "utf8"), firstKeptEntryId, tokensBefore } }
      : undefined,
  );
  pi.registerCommand("replace", {
    handler: async (args, ctx) => {
      const [id, content] = JSON.parse(args);
      (ctx.sessionManager as SessionManager).appendContextEdit(id, content === null ? null : { content });
    },
  });
}
