// What recall can do with no worker: give an original by its id, and find exact text on the branch.

import type { ImageContent, TextContent } from "@earendil-works/pi-ai";
import { CALL_SUFFIX, IMAGE_CHARS, OLD_READ, RECALL_TOOL } from "../../protocol.ts";
import type { Block } from "../boundaries/edits.ts";
import type { Session } from "../branch.ts";
import { callOf, findOriginals, resultOf, textOf } from "./originals.ts";

export type Piece = TextContent | ImageContent;

interface Content {
  blocks: Block[];
  /** Said on every page, apart from the original's own bytes. */
  remark?: string;
}

/** This much is quoted on each side of a match. */
const SIDE_CHARS = 200;

export function asText(text: string): Piece {
  return { type: "text", text };
}

/** Returns what has this id on any branch, unless another extension removed it. */
export function open(session: Session, id: string): Content | undefined {
  const bare = id.replace(CALL_SUFFIX, "");
  const originals = findOriginals(session.getBranch());
  // The notes of the `cx` preset have no id, which leaves the model with that of its own call.
  const [only, another] = [...originals.values()].filter((it) => it.cut && resultOf(it)?.toolCallId === bare);
  if (another) return undefined;
  const original = originals.get(bare) ?? only ?? findOriginals(session.getEntries()).get(bare);
  if (!original || original.removed) return undefined;
  const call = callOf(original);
  if (bare !== id) return call && { blocks: [call] };
  return { blocks: original.blocks, remark: call && resultOf(original)?.toolName === "read" ? `[${OLD_READ}]` : "" };
}

/** Returns the first match in each original, newest first. Recall's own calls and answers only repeat the rest. */
export function findExact(session: Session, query: string): Content {
  let hits = "";
  for (const [id, original] of findOriginals(session.getBranch())) {
    const texts = original.blocks.map(textOf).filter((text) => !text.startsWith(RECALL_TOOL));
    const text = resultOf(original)?.toolName === RECALL_TOOL ? "" : texts.join("\n");
    const at = text.toLowerCase().indexOf(query.toLowerCase());
    if (at >= 0) hits = `id=${id}\n${text.substring(at - SIDE_CHARS, at + SIDE_CHARS)}\n\n${hits}`;
  }
  const remark = "[With no worker, only this branch was searched, and for the exact text.]";
  return { blocks: [asText(hits.toWellFormed() || "No match.")], remark };
}

/** Returns the page that recall/pages.py does, since the worker may die between two of them. */
export function pageOf({ blocks, remark }: Content, number: number, pageChars: number): Piece[] {
  const page: Piece[] = [];
  let last = 1;
  let room = pageChars;
  function add(piece: Piece, size: number): void {
    if (last === number && size > 0) page.push(piece);
    room -= size;
  }
  function turnPage(): void {
    last++;
    room = pageChars;
  }

  for (const block of blocks) {
    if (block.type === "image") {
      if (room < IMAGE_CHARS) turnPage();
      add(block, IMAGE_CHARS);
    }
    let rest = textOf(block);
    while (rest.length > room) {
      const end = breakAt(rest, room);
      add(asText(rest.slice(0, end)), end);
      rest = rest.slice(end);
      turnPage();
    }
    add(asText(rest), rest.length);
  }
  if (number > last) throw new Error(`There is no page ${number}: the answer has ${last}, counted from 1.`);
  const more = number < last ? `; call again with page=${number + 1} for more` : "";
  if (last > 1) page.push(asText(`[page ${number} of ${last}${more}]`));
  return remark ? [...page, asText(remark)] : page;
}

/** Returns the end of a line if one is in the second half of the room, and never the middle of a surrogate pair. */
function breakAt(text: string, room: number): number {
  const afterLine = text.slice(0, room).lastIndexOf("\n") + 1;
  if (afterLine > room / 2) return afterLine;
  return (text.codePointAt(room - 1) ?? 0) > 0xffff ? room - 1 : room;
}
