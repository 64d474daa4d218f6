// Opens what a search found in another session of the project. It reads the file itself, since pi may rewrite one.

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { getAgentDir, parseSessionEntries, type SessionEntry } from "@earendil-works/pi-coding-agent";
import { attempt } from "../display/notices.ts";
import type { Session } from "../worker/branch.ts";
import { findOriginals, type Original } from "./originals.ts";

/** Its own folder, and the one where pi keeps a project's sessions by default. */
export function foldersOf(session: Session): string[] {
  const name = session
    .getCwd()
    .replace(/^[/\\]/, "")
    .replace(/[/\\:]/g, "-");
  return [...new Set([session.getSessionDir(), join(getAgentDir(), "sessions", `--${name}--`)])].filter(Boolean);
}

/** `key` is the end of the file's name. The edits of all its branches count, as in search/library.py. */
export function inAnotherSession(session: Session, key: string, id: string): Original | undefined {
  for (const folder of foldersOf(session)) {
    for (const name of attempt(() => readdirSync(folder))?.filter((each) => each.endsWith(`${key}.jsonl`)) ?? []) {
      const original = attempt(() => {
        const [header, ...entries] = parseSessionEntries(readFileSync(join(folder, name), "utf8"));
        if (header?.type !== "session" || header.cwd !== session.getCwd()) return undefined;
        // The oldest format has no ids, and the worker numbers its entries.
        const numbered = entries.map((it, at) => ({ ...it, id: it.id ?? (at + 1).toString(16).padStart(8, "0") }));
        return findOriginals(numbered as SessionEntry[]).get(id);
      });
      if (original) return original;
    }
  }
  return undefined;
}
