// Splits content into pages that join again to exactly what they were.

import type { ImageContent, TextContent } from "@earendil-works/pi-ai";

export type Piece = TextContent | ImageContent;

/** About 6,000 tokens: most outputs come back in one call, and one call cannot refill the context. */
export const PAGE_CHARS = 24_000;
/** What pi's estimate charges for an image. */
const IMAGE_CHARS = 4800;

export function paginate(pieces: Piece[]): Piece[][] {
  let page: Piece[] = [];
  const pages = [page];
  let room = PAGE_CHARS;
  function turnPage(): void {
    page = [];
    pages.push(page);
    room = PAGE_CHARS;
  }

  for (const piece of pieces) {
    if (piece.type === "image") {
      if (room < IMAGE_CHARS) turnPage();
      page.push(piece);
      room -= IMAGE_CHARS;
      continue;
    }
    let rest = piece.text;
    while (rest.length > room) {
      const end = breakAt(rest, room);
      if (end > 0) page.push({ type: "text", text: rest.slice(0, end) });
      rest = rest.slice(end);
      turnPage();
    }
    if (rest) page.push({ type: "text", text: rest });
    room -= rest.length;
  }
  return pages;
}

/** After a line if one ends in the second half of the room, and never inside a surrogate pair. */
function breakAt(text: string, room: number): number {
  const afterLine = text.slice(0, room).lastIndexOf("\n") + 1;
  return afterLine > room / 2 ? afterLine : wholeCharacter(text, room);
}

/** `index`, or the one before it if it falls inside a surrogate pair. */
export function wholeCharacter(text: string, index: number): number {
  return (text.codePointAt(index - 1) ?? 0) > 0xffff ? index - 1 : index;
}
