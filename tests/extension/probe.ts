// Plays a generated history on pi's own SessionManager with the extension's code, then recalls what was cut.

import { type ExtensionAPI, SessionManager } from "@earendil-works/pi-coding-agent";
import { applyHeld, type Edit, resolveEdits } from "../../extension/pi/boundaries/edits.ts";
import { recallTool } from "../../extension/pi/recall/recall.ts";

interface History {
  outputs: unknown[][];
  steps: { action: "cut" | "lose" | "drop" | "hold" | "undo" | "redact" | "summarise"; target: number }[];
}

/** With no worker. */
const tool = recallTool(() => undefined);

export default function probe(pi: ExtensionAPI): void {
  pi.registerCommand("probe", {
    handler: async (args, ctx) => ctx.ui.notify(JSON.stringify(await play(JSON.parse(args)))),
  });
}

async function play({ outputs, steps }: History) {
  const session = SessionManager.inMemory();
  session.appendMessage({ role: "user", content: "Go.", timestamp: 0 });
  const ids = outputs.map((content) =>
    session.appendMessage({
      role: "toolResult",
      toolCallId: "call_0",
      toolName: "read",
      content,
      timestamp: 0,
    } as never),
  );
  const undoTo = new Map(ids.map((id) => [id, id]));
  const heldAndCommitted: unknown[][] = [];

  for (const { action, target } of steps) {
    const targetId = ids[target];
    if (action === "summarise") {
      session.appendCompaction("A summary.", ids[target], 0);
    } else if (action === "redact") {
      undoTo.set(targetId, session.appendContextEdit(targetId, { content: "redacted" }));
    } else if (action === "hold") {
      const edits = [{ type: "omit", targetId }];
      session.appendCustomEntry("jev-tidy", { held: true, targets: [targetId] });
      session.appendCustomEntry("jev-tidy-held", { version: 1, until: "task", edits });
    } else {
      const edit = {
        cut: { type: "replace", targetId, parts: ["[jev-tidy cut it]"] },
        lose: { type: "replace", targetId, parts: ["[jev-tidy cut it]"] },
        drop: { type: "omit", targetId },
        undo: { type: "restore", targetId, sourceId: undoTo.get(targetId) },
      }[action] as Edit;
      const latest = session.getBranch().findLast((each) => each.type === "context_edit" && each.targetId === targetId);
      if (action !== "undo") undoTo.set(targetId, latest?.id ?? targetId);
      const { entries, messages } = session.buildSessionProjection();
      const held = applyHeld([edit], [], structuredClone(messages), session);
      for (const draft of resolveEdits([edit], entries, session) ?? []) {
        session.appendContextEdit(draft.targetId, draft.replacement);
      }
      if (action !== "undo" && action !== "lose") session.appendCustomEntry("jev-tidy", { targets: [targetId] });
      heldAndCommitted.push([held, session.buildSessionProjection().messages]);
    }
  }

  // As after a restart, all that is left is what the file would hold.
  const stored = JSON.parse(JSON.stringify([session.getHeader(), ...session.getEntries()]));
  const reopened = SessionManager.inMemory(undefined, undefined, stored);
  const pages = (params: object) => recallPages(reopened, params);
  return {
    heldAndCommitted,
    byId: await Promise.all(ids.map((id) => pages({ id }))),
  };
}

/** Every page, up to the first refusal. */
async function recallPages(sessionManager: SessionManager, params: object): Promise<unknown[]> {
  const pages: unknown[] = [];
  while (true) {
    const result = await tool
      .execute("", { ...params, page: pages.length + 1 }, undefined, undefined, { sessionManager } as never)
      .catch(() => undefined);
    if (!result) return pages;
    pages.push(result.content);
  }
}
