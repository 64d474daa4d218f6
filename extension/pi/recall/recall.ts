// The `tidy_recall` tool. It reads pi's session, and needs the worker only to rank a search or to read another.

import { defineTool, type ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Text } from "@earendil-works/pi-tui";
import { Type } from "typebox";
import type { Link } from "../link.ts";
import { oneLine } from "../notices.ts";
import { type Answer, RECALL_TOOL, Recall, type Request } from "./answers.ts";
import { textOf } from "./originals.ts";
import { type Piece, paginate } from "./pages.ts";
import { rank } from "./ranked.ts";

/** About 2,000 tokens. */
const HITS_A_PAGE = 10;
const SCOPES = ["branch", "session", "project"] as const;

/** Other sessions' secrets are masked only `forModel`. */
export function recall(request: Request, ctx: ExtensionContext, link?: Link, signal?: AbortSignal, forModel = false) {
  return new Recall(ctx.sessionManager, async (query) =>
    link ? rank(link, { ...query, unmasked: !forModel }, signal) : "there is no worker",
  ).answer(request);
}

// Every request pays for these words.
export const recallTool = (link: () => Link | undefined) =>
  defineTool({
    name: RECALL_TOOL,
    label: RECALL_TOOL,
    description: "Get back anything cut, folded or summarised out of this conversation. No arguments: list it.",
    promptSnippet: "Get back or search earlier messages, calls and results",
    parameters: Type.Object({
      id: Type.Optional(
        Type.String({ description: "From a note or fold. ID.call gives the call's arguments, A..B a list" }),
      ),
      query: Type.Optional(Type.String({ description: "Words to find, in any order. Best hits first" })),
      scope: Type.Optional(Type.Enum(SCOPES, { type: "string", description: "project adds earlier sessions" })),
      regex: Type.Optional(Type.Boolean()),
      path: Type.Optional(Type.String({ description: "Only calls on this file or folder" })),
      lines: Type.Optional(Type.String({ description: "Such as 12-40" })),
      page: Type.Optional(Type.Integer()),
    }),
    // Models also give the pattern as `regex`, and the range as numbers.
    prepareArguments(given) {
      const { regex, lines, ...rest } = (given ?? {}) as { [name: string]: unknown };
      const isPattern = typeof regex === "string" && !/^(?:true|false|)$/.test(regex);
      return {
        ...rest,
        ...(isPattern ? { query: regex, regex: true } : regex == null ? {} : { regex: String(regex) === "true" }),
        ...(lines == null ? {} : { lines: String(lines) }),
      };
    },
    annotations: { readOnlyHint: true },
    async execute(_callId, { id, page, ...request }, signal, _onUpdate, ctx) {
      const answer = await recall({ ...request, id: id?.trim() }, ctx, link(), signal, true);
      return { content: pageOf(answer, page ?? 1), details: undefined };
    },
    renderCall({ id, query, scope, path, lines, page }, theme) {
      const words = [
        id,
        query && JSON.stringify(query),
        scope,
        path,
        lines && `lines ${lines}`,
        page && `page ${page}`,
      ];
      const subject = oneLine(words.filter(Boolean).join(" "));
      return new Text(`${theme.fg("toolTitle", theme.bold(RECALL_TOOL))} ${theme.fg("accent", subject)}`, 0, 0);
    },
  });

function pagesOfHits(hits: Piece[]): Piece[][] {
  const pages = Map.groupBy(hits, (_, at) => Math.floor(at / HITS_A_PAGE)).values();
  return [...pages].map((some) => [{ type: "text", text: some.map(textOf).join("\n\n") }]);
}

function pageOf(answer: Answer, page: number): Piece[] {
  const pages = answer.isRanked ? pagesOfHits(answer.pieces) : paginate(answer.pieces);
  const pieces = pages[page - 1];
  if (!pieces) throw new Error(`There is no page ${page}: the answer has ${pages.length}, counted from 1.`);
  const more = page < pages.length ? `; call again with page=${page + 1} for more` : "";
  const remarks = [
    pieces.length === 0 && "(The original is empty.)",
    pages.length > 1 && `[page ${page} of ${pages.length}${more}]`,
    answer.warning,
  ];
  return [...pieces, ...remarks.flatMap((text): Piece[] => (text ? [{ type: "text", text }] : []))];
}
