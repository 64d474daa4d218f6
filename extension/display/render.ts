// Draws jev-tidy's stored entries in pi's transcript.

import { type ExtensionAPI, keyHint, type Theme } from "@earendil-works/pi-coding-agent";
import { type Component, Text, truncateToWidth } from "@earendil-works/pi-tui";
import type { Held, Item, Mark, Record, Removed } from "../protocol.ts";
import { HELD_TYPE, MARK_TYPE, RECORD_TYPES, REMOVED_TYPE } from "../protocol.ts";
import { oneLine, plain } from "./notices.ts";

export function registerRenderers(pi: ExtensionAPI, standingPlan: () => Held | undefined): void {
  for (const type of RECORD_TYPES) {
    // cx-jev-tidy's own records have the counts and nothing else.
    pi.registerEntryRenderer<Record>(type, ({ data }, { expanded }, theme) => {
      const items = data?.items ?? [];
      const body = items.length > 0 ? () => items.map((item) => describeItem(item, theme)).join("\n") : undefined;
      return data && row(theme, type, describeRecord(data), expanded, body);
    });
  }
  pi.registerEntryRenderer<Removed>(REMOVED_TYPE, ({ data }, { expanded }, theme) => {
    if (!data) return undefined;
    const summary = `${count(data.tokens, "token")}: ${data.label}`;
    return row(theme, "jev removed", summary, expanded, () => theme.fg("toolOutput", plain(data.text)));
  });
  pi.registerEntryRenderer<Mark>(MARK_TYPE, ({ data }, _options, theme) => {
    return data?.text
      ? new Text(`${label(theme, "jev-tidy")} ${theme.fg("muted", plain(data.text))}`, 1, 0)
      : undefined;
  });
  pi.registerEntryRenderer<Held>(HELD_TYPE, ({ data }, _options, theme) => {
    if (data?.until !== "commit" || !(data.edits?.length || data.fold)) return undefined;
    const freed = data.freedTokens ?? 0;
    const plan =
      (data.fold ? "a fold" : count(data.edits?.length ?? 0, "edit")) +
      (freed > 0 ? ` freeing ${count(freed, "token")}` : "");
    const pending = row(theme, "jev-tidy", `pending: ${plan}, in force from the next request`);
    const over = row(theme, "jev-tidy", `planned ${plan}`);
    return { render: (width) => (standingPlan() === data ? pending : over).render(width), invalidate() {} };
  });
}

function count(number: number, noun: string): string {
  return `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;
}

function describeRecord({ cut, dropped, folded, before, after, judge, flatScores, jevFailure }: Record): string {
  const done = [
    folded && `folded ${count(folded, "message")}`,
    cut > 0 && `cut ${count(cut, "output")}`,
    dropped > 0 && `dropped ${count(dropped, "item")}`,
  ];
  const share = `${Math.round((100 * (before - after)) / (before || 1))}% freed`;
  const facts = [share, judge, flatScores && "flat scores", jevFailure && "Jev failed"].filter(Boolean).join(", ");
  const sizes = `${before.toLocaleString("en-US")} → ${count(after, "token")}`;
  return `${done.filter(Boolean).join(", ")}: ${sizes} (${facts})`;
}

function describeItem({ action, freedTokens, id, label, reason }: Item, theme: Theme): string {
  const figures = `${action.padEnd(4)} ${freedTokens.toLocaleString("en-US").padStart(7)}`;
  const what = theme.fg("toolOutput", oneLine(label));
  return `${theme.fg("muted", oneLine(id))} ${theme.fg("muted", plain(figures))}  ${what}  ${theme.fg("dim", oneLine(reason))}`;
}

function label(theme: Theme, name: string): string {
  return theme.fg("customMessageLabel", theme.bold(`[${name}]`));
}

/** One line at any width; `body` goes under it when the user expands the transcript. */
function row(theme: Theme, name: string, summary: string, expanded = false, body?: () => string): Component {
  const head = ` ${label(theme, name)} ${theme.fg("muted", oneLine(summary))}`;
  const hint = body && !expanded ? ` ${keyHint("app.tools.expand", "to expand")}` : "";
  const below = body && expanded ? new Text(body(), 3, 0) : undefined;
  return {
    render: (width) => [truncateToWidth(head + hint, width), ...(below?.render(width) ?? [])],
    invalidate: () => below?.invalidate(),
  };
}
