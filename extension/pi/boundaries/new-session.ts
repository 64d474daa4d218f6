// Continues in a pruned or folded copy of the session, leaving the old file as it is. The copy holds the whole branch,
// less what the user dropped, so recall and later folds have the originals even once the old session is deleted.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { modelsAreEqual } from "@earendil-works/pi-ai";
import {
  type ExtensionCommandContext,
  estimateTokens,
  SessionManager,
  type UsageRecord,
} from "@earendil-works/pi-coding-agent";
import type { NewSession, Notice } from "../../protocol.ts";
import { oneLine, plain, show, warn } from "../notices.ts";
import { agentSessionOf } from "./agent-session.ts";
import { Dropped } from "./dropped.ts";
import { resolveEdits } from "./edits.ts";
import { compactionOf } from "./folds.ts";

export async function startNewSession(
  plan: NewSession,
  usages: UsageRecord[],
  notices: Notice[],
  ctx: ExtensionCommandContext,
): Promise<void> {
  if (plan.question && !ctx.hasUI)
    return warn(ctx, "a new session needs confirming, which takes pi's UI; see `jev-tidy compact`");
  const infos = notices.filter((notice) => notice.level === "info");
  if (plan.question && !(await ctx.ui.confirm("Prune into a new session", plain(plan.question)))) {
    return show(ctx, [...infos, { level: "info", text: "Nothing was written." }]);
  }
  await ctx.waitForIdle();
  const old = ctx.sessionManager;
  const { entries, messages } = old.buildSessionProjection();
  const edits = resolveEdits(plan.edits, entries, old);
  if (!edits) return warn(ctx, "the session changed while it was being scored; nothing was written");
  const dropped = new Dropped(old.getBranch());
  const branch = old.getBranch().map((entry) => dropped.hideInEntry(entry));
  const tokens = ctx.getContextUsage()?.tokens ?? messages.reduce((sum, each) => sum + estimateTokens(each), 0);

  // Notes and records name entries by id. pi's `append` methods make new ids; only loading a file keeps them.
  const fill = (session: SessionManager, file: string) => {
    writeFileSync(file, [session.getHeader(), ...branch].map((entry) => `${JSON.stringify(entry)}\n`).join(""));
    session.setSessionFile(file);
    // Coming after the last response, the edits also make pi recount its context instead of trusting old usage.
    for (const { targetId, replacement } of edits) {
      session.appendContextEdit(targetId, replacement && dropped.hide(targetId, replacement));
    }
    const fold = plan.fold && compactionOf(plan.fold);
    if (fold) session.appendCompaction(fold.summary, fold.firstKeptEntryId, tokens, fold.details, true);
    for (const { kind, provider, model, usage } of usages) session.appendUsage?.(kind, provider, model, usage);
    if (plan.goal) session.appendSessionInfo(oneLine(plan.goal));
    for (const { customType, data } of plan.records) {
      session.appendCustomEntry(customType, dropped.hideInRecord(data as object));
    }
  };
  const { model, thinkingLevel } = ctx;
  let fresh: ExtensionCommandContext | undefined;
  const withSession = async (replaced: ExtensionCommandContext) => {
    fresh = replaced;
    // pi applies --model and --thinking anew to each session that it opens.
    const session = agentSessionOf(replaced);
    if (model && !modelsAreEqual(model, replaced.model)) await session?.setModel(model);
    if (thinkingLevel) session?.setThinkingLevel(thinkingLevel);
  };

  // Under --no-session there is no folder to keep a file in.
  if (old.getSessionDir()) {
    const session = SessionManager.create(old.getCwd(), old.getSessionDir(), { parentSession: old.getSessionFile() });
    const file = session.getSessionFile() as string;
    mkdirSync(session.getSessionDir(), { recursive: true });
    fill(session, file);
    if ((await ctx.switchSession(file, { withSession })).cancelled) rmSync(file);
  } else {
    const setup = async (session: SessionManager) => {
      const folder = mkdtempSync(join(tmpdir(), "jev-tidy-"));
      try {
        fill(session, join(folder, "session.jsonl"));
      } finally {
        rmSync(folder, { recursive: true });
      }
    };
    await ctx.newSession({ setup, withSession });
  }
  // The switch clears the screen, and the notices name the report.
  if (fresh) show(fresh, infos);
  if (plan.goal) fresh?.ui.setEditorText(plan.goal);
}
