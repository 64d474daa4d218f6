// The `tidy_recall` tool. It reads only pi's session, so it needs no worker and outlasts a restart or a summary.

import { defineTool, type SessionEntry } from "@earendil-works/pi-coding-agent";
import { Text } from "@earendil-works/pi-tui";
import { Type } from "typebox";
import { oneLine } from "../display/notices.ts";
import { isOurs, type Session } from "../worker/branch.ts";
import { findOriginals, type Original, textOf } from "./originals.ts";
import { type Piece, paginate } from "./pages.ts";
import { quoteMatches } from "./search.ts";

export const RECALL_TOOL = "tidy_recall";

export const recallTool = defineTool({
  name: RECALL_TOOL,
  label: RECALL_TOOL,
  description:
    "Get back what jev-tidy cut or dropped from this conversation. Give `id`, from a note, for the whole original, " +
    "or `query` to find lines in all that was cut. Both together search one original.",
  promptSnippet: "Get back or search tool outputs that jev-tidy shortened",
  parameters: Type.Object({
    id: Type.Optional(Type.String({ description: "The id in a [jev-tidy cut ...] note, or a tool call's id" })),
    query: Type.Optional(Type.String({ description: "Literal, case-sensitive text to find" })),
    page: Type.Optional(Type.Integer({ description: "Which page of a long answer, from 1" })),
  }),
  annotations: { readOnlyHint: true },
  async execute(_callId, { id, query, page }, _signal, _onUpdate, ctx) {
    return { content: recall(ctx.sessionManager, id?.trim(), query, page ?? 1), details: undefined };
  },
  renderCall({ id, query, page }, theme) {
    const subject = [id, query && JSON.stringify(query), page && `page ${page}`].filter(Boolean).join(" ");
    return new Text(`${theme.fg("toolTitle", theme.bold(RECALL_TOOL))} ${theme.fg("accent", oneLine(subject))}`, 0, 0);
  },
});

/** Throws what the model should be told. */
function recall(session: Session, id: string | undefined, query: string | undefined, page: number): Piece[] {
  const pages = paginate(query?.trim() ? search(session, query, id) : whole(session, id));
  const pieces = pages[page - 1];
  if (!pieces) throw new Error(`There is no page ${page}: the answer has ${pages.length}, counted from 1.`);
  if (pages.length === 1) return pieces.length > 0 ? pieces : [{ type: "text", text: "(The original is empty.)" }];
  const more = page < pages.length ? `; call again with page=${page + 1} for more` : "";
  return [...pieces, { type: "text", text: `[page ${page} of ${pages.length}${more}]` }];
}

function whole(session: Session, id: string | undefined): Piece[] {
  if (!id) throw new Error("Give an id from a jev-tidy note, or a query that is not empty.");
  return lookUp(session, id).blocks.map((block) =>
    block.type === "image" ? block : { type: "text", text: textOf(block) },
  );
}

function search(session: Session, query: string, id: string | undefined): Piece[] {
  const originals = id
    ? [lookUp(session, id)]
    : [...findOriginals(session.getBranch()).values()].filter(({ cut }) => cut);
  const sections = originals.flatMap(({ entry, blocks }) => {
    const lines = quoteMatches(blocks.map(textOf).join("\n"), query);
    return lines.length > 0 ? [`id=${entry.id} (${describe(entry)})\n${lines.join("\n")}`] : [];
  });
  const none =
    originals.length > 0
      ? `No match in what was cut (${originals.length} searched). The search is literal and case-sensitive.`
      : "Nothing has been cut in this session.";
  return [{ type: "text", text: sections.join("\n\n") || none }];
}

function lookUp(session: Session, id: string): Original {
  const originals = findOriginals(session.getBranch());
  const original = originals.get(id) ?? onAnotherBranch(session, id);
  if (original) return original;
  // The notes of the `cx` preset have no id, which leaves the model with that of its own call.
  const results = [...originals.values()].filter(
    ({ entry }) => entry.type === "message" && entry.message.role === "toolResult" && entry.message.toolCallId === id,
  );
  if (results.length > 1) {
    throw new Error(
      `Several calls have that id. Oldest first, they are: ${results.map(({ entry }) => entry.id).join(", ")}.`,
    );
  }
  if (!results[0]) throw new Error(`Nothing was cut under the id ${JSON.stringify(id)}. Use a note's id, or a query.`);
  return results[0];
}

/** The summary that /tree writes of a branch can quote its notes. */
function onAnotherBranch(session: Session, id: string): Original | undefined {
  const record = session
    .getEntries()
    .findLast((entry) => isOurs(entry) && (entry.data as { targets?: string[] } | undefined)?.targets?.includes(id));
  return record && findOriginals(session.getBranch(record.id)).get(id);
}

function describe(entry: SessionEntry): string {
  if (entry.type !== "message") return "message";
  return entry.message.role === "toolResult" ? `${entry.message.toolName} result` : `${entry.message.role} message`;
}
