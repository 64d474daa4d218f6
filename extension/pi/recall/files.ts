// Tells which calls name a path.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, normalize, resolve, sep } from "node:path";
import type { Call } from "./originals.ts";

const PATH_FIELD = /path|^file(?:_?name)?s?$/i;

/** Tests whether a call's path, or a word of its command, is that file, ends with it or lies in that folder. */
export function naming(cwd: string, path: string): (call: Call | undefined) => boolean {
  const whole = resolvePath(cwd, path);
  const part = `${sep}${normalize(path)}${sep}`.replace(sep + sep, sep);
  const under = (each: string) => each.startsWith(whole.endsWith(sep) ? whole : whole + sep) || each.includes(part);
  // Only a word that spells the name is taken for a path, or every word would lie in the project's folder.
  return (call) => pathsOf(call, basename(whole)).some((each) => under(resolvePath(cwd, each) + sep));
}

function pathsOf(call: Call | undefined, spelled: string): string[] {
  return Object.entries(call?.arguments ?? {}).flatMap(([field, value]) => {
    if (field === "command") return wordsOf(value).filter((word) => word.includes(spelled));
    return PATH_FIELD.test(field) ? [value].flat().filter((each) => typeof each === "string") : [];
  });
}

/** As pi's tools do. Before 1.11 they drop a leading `@`, which here stays if there is such a file. */
function resolvePath(cwd: string, path: string): string {
  const name = path.startsWith("@") && !existsSync(resolve(cwd, path)) ? path.slice(1) : path;
  const native = sep === "/" ? name : name.replace(/^\/(?:mnt\/|cygdrive\/)?([a-z])\//i, "$1:/");
  return resolve(cwd, native.replace(/^~(?=$|[\\/])/, homedir));
}

function wordsOf(command: unknown): string[] {
  return typeof command === "string" ? command.split(/[\s'"`;&|<>()=]+/) : [];
}
