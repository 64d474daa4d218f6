// Answers one request to recall: an original, a range of its lines, a search or a list.

import type { Found, Hit } from "../../protocol.ts";
import type { Block } from "../boundaries/edits.ts";
import type { Session } from "../branch.ts";
import { oneLine } from "../notices.ts";
import { naming } from "./files.ts";
import { findOriginals, type Original, resultOf, textOf } from "./originals.ts";
import { PAGE_CHARS, type Piece, wholeCharacter } from "./pages.ts";
import { describeHit, type Query } from "./ranked.ts";
import { patternOf, quoteMatches, withinTime } from "./search.ts";
import {
  allSources,
  CALL_SUFFIX,
  callSourceOf,
  firstLineNumber,
  isRead,
  kindOf,
  type Source,
  sourceOf,
  sourceOfHits,
  subjectOf,
  wholeText,
} from "./sources.ts";

export const RECALL_TOOL = "tidy_recall";

/** More matches than any context holds. */
const SEARCH_PAGES = 40;
/** About what the line above each source's matches takes. */
const HEADING_CHARS = 150;
/** Arguments longer than this are more than a fold's line for the call shows. */
const SHORT_CALL_CHARS = 200;
const MOST_NOTES = 10;
const NO_MATCH = "No match";
const OLD_READ = "the file as it was then; it may have changed since";

export interface Request {
  id?: string;
  query?: string;
  regex?: boolean;
  path?: string;
  lines?: string;
  scope?: Query["scope"];
}

export interface Answer {
  pieces: Piece[];
  /** Whether each piece is a hit of a ranked search. */
  isRanked?: boolean;
  /** Said on every page, apart from the original's own bytes. */
  warning?: string;
}

/** Its methods throw what the model should be told. */
export class Recall {
  private readonly originals: Map<string, Original>;

  constructor(
    private readonly session: Session,
    private readonly rank: (query: Query) => Promise<Found | string>,
  ) {
    this.originals = findOriginals(session.getBranch());
  }

  async answer({ id, query, regex, path, lines, scope = "branch" }: Request): Promise<Answer> {
    const range = lines ? parseRange(lines) : undefined;
    const run = id?.includes("..") ? this.between(id, path) : undefined;
    const source = id && !run ? await this.open(id) : range && this.latestRead(path, range);
    if (query?.trim()) {
      const some = source ? [source, ...(range ? [] : this.callWith(source))] : (run ?? (path && this.sources(path)));
      const literally = () => {
        const sources = some || this.sources(undefined);
        const find = () => findMatches(sources, patternOf(query, regex === true), range);
        return this.report(regex ? withinTime(find) : find(), sources.length);
      };
      const narrow =
        scope !== "branch" && (some || regex) ? "[With id, path or regex, scope has no effect.]" : undefined;
      // Within one original, the lines that match say more than a passage.
      const exact = regex || source ? literally() : NO_MATCH;
      if (regex || range || !exact.startsWith(NO_MATCH)) return { pieces: [asText(exact)], warning: narrow };
      const found = await this.rank(some ? { query, within: some.map((each) => each.id) } : { query, scope });
      if (typeof found !== "string") return this.ranked(found, narrow);
      return {
        pieces: [asText(literally())],
        warning: `[Only this branch was searched, and for the exact text: ${found}.]`,
      };
    }
    if (!source) {
      if (query) throw new Error("Give an id from a jev-tidy note, or a query that is not empty.");
      return { pieces: [asText(run ? [`${id}, oldest first:`, ...rowsOf(run)].join("\n") : this.list(path))] };
    }
    const pieces = range
      ? [asText(linesOf(source, range).text)]
      : [source, ...this.callWith(source)].flatMap(({ blocks }) => blocks.map(asPiece));
    return { pieces, warning: isRead(source) ? `[${OLD_READ}]` : undefined };
  }

  private ranked({ hits = [], notes = [] }: Found, narrow?: string): Answer {
    const texts = hits.map((hit) => describeHit(hit, this.remarksOnHit(hit)));
    const more = notes.length > MOST_NOTES ? [`${notes.length - MOST_NOTES} more such notes are left out.`] : [];
    const warnings = [...notes.slice(0, MOST_NOTES), ...more].map((note) => `[${oneLine(note)}]`);
    const warning = [...warnings, narrow].filter(Boolean).join("\n");
    return { pieces: (hits.length > 0 ? texts : [`${NO_MATCH}.`]).map(asText), isRanked: true, warning };
  }

  private remarksOnHit({ id, kind, origin }: Hit): string[] {
    if (!origin) return remarksOn(this.lookUp(id));
    return kind === "read result" ? [OLD_READ] : [];
  }

  /** Recall's own calls and answers are left out, as they only repeat the rest. */
  private sources(path: string | undefined): Source[] {
    const isOwn = (block: Block) => block.type === "toolCall" && block.name === RECALL_TOOL;
    const names = path ? naming(this.session.getCwd(), path) : () => true;
    return allSources(this.originals)
      .filter(({ call, original }) => (call?.name ?? resultOf(original)?.toolName) !== RECALL_TOOL && names(call))
      .map((each) => (each.blocks.some(isOwn) ? { ...each, blocks: each.blocks.filter((b) => !isOwn(b)) } : each));
  }

  /** A result that only acknowledges its call comes with it. One that was cut never does: its note promises its bytes. */
  private callWith(source: Source): Source[] {
    if (source.isCall || source.original?.cut) return [];
    const call = source.original ? callSourceOf(source.original) : source.callSource;
    if (!call) return [];
    const writes = call.call?.name === "write" || call.call?.name === "edit";
    const isLonger = !isRead(source) && wholeText(call).length > Math.max(SHORT_CALL_CHARS, wholeText(source).length);
    return writes || isLonger ? [call] : [];
  }

  /** The sources of a run that a fold names as `FIRST..LAST`, oldest first. */
  private between(run: string, path: string | undefined): Source[] {
    const ids = [...this.originals.keys()];
    const [first = -1, last = -1] = run.split("..").map((id) => ids.indexOf(id));
    if (first < 0 || last < first) throw new Error(`This branch has no run ${JSON.stringify(run)}. Use a fold's ids.`);
    const inside = new Set(ids.slice(first, last + 1).flatMap((id) => [id, id + CALL_SUFFIX]));
    const sources = this.sources(path).filter((each) => inside.has(each.id));
    return sources.reverse();
  }

  private list(path: string | undefined): string {
    const rows = rowsOf(this.sources(path).filter((each) => each.outOfSight));
    if (rows.length === 0) return path ? "Nothing that names that path is out of sight." : "Nothing is out of sight.";
    return [`${rows.length} out of sight, newest first:`, ...rows].join("\n");
  }

  private report({ found, stopped }: Matches, searched: number): string {
    const sections = found.map(([source, quoted]) => {
      const remarks = [source.call ? subjectOf(source) : "", ...remarksOn(source)];
      return `${`id=${source.id} (${kindOf(source)}) ${remarks.filter(Boolean).join("; ")}`.trimEnd()}\n${quoted}`;
    });
    if (stopped) sections.push("[The search stopped here. Narrow it to see the other matches.]");
    return sections.join("\n\n") || `${NO_MATCH} (${searched} searched).`;
  }

  private latestRead(path: string | undefined, [from]: Range): Source {
    if (!path) throw new Error("`lines` needs an id or a path.");
    const holdsLine = (each: Source) => {
      const skipped = from - firstLineNumber(each);
      return skipped >= 0 && skipped < wholeText(each).split("\n").length;
    };
    const read = this.sources(path).find((each) => isRead(each) && holdsLine(each));
    if (!read) throw new Error(`No read of that path holds line ${from}. Give the path alone for a list.`);
    return read;
  }

  /** Only the worker reads another session, which an id names as `SESSION/ID`, since it masks the secrets there. */
  private async open(id: string): Promise<Source> {
    if (!id.includes("/") || this.byCallId(id.replace(CALL_SUFFIX, ""))) return this.lookUp(id);
    const found = await this.rank({ query: id, scope: "project", opens: true });
    if (typeof found === "string") throw new Error(`Another session cannot be opened now: ${found}.`);
    return sourceOfHits(found.hits ?? []) ?? this.lookUp(id);
  }

  private lookUp(id: string): Source {
    const wantsCall = id.endsWith(CALL_SUFFIX);
    const bare = wantsCall ? id.slice(0, -CALL_SUFFIX.length) : id;
    const original =
      this.originals.get(bare) ?? this.byCallId(bare) ?? findOriginals(this.session.getEntries()).get(bare);
    if (!original)
      throw new Error(`Nothing has the id ${JSON.stringify(id)}. Use one from a note, a fold or a search.`);
    if (original.removed && !wantsCall) throw new Error("Another extension removed that, so it cannot be recalled.");
    const source = wantsCall ? callSourceOf(original) : sourceOf(original);
    if (!source) throw new Error(`There is no call to recall under the id ${JSON.stringify(bare)}.`);
    return source;
  }

  /** The notes of the `cx` preset have no id, which leaves the model with that of its own call. */
  private byCallId(id: string): Original | undefined {
    const all = [...this.originals.values()].filter((each) => resultOf(each)?.toolCallId === id);
    const cut = all.filter((each) => each.cut);
    const results = cut.length > 0 ? cut : all;
    if (results.length <= 1) return results[0];
    const ids = results.slice(-20).map(({ entry }) => entry.id);
    throw new Error(`Several calls have that id. Oldest first, they are: ${ids.join(", ")}.`);
  }
}

type Range = [from: number, to: number];

interface Matches {
  found: [Source, string][];
  stopped: boolean;
}

/** What the model can still see is searched only if nothing else matches, so that it does not pay for it twice. */
function findMatches(sources: Source[], pattern: RegExp, range: Range | undefined): Matches {
  const found: Matches["found"] = [];
  let room = SEARCH_PAGES * PAGE_CHARS;
  for (const outOfSight of [true, false]) {
    for (const source of sources.filter((each) => each.outOfSight === outOfSight)) {
      const { text, first } = linesOf(source, range);
      const quoted: string[] = [];
      for (const line of quoteMatches(text, pattern, first)) {
        quoted.push(line.slice(0, wholeCharacter(line, room)));
        room -= line.length + (quoted.length > 1 ? 1 : HEADING_CHARS);
        if (room <= 0) break;
      }
      if (quoted.length > 0) found.push([source, quoted.join("\n")]);
      if (room <= 0) break;
    }
    if (found.length > 0) break;
  }
  return { found, stopped: room <= 0 };
}

function remarksOn(source: Source): string[] {
  return [source.outOfSight ? "" : "still in sight", isRead(source) ? OLD_READ : ""];
}

/** A call is not listed beside its result. */
function rowsOf(sources: Source[]): string[] {
  const results = new Set(sources.map((each) => each.id + CALL_SUFFIX));
  return sources
    .filter((each) => !results.has(each.id))
    .map((each) => {
      const images = each.blocks.filter((block) => block.type === "image").length;
      const size = `${wholeText(each).length} chars${images ? `, ${images} image${images > 1 ? "s" : ""}` : ""}`;
      return `id=${each.id} (${kindOf(each)}, ${size}) ${subjectOf(each)}`;
    });
}

function parseRange(lines: string): Range {
  const [, from, dash, to] = /^\s*(?:lines? )?(\d+)\s*(?:([-:,–]|\.\.)\s*(\d+)?)?\s*$/.exec(lines) ?? [];
  const range: Range = [Number(from), Number(to ?? (dash ? Number.POSITIVE_INFINITY : from))];
  if (!(range[0] >= 1 && range[1] >= range[0])) throw new Error('Give `lines` as "12-40", "12-" or "12", from 1.');
  return range;
}

function linesOf(source: Source, range: Range | undefined): { text: string; first: number } {
  const [text, first] = [wholeText(source), firstLineNumber(source)];
  if (!range) return { text, first };
  const lines = text.split("\n");
  const last = first + lines.length - 1;
  if (range[0] > last || range[1] < first) throw new Error(`That original holds lines ${first}-${last}.`);
  const from = Math.max(first, range[0]);
  return { text: lines.slice(from - first, range[1] - first + 1).join("\n"), first: from };
}

function asText(text: string): Piece {
  return { type: "text", text };
}

function asPiece(block: Block): Piece {
  return block.type === "image" ? block : asText(textOf(block));
}
