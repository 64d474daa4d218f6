// The `tidy_recall` tool. The worker words each answer, and this attaches the images that it names.

import { defineTool, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import { type Found, PAGE_CHARS, RECALL_DEFINITION, RECALL_TOOL } from "../../protocol.ts";
import type { Link } from "../link.ts";
import { asText, findExact, open, type Piece, pageOf } from "./alone.ts";
import { textOf } from "./originals.ts";

type Arguments = { [name: string]: unknown };

/** The worker goes on with one search at a time, and a model may ask for several at once. */
let latest: Promise<unknown> = Promise.resolve();

export const recallTool = (link: () => Link | undefined) =>
  defineTool({
    ...RECALL_DEFINITION,
    label: RECALL_TOOL,
    promptSnippet: "Get back or search earlier messages, calls and results",
    // pi would refuse odd arguments that the worker can make sense of, so they pass its check in a wrapper.
    prepareArguments: (given): Arguments => ({ given }),
    async execute(_callId, input: Arguments, signal, _onUpdate, ctx) {
      return { content: await recall((input.given ?? input) as Arguments, ctx, link(), signal), details: undefined };
    },
  });

/** Throws what the model or the user should be told. */
export async function recall(
  given: Arguments,
  ctx: ExtensionContext,
  link?: Link,
  signal?: AbortSignal,
  typed = "",
): Promise<Piece[]> {
  const session = ctx.sessionManager;
  const asked = latest.then(() => link && ask(link, given, typed, signal));
  latest = asked.catch(() => {});
  const found = await asked;
  const query = String(given.query ?? "").trim();
  const page = Number(given.page) || 1;
  const pageChars = typed ? Number.POSITIVE_INFINITY : PAGE_CHARS;
  const own = given.id && !query ? open(session, String(given.id).trim()) : undefined;
  if (!found) {
    const content = query ? findExact(session, query) : own;
    if (!content) throw new Error("That cannot be opened with no worker. Give an id of this session, or exact text.");
    return pageOf(content, page, pageChars);
  }
  // The worker's copy has no lone surrogates, and of a very long session only what is in the context.
  const isInexact = found.isError || own?.blocks.some((block) => !textOf(block).isWellFormed());
  if (own && isInexact && !String(given.lines ?? "").trim()) return pageOf(own, page, pageChars);
  const { parts = [], isError } = found;
  if (isError) throw new Error(parts.join());
  return parts.flatMap((part) =>
    typeof part === "string"
      ? asText(part)
      : (open(session, part.id)?.blocks.filter((it) => it.type === "image")[part.index] ?? []),
  );
}

/** Resolves to nothing if the worker cannot answer. */
async function ask(link: Link, given: Arguments, typed: string, signal?: AbortSignal): Promise<Found | undefined> {
  const session = link.ctx.sessionManager;
  const places = { file: session.getSessionFile(), folders: [session.getSessionDir(), `${getAgentDir()}/sessions`] };
  for (let resumes = false; ; resumes = true) {
    const request = { type: "recall", arguments: given, ...places, typed, inSteps: true, resumes } as const;
    const { found } = (await link.ask(request, { usage: null, line: 0 }, signal)) as { found?: Found };
    if (!found?.progress) return found;
    link.showFooter(`jev-tidy · ${found.progress}`);
  }
}
