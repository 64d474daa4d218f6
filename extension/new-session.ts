// Continues in a pruned copy of the session, leaving the old file as it is.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { ExtensionCommandContext, SessionEntry, SessionManager } from "@earendil-works/pi-coding-agent";
import { resolveEdits } from "./edits.ts";
import { plain, show, warn } from "./notices.ts";
import type { NewSession, Notice } from "./protocol.ts";

export async function startPrunedSession(
  plan: NewSession,
  notices: Notice[],
  ctx: ExtensionCommandContext,
): Promise<void> {
  if (!ctx.hasUI) return warn(ctx, "a new session needs confirming, which takes pi's UI; see `jev-tidy compact`");
  if (!(await ctx.ui.confirm("Continue in a pruned session?", plain(plan.question)))) {
    return show(ctx, [{ level: "info", text: [...infos(notices), "Nothing was written."].join("\n") }]);
  }
  await ctx.waitForIdle();
  const old = ctx.sessionManager;
  const edits = resolveEdits(plan.edits, old.buildSessionProjection().entries, old);
  if (!edits) return warn(ctx, "the session changed while it was being scored; nothing was written");
  const branch = old.getBranch();

  await ctx.newSession({
    parentSession: old.getSessionFile(),
    setup: async (session) => {
      copyInto(session, branch);
      // Coming after the last response, the edits also make pi recount its context instead of trusting old usage.
      for (const { targetId, replacement } of edits) session.appendContextEdit(targetId, replacement);
      for (const { customType, data } of plan.records) session.appendCustomEntry(customType, data);
    },
    // The switch clears the screen, and the notices name the report.
    withSession: async (fresh) => show(fresh, notices.filter(isInfo)),
  });
}

function isInfo(notice: Notice): boolean {
  return notice.level === "info";
}

function infos(notices: Notice[]): string[] {
  return notices.filter(isInfo).map((notice) => notice.text);
}

/** Notes and records name entries by id. pi's `append` methods make new ids; only loading a file keeps them. */
function copyInto(session: SessionManager, branch: SessionEntry[]): void {
  const saved = session.getSessionFile();
  const file = saved ?? join(mkdtempSync(join(tmpdir(), "jev-tidy-")), "session.jsonl");
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, [session.getHeader(), ...branch].map((entry) => `${JSON.stringify(entry)}\n`).join(""));
    session.setSessionFile(file);
  } finally {
    if (!saved) rmSync(dirname(file), { recursive: true });
  }
}
