// Divides a branch into the things that can be listed, searched and recalled: results, calls and messages.

import type { Hit } from "../../protocol.ts";
import type { Block } from "../boundaries/edits.ts";
import { oneLine } from "../notices.ts";
import { type Call, callOf, type Original, resultOf, textOf } from "./originals.ts";
import { wholeCharacter } from "./pages.ts";

/** After a result's id, it names the call instead. */
export const CALL_SUFFIX = ".call";
const SUBJECT_CHARS = 80;

export interface Source {
  id: string;
  /** Another session's text has none. It has the `kind` and the `callSource` that the worker gave. */
  original?: Original;
  kind?: string;
  callSource?: Source;
  blocks: Block[];
  /** Whether the model can no longer see it whole. */
  outOfSight: boolean;
  /** The call that it is, or that it answers. */
  call?: Call;
  isCall?: boolean;
}

/** Without thinking, which providers want sent back unchanged or not at all. */
export function sourceOf(original: Original): Source {
  const blocks = original.blocks.filter((block) => block.type !== "thinking");
  const outOfSight = original.cut || original.compacted;
  return { id: original.entry.id, original, blocks, outOfSight, call: callOf(original) };
}

export function callSourceOf(result: Original): Source | undefined {
  const call = callOf(result);
  if (!call || !result.caller) return undefined;
  return { ...sourceOf(result.caller), id: result.entry.id + CALL_SUFFIX, blocks: [call], call, isCall: true };
}

/** Takes what the worker opened in another session: a text, and after a result its call. */
export function sourceOfHits([hit, callHit]: Hit[]): Source | undefined {
  if (!hit) return undefined;
  const { id, kind, subject } = hit;
  const isCall = id.endsWith(CALL_SUFFIX);
  const text = isCall ? `${kind}\n${hit.text}` : hit.text;
  const source: Source = { id, kind, isCall, blocks: [{ type: "text", text }], outOfSight: true };
  if (!(isCall || callHit)) return source;
  const offset = Number(/^offset: (\d+)$/m.exec(callHit?.text ?? "")?.[1]);
  const call: Call = { type: "toolCall", id, name: kind.replace(/ \w+$/, ""), arguments: { subject, offset } };
  return { ...source, call, callSource: callHit && sourceOfHits([callHit]) };
}

/** Newest first. A call that has a result stands next to it, and not in its message. */
export function allSources(originals: Map<string, Original>): Source[] {
  const sources: Source[] = [];
  const answered = new Set<Block>();
  for (const original of [...originals.values()].reverse()) {
    const source = sourceOf(original);
    if (!original.removed && (source.blocks.length === 0 || source.blocks.some((block) => !answered.has(block)))) {
      sources.push({ ...source, blocks: source.blocks.filter((block) => !answered.has(block)) });
    }
    const call = callSourceOf(original);
    if (call) {
      sources.push(call);
      answered.add(call.call as Call);
    }
  }
  return sources;
}

export function wholeText({ blocks }: Source | Original): string {
  return blocks.map(textOf).join("\n");
}

export function isRead(source: Source): boolean {
  return source.call?.name === "read" && resultOf(source.original)?.isError !== true && !source.isCall;
}

/** A read's lines have the numbers that they had in their file. */
export function firstLineNumber(source: Source): number {
  const offset = isRead(source) ? source.call?.arguments?.offset : undefined;
  return typeof offset === "number" && Number.isInteger(offset) && offset > 1 ? offset : 1;
}

export function kindOf({ original, call, isCall, kind = "" }: Source): string {
  if (!original) return kind;
  const { entry } = original;
  if (isCall) return `${call?.name} call`;
  if (entry.type !== "message") return entry.type === "custom_message" ? "message" : "summary";
  if (entry.message.role === "bashExecution") return "user's command";
  return entry.message.role === "toolResult" ? `${entry.message.toolName} result` : `${entry.message.role} message`;
}

/** What a call was about, or how a message begins. */
export function subjectOf(source: Source): string {
  const values = source.call?.arguments ?? {};
  const texts = source.call
    ? [values.path, values.command, ...Object.values(values)]
    : source.blocks.filter((block) => block.type === "text").map(textOf);
  const text = texts.find((each) => typeof each === "string") ?? "";
  return oneLine(text.length > SUBJECT_CHARS ? `${text.slice(0, wholeCharacter(text, SUBJECT_CHARS))}…` : text);
}
