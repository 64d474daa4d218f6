// Notices what other extensions' `context` handlers keep out of requests, so that no fold brings it back.

import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import { type Custom, MARK_TYPE, type Mark, RECORD_VERSION } from "../../protocol.ts";
import type { Session } from "../branch.ts";
import { blocksOf, likeness, type Message, type Replacement } from "./edits.ts";

/** A mark of how `request` differs from the withdrawals that are `known`, or none if it does not. */
export function withdrawalMarks(request: Message[], known: Set<string>, session: Session): Custom[] {
  const isSent = sentIn(request);
  const withdrawn: SessionEntry[] = [];
  const returnedIds: string[] = [];
  for (const { sourceEntry: entry, messages } of session.buildSessionProjection().entries) {
    const message = messages.find(({ role }) => role !== "system");
    if (!message) continue;
    if (isSent(message)) {
      if (known.has(entry.id)) returnedIds.push(entry.id);
    } else if (!known.has(entry.id)) withdrawn.push(entry);
  }
  if (withdrawn.length === 0 && returnedIds.length === 0) return [];

  // No handler sees what is folded already, so a copy there shares the fate of the message in sight.
  const keys = new Set(withdrawn.map(copyKey));
  const copies = session.getBranch().filter((entry) => keys.has(copyKey(entry)));
  const mark: Mark = { version: RECORD_VERSION, text: "", withdrawnIds: copies.map(({ id }) => id), returnedIds };
  return [{ customType: MARK_TYPE, data: mark }];
}

/** Rewriting withdraws a tool's output or an extension's message, but not what the user or the model said. */
function sentIn(request: Message[]): (message: Message) => boolean {
  const likes = Map.groupBy(request, likeness);
  const texts = new Set(request.filter(isGiven).map(textOf));
  return (message) => {
    const alike = likes.get(likeness(message)) ?? [];
    if (message.role === "toolResult") return alike.some((it) => textOf(it as Replacement).includes(textOf(message)));
    if (message.role !== "custom" && alike.length > 0) return true;
    if (!isGiven(message)) return false;
    const text = textOf(message);
    return texts.has(text) || [...texts].some((each) => each.includes(text));
  };
}

function isGiven(message: Message) {
  return message.role === "user" || message.role === "custom";
}

function textOf(message: Replacement): string {
  const texts = blocksOf(message).filter((block) => block.type === "text");
  return texts.map(({ text }) => text).join("\n");
}

function copyKey(entry: SessionEntry): string {
  return entry.type === "custom_message" ? `${entry.customType} ${textOf(entry)}` : entry.id;
}
