// The curator preset's own key, in a file that it shares with pi-jev-context-curator.

import { existsSync, mkdirSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { Notice } from "../protocol.ts";
import { messageOf } from "../worker/errors.ts";
import type { Access } from "../worker/process.ts";
import { readObject } from "./keys.ts";
import type { Layer } from "./settings.ts";

export const CURATOR_COMMAND = "jev-context-curator";
/** The worker never hears of these, since a key must not reach an event log. */
export const KEY_COMPLETIONS: Record<string, Record<string, string>> = {
  [CURATOR_COMMAND]: { "set-key": "Save a TypeSafe key", "clear-key": "Remove the saved key" },
};
export const KEY_WORDS = /^(set-key|clear-key)(?:\s+|=|$)(.*)/is;

const FILE = ".pi/curator-jev.json";
const BROKEN = `~/${FILE} cannot be read as a JSON object; correct or remove it`;
const LOCAL_JUDGE = `~/${FILE} chooses a local judge (mode "semif")`;
const KEY_FORM = /^[!-~]+$/;

export class CuratorKey {
  private typed?: string;

  constructor(private readonly user: Layer) {}

  /** Puts this key in the place of pi's: a typed one, then the variable, then the file's. */
  over(access: Access, preset: string): Access {
    const { preset: usersPreset, route = "typesafe" } = this.user.jevTidy ?? {};
    // A project that picks another preset does not undo the choice of a local judge.
    if (preset !== "curator" && usersPreset !== "curator") return access;
    const saved = readObject(join(homedir(), FILE));
    if (!saved) return { withheld: BROKEN };
    if (choosesLocalJudge(saved)) return { withheld: LOCAL_JUDGE };
    if (preset !== "curator" || route !== "typesafe") return access;
    const keys = { "set-key": this.typed, TYPESAFE_API_KEY: process.env.TYPESAFE_API_KEY, [`~/${FILE}`]: saved.apiKey };
    for (const [source, key] of Object.entries(keys)) {
      if (typeof key === "string" && key.trim()) return { ...access, key: key.trim(), source };
    }
    return access;
  }

  /** If the command is this preset's `set-key` or `clear-key`: carries it out, and returns what to tell the user. */
  run(name: string, args: string, preset: string): Notice | undefined {
    const [, word, key = ""] = KEY_WORDS.exec(args) ?? [];
    if (!word || name !== CURATOR_COMMAND || preset !== "curator") return undefined;
    try {
      return { level: "info", text: word.toLowerCase() === "set-key" ? this.set(key) : this.clear() };
    } catch (error) {
      return { level: "warning", text: messageOf(error) };
    }
  }

  private set(key: string): string {
    if (!KEY_FORM.test(key)) throw new Error("set-key takes one key: printable ASCII with no spaces");
    const saved = saveKey(key);
    this.typed = key;
    return `The key is saved in ~/${FILE}.${choosesLocalJudge(saved) ? ` Nothing is sent: ${LOCAL_JUDGE}.` : ""}`;
  }

  private clear(): string {
    this.typed = undefined;
    saveKey(undefined);
    return `The key is removed from this session and from ~/${FILE}.`;
  }
}

function choosesLocalJudge({ mode }: Record<string, unknown>): boolean {
  return String(mode).trim().toLowerCase() === "semif";
}

/** Keeps the other fields, and returns them. The file is replaced in one step, so a failed write loses nothing. */
function saveKey(apiKey: string | undefined): Record<string, unknown> {
  const path = join(homedir(), FILE);
  const saved = readObject(path);
  if (!saved) throw new Error(`${BROKEN}. It is left as it is.`);
  const text = JSON.stringify({ ...saved, apiKey }, null, 2);
  const file = existsSync(path) ? realpathSync(path) : path;
  const draft = `${file}.${process.pid}.tmp`;
  if (text === "{}") {
    rmSync(file, { force: true });
    return saved;
  }
  try {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(draft, `${text}\n`, { mode: 0o600, flag: "wx" });
    renameSync(draft, file);
  } finally {
    rmSync(draft, { force: true });
  }
  return saved;
}
