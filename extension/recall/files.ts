// Relates calls to files: which call names a path, and whether a file has changed since it was read.

import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, normalize, resolve, sep } from "node:path";
import { attempt } from "../display/notices.ts";
import { type Call, callOf, type Original } from "./originals.ts";
import { firstLineNumber, isRead, type Source, wholeText } from "./sources.ts";

const PATH_FIELD = /path|^file(?:_?name)?s?$/i;
/** Of a larger file, the time of its last change has to do. */
const COMPARED_BYTES = 4_000_000;
/** What pi adds to a read that stops short. */
const MORE_TO_READ = /\n\n\[[^\n]{0,200} Use offset=\d+ to continue[^\n]{0,12}$/;

/** Tests whether a call's path, or a word of its command, is that file, ends with it or lies in that folder. */
export function naming(cwd: string, path: string): (call: Call | undefined) => boolean {
  const whole = resolvePath(cwd, path);
  const part = `${sep}${normalize(path)}${sep}`.replace(sep + sep, sep);
  const under = (each: string) => each.startsWith(whole.endsWith(sep) ? whole : whole + sep) || each.includes(part);
  // Only a word that spells the name is taken for a path, or every word would lie in the project's folder.
  return (call) => pathsOf(call, basename(whole)).some((each) => under(resolvePath(cwd, each) + sep));
}

function pathsOf(call: Call | undefined, spelled = ""): string[] {
  return Object.entries(call?.arguments ?? {}).flatMap(([field, value]) => {
    if (field === "command") return wordsOf(value).filter((word) => word.includes(spelled));
    return PATH_FIELD.test(field) ? [value].flat().filter((each) => typeof each === "string") : [];
  });
}

/** The result of the last call that named each file. */
export function lastNamers(cwd: string, all: Iterable<Original>): Map<string, Original> {
  const named = (each: Original) => pathsOf(callOf(each)).map((path) => [resolvePath(cwd, path), each] as const);
  return new Map([...all].flatMap(named));
}

/** Whether it is a read whose lines no longer stand in the file. */
export function hasChanged(cwd: string, source: Source, namers: () => Map<string, Original>): boolean {
  const path = source.call?.arguments?.path;
  if (!isRead(source) || typeof path !== "string") return false;
  const file = resolvePath(cwd, path);
  // The session may have moved to another machine, so a missing file counts only if a later call named it.
  if (!existsSync(file)) return namers().get(file) !== source.original;
  if (statSync(file).ctimeMs <= Date.parse(source.original.entry.timestamp)) return false;
  const text = wholeText(source);
  const shown = text.replace(MORE_TO_READ, "");
  const lines = textOnDisk(file)?.split("\n") ?? [];
  const now = lines.slice(firstLineNumber(source) - 1).join("\n");
  return shown === text ? now !== shown : !now.startsWith(shown);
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
