// Draws jev-tidy's stored entries in pi's transcript.

import { type ExtensionAPI, keyHint, type Theme } from "@earendil-works/pi-coding-agent";
import { type Component, Text, truncateToWidth } from "@earendil-works/pi-tui";
import type { Held, Item, Mark, Record, Removed } from "../protocol.ts";
import { HELD_TYPE, MARK_TYPE, RECORD_TYPES, REMOVED_TYPE } from "../protocol.ts";
import { oneLine, plain } from "./notices.ts";

const WHY: { [trigger in NonNullable<Record["trigger"]>]: string } = {
  line: "The context was nearly full.",
  overflow: "The request was refused as too big.",
  limit: "The context passed softLimit.",
  pays: "Done early, to lower the bill.",
  cold: "Done early: the cache had expired.",
  manual: "",
};

export function registerRenderers(pi: ExtensionAPI, standingPlan: () => Held | undefined): void {
  for (const type of RECORD_TYPES) {
    // cx-jev-tidy's own records have the counts and nothing else.
    pi.registerEntryRenderer<Record>(type, ({ data }, { expanded }, theme) => {
      if (!data) return undefined;
      const { items = [], scale = 1 } = data;
      const body = () => items.map((item) => describeItem(item, scale, theme)).join("\n");
      return row(theme, type, describeRecord(data), expanded, items.length > 0 ? body : undefined, explain(data));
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
    const plan = data.fold ? "a fold" : `changes to ${count(data.edits?.length ?? 0, "message")}`;
    const pending = row(theme, "jev-tidy", `pending: ${plan}, in force from the next request`);
    return { render: (width) => (standingPlan() === data ? pending.render(width) : []), invalidate() {} };
  });
}

function count(number: number, noun: string): string {
  return `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;
}

/** runtime/wording.py writes the same. */
function dollars(amount: number): string {
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD" });
}

function describeRecord({ cut, dropped, folded, before, after, scale = 1 }: Record): string {
  const done = [
    folded && `folded ${count(folded, "message")}`,
    cut > 0 && `cut ${folded ? cut : count(cut, "output")}`,
    dropped > 0 && `dropped ${count(dropped, "item")}`,
  ];
  const share = Math.round((100 * (before - after)) / (before || 1));
  const sizes = `${Math.round(before * scale).toLocaleString("en-US")} → ${count(Math.round(after * scale), "token")}`;
  return `${done.filter(Boolean).join(", ")}: ${sizes} (${share}% freed)`;
}

function explain(record: Record): string {
  const { trigger, judge, flatScores, jevFailure, costUsd } = record;
  const sentences = [
    trigger && WHY[trigger],
    judge === "jev" && `Ranked by Jev${flatScores ? ", which scored all alike" : ""}.`,
    jevFailure && "Jev failed, so local rules decided.",
    typeof costUsd === "number" && `It cost about ${dollars(costUsd)}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

function describeItem({ action, freedTokens, id, label, reason }: Item, scale: number, theme: Theme): string {
  const freed = Math.round(freedTokens * scale).toLocaleString("en-US");
  const figures = `${action.padEnd(4)} ${freed.padStart(7)}`;
  const what = theme.fg("toolOutput", oneLine(label));
  return `${theme.fg("muted", oneLine(id))} ${theme.fg("muted", plain(figures))}  ${what}  ${theme.fg("dim", oneLine(reason))}`;
}

function label(theme: Theme, name: string): string {
  return theme.fg("customMessageLabel", theme.bold(`[${name}]`));
}

/** One line at any width, with `note` under it, and then `body` when the user expands the transcript. */
function row(theme: Theme, name: string, summary: string, expanded = false, body?: () => string, note = ""): Component {
  const hint = body && !expanded ? ` ${keyHint("app.tools.expand", "to expand")}` : "";
  const head = ` ${label(theme, name)} ${theme.fg("muted", oneLine(summary))}${note ? "" : hint}`;
  const under = note ? [theme.fg("dim", note) + hint] : [];
  if (body && expanded) under.push(body());
  const below = under.length > 0 ? new Text(under.join("\n"), 3, 0) : undefined;
  return {
    render: (width) => [truncateToWidth(head, width), ...(below?.render(width) ?? [])],
    invalidate: () => below?.invalidate(),
  };
}
