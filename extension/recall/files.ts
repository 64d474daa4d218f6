// Relates calls to files: which call names a path, and whether a file has changed since it was read.

import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, normalize, resolve, sep } from "node:path";
import { attempt } from "../display/notices.ts";
import { type Call, callOf, type Original, resultOf } from "./originals.ts";
import { isRead, type Source, wholeText } from "./sources.ts";

const PATH_FIELD = /path|^file(?:_?name)?s?$/i;
const WRITING_TOOLS = ["write", "edit"];
/** Of a larger file, the time of its last change has to do. */
const COMPARED_BYTES = 4_000_000;
/** What pi adds to a read that stops short. */
const MORE_TO_READ = /\n\n\[[^\n]{0,200} Use offset=\d+ to continue[^\n]{0,12}$/;

export class Files {
  private uses?: Map<string, number>;
  private readonly texts = new Map<string, string>();

  constructor(
    private readonly cwd: string,
    private readonly originals: Map<string, Original>,
  ) {}

  /** Tests whether a call's path, or a word of its command, is that file, ends with it or lies in that folder. */
  naming(path: string): (call: Call | undefined) => boolean {
    const whole = resolvePath(this.cwd, path);
    const part = `${sep}${normalize(path)}${sep}`.replace(sep + sep, sep);
    const under = (each: string) => each.startsWith(whole.endsWith(sep) ? whole : whole + sep) || each.includes(part);
    return (call) =>
      Object.entries(call?.arguments ?? {}).some(([field, value]) => {
        // Only a word that spells the name is taken for a path, or every word would lie in the project's folder.
        const words = field === "command" ? wordsOf(value).filter((word) => word.includes(basename(whole))) : [];
        const paths = PATH_FIELD.test(field) ? [value].flat() : words;
        return paths.some((each) => typeof each === "string" && under(resolvePath(this.cwd, each) + sep));
      });
  }

  changedSince(source: Source): boolean {
    const path = source.call?.arguments?.path;
    if (!isRead(source) || typeof path !== "string") return false;
    const file = resolvePath(this.cwd, path);
    const readAt = Date.parse(source.original.entry.timestamp);
    const text = wholeText(source);
    const shown = text.replace(MORE_TO_READ, "");
    const { offset, limit } = source.call?.arguments ?? {};
    const isPart = shown !== text || Boolean(limit) || Number(offset) > 1;
    const written = (this.lastUses().get(file) ?? 0) > readAt;
    try {
      const stats = statSync(file);
      if (stats.ctimeMs <= readAt) return written;
      const hasImage = source.blocks.some((block) => block.type === "image");
      const now = this.texts.get(file) ?? textOnDisk(file);
      if (now === undefined || hasImage) return true;
      this.texts.set(file, now);
      return isPart ? written || !now.includes(shown) : now !== shown;
    } catch {
      // The session may have moved to another machine, so a missing file counts only if a later call named it.
      return written || (this.lastUses().get(basename(file)) ?? 0) > readAt;
    }
  }

  /** Maps a whole path to when it was last written, and a bare name to when a command last spelled it. */
  private lastUses(): Map<string, number> {
    if (this.uses) return this.uses;
    this.uses = new Map();
    for (const each of this.originals.values()) {
      const call = callOf(each);
      if (!call || resultOf(each)?.isError) continue;
      const { path, command } = call.arguments ?? {};
      const at = Date.parse(each.entry.timestamp);
      if (WRITING_TOOLS.includes(call.name) && typeof path === "string") this.uses.set(resolvePath(this.cwd, path), at);
      for (const word of wordsOf(command)) this.uses.set(basename(word), at);
    }
    return this.uses;
  }
}

/** As pi's tools do. Before 1.11 they drop a leading `@`, which here stays if there is such a file. */
export function resolvePath(cwd: string, path: string): string {
  const name = path.startsWith("@") && !existsSync(resolve(cwd, path)) ? path.slice(1) : path;
  const native = sep === "/" ? name : name.replace(/^\/(?:mnt\/|cygdrive\/)?([a-z])\//i, "$1:/");
  return resolve(cwd, native.replace(/^~(?=$|[\\/])/, homedir));
}

/** Undefined unless it is a plain file that is small enough to compare. */
export function textOnDisk(file: string): string | undefined {
  const stats = attempt(() => statSync(file));
  return stats?.isFile() && stats.size <= COMPARED_BYTES ? attempt(() => readFileSync(file, "utf8")) : undefined;
}

export function wordsOf(command: unknown): string[] {
  return typeof command === "string" ? command.split(/[\s'"`;&|<>()=]+/) : [];
}
