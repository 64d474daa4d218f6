// Shows text to the user, in the place that suits pi's mode.

import { stripVTControlCharacters } from "node:util";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Notice } from "../protocol.ts";

const PREFIX = "jev-tidy:";

/** Paths, commands and outputs end up in what is shown, and must not drive the terminal or reorder the line. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "");
}

export function oneLine(text: string): string {
  return plain(text).replace(/\s+/g, " ").trim();
}

/** One line that starts `jev-tidy:`. A raw write to stderr would corrupt the terminal UI. */
export function warn(ctx: ExtensionContext, text: string): void {
  const line = oneLine(text.startsWith(PREFIX) ? text : `${PREFIX} ${text}`);
  if (ctx.hasUI) ctx.ui.notify(line, "warning");
  if (ctx.mode !== "tui") process.stderr.write(`${line}\n`);
}

/** For a command, whose answer would be lost with no UI. `pi -p` keeps stdout for the model's words. */
export function answerUser(ctx: ExtensionContext, notices: Notice[]): void {
  show(ctx, notices);
  for (const { level, text } of ctx.hasUI ? [] : notices)
    if (level === "info") process.stderr.write(`${plain(text)}\n`);
}

export function show(ctx: ExtensionContext, notices: Notice[]): void {
  for (const notice of notices) if (notice.level === "warning") warn(ctx, notice.text);
  // pi draws each info message over the one before it, so they go together.
  const infos = notices.filter((notice) => notice.level !== "warning").map((notice) => plain(notice.text));
  if (infos.length > 0) ctx.ui.notify(infos.join("\n"), "info");
}
