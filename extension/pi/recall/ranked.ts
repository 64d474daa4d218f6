// Has the worker search by words, and words its hits.

import { join } from "node:path";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { type Found, type Hit, QUOTE, type Search } from "../../protocol.ts";
import { LINE_END } from "../boundaries/folds.ts";
import type { Session } from "../branch.ts";
import type { Link } from "../link.ts";
import { oneLine } from "../notices.ts";

export type Query = Pick<Search, "query" | "scope" | "within" | "opens" | "unmasked">;

/** The worker goes on with one search at a time, and a model may ask for several at once. */
let latest: Promise<unknown> = Promise.resolve();

/** Resolves to why, if the worker cannot search. */
export function rank(link: Link, query: Query, signal?: AbortSignal): Promise<Found | string> {
  const session = link.ctx.sessionManager;
  const request = { type: "search", ...query, file: session.getSessionFile(), folders: foldersOf(session) } as const;
  const found = latest.then(async () => {
    for (let resumes = false; ; resumes = true) {
      const answer = await link.ask({ ...request, resumes }, { usage: null, line: 0 }, signal);
      if (answer.type !== "reply") return answer.type === "failure" ? answer.cause : "the search was stopped";
      if (!answer.found?.progress) return answer.found ?? answer.failure ?? "the worker cannot search";
      link.showFooter(`jev-tidy · ${answer.found.progress}`);
    }
  });
  latest = found.catch(() => {});
  return found;
}

/** Its own folder, and the one where pi keeps a project's sessions by default. */
function foldersOf(session: Session): string[] {
  const name = session
    .getCwd()
    .replace(/^[/\\]/, "")
    .replace(/[/\\:]/g, "-");
  return [...new Set([session.getSessionDir(), join(getAgentDir(), "sessions", `--${name}--`)])].filter(Boolean);
}

/** The passage is quoted as in a fold, so that it cannot pass for another hit. */
export function describeHit({ id, kind, time, subject, origin, text }: Hit, remarks: string[]): string {
  const about = [subject, origin && `from ${origin}`, ...remarks].filter(Boolean).join("; ");
  return [oneLine(`id=${id} (${kind}, ${time}) ${about}`), ...text.split(LINE_END)].join(`\n${QUOTE}`);
}
