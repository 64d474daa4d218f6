// Encodes events as lines for the worker.

import type { ToolResultMessage } from "@earendil-works/pi-ai";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";
import type { Entry, Event } from "../protocol.ts";
import { foldImagesOf, isOurs } from "./branch.ts";

/** Small enough that encoding one line never holds up pi's UI. */
const CHUNK_CHARS = 256 * 1024;

/** JSON.stringify escapes exactly the lone surrogates. U+FFFD has the same length, so estimates still agree. */
function json(value: unknown): string {
  const text = JSON.stringify(value);
  if (!text.includes("\\ud")) return text;
  return text.replace(/\\\\|\\ud[89a-f]\w\w/g, (escaped) => (escaped === "\\\\" ? escaped : "\ufffd"));
}

export function eventLine(event: Event): string {
  return `${json(event)}\n`;
}

/** Lazy, so that entries waiting for a full pipe cost no memory beyond pi's own. */
export function* entryLines(entries: SessionEntry[]): Generator<string> {
  let chunk = "";
  for (const [index, entry] of entries.entries()) {
    chunk += (chunk && ",") + json(slim(entry));
    if (chunk.length >= CHUNK_CHARS || index === entries.length - 1) {
      yield `{"type":"entries","entries":[${chunk}]}\n`;
      chunk = "";
    }
  }
}

/** Without what the worker never reads: image data, tool details and other extensions' data. */
export function slim(entry: SessionEntry): Entry {
  const { message, replacement, data } = entry as { message?: object; replacement?: object; data?: unknown };
  return {
    ...bare(entry),
    message: message && bare(message),
    replacement: replacement && bare(replacement),
    foldImages: foldImagesOf(entry),
    data: isOurs(entry) ? data : undefined,
  };
}

function bare(holder: object): object {
  const { content, nestedCalls: nested } = holder as Partial<ToolResultMessage>;
  return {
    ...holder,
    content: Array.isArray(content)
      ? content.map((block) => (block?.type === "image" ? { type: "image" } : block))
      : content,
    details: undefined,
    structuredContent: undefined,
    nestedCalls: nested && {
      calls: nested.calls?.map((call) => ({ name: call.name, arguments: call.arguments, status: call.status })),
      complete: nested.complete,
    },
  };
}
