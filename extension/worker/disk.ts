// Asks the disk which of the files that the model has seen are no longer as it saw them.

import { type Stats, statSync } from "node:fs";
import type { MessageEndEvent, SessionEntry, ToolCallEvent, ToolResultEvent } from "@earendil-works/pi-coding-agent";
import { blocksOf, contentOf, likeness } from "../boundaries/edits.ts";
import { attempt } from "../display/notices.ts";
import type { ChangedFile } from "../protocol.ts";
import { resolvePath, wordsOf } from "../recall/files.ts";
import type { Call } from "../recall/originals.ts";

/** The tools whose changes the worker follows. */
const EDITOR = /^write$|edit|patch|replace|insert/i;
const PATCHED = /(?<=^\*\*\* (?:Update|Add) File: |^\+\+\+ b\/).+/gm;
/** Such as `a.py`, `bin/run` or `Makefile`, but no option or address. */
const FILE_NAME = /^(?!-|.*\/\/)(?:.*[./].*\w|[A-Z]\w+)$/;
/** A longer command holds a script, not the names of files to print. */
const COMMAND_CHARS = 2000;
const COMMAND_FILES = 16;

/** A file's size and time. Undefined where it is missing. */
type Stamp = Stats | undefined;

/** One call's use of one file. */
interface Touch {
  path: string;
  file: string;
  /** Whether it is only a word of a command. */
  isWord: boolean;
  /** Absent for a call made before this process. */
  seen?: { callId: string; before: Stamp; after: Stamp; isEdit: boolean };
}

export class Disk {
  /** By a result's likeness, as it has no id yet when it is noted. Those from before this process, by id. */
  private readonly touches = new Map<string, Touch[]>();
  private readonly before = new Map<string, Stamp>();
  private turn: Required<Touch>[] = [];

  constructor(private readonly cwd: string) {}

  beforeCall({ toolCallId, toolName, input }: ToolCallEvent): void {
    for (const { path, file } of this.named(toolName, input)) this.before.set(`${toolCallId} ${path}`, stampOf(file));
  }

  afterCall({ toolCallId: callId, toolName, input, isError }: ToolResultEvent): void {
    for (const touch of this.named(toolName, input)) {
      const [before, after] = [this.before.get(`${callId} ${touch.path}`), stampOf(touch.file)];
      if (after ? !after.isFile() : touch.isWord) continue;
      const isEdit = !isError && !touch.isWord && EDITOR.test(toolName);
      // Calls that run side by side start from one stamp, and end where the last of their edits leaves the file.
      for (const { file, seen } of isEdit ? this.turn : []) {
        if (file === touch.file && isSame(seen.before, before)) seen.after = after;
      }
      this.turn.push({ ...touch, seen: { callId, before, after, isEdit } });
    }
  }

  /** A call's id holds for one turn only. The calls that a script makes have ids under the script's. */
  afterMessage({ message }: MessageEndEvent): void {
    if (message.role === "toolResult") {
      const own = this.turn.filter(({ seen }) => `${seen.callId}/`.startsWith(`${message.toolCallId}/`));
      this.touches.set(likeness(message), own);
    } else if (message.role === "assistant") {
      this.turn = [];
      this.before.clear();
    }
  }

  /** Going back from a file as it is now, a touch stands while only the edits on this branch lie in between. */
  changed(branch: SessionEntry[]): ChangedFile[] {
    const changed: ChangedFile[] = [];
    for (const [file, chain] of Map.groupBy(this.touchesOn(branch), ({ touch }) => touch.file)) {
      const stamps = [stampOf(file)];
      const latestVoid = chain.findLastIndex(({ entry, touch: { seen, isWord } }) => {
        const oldest = stamps.at(-1);
        if (!seen) return oldest ? oldest.isFile() && oldest.ctimeMs > Date.parse(entry.timestamp) + 1 : !isWord;
        if (!stamps.some((stamp) => isSame(stamp, seen.after))) return true;
        if (seen.isEdit) stamps.push(seen.before);
        return false;
      });
      for (const { entry, touch } of chain.slice(0, latestVoid + 1)) changed.push({ id: entry.id, path: touch.path });
    }
    return changed;
  }

  private *touchesOn(branch: SessionEntry[]): Generator<{ entry: SessionEntry; touch: Touch }> {
    let calls: Call[] = [];
    for (const entry of branch) {
      if (entry.type !== "message") continue;
      const { message } = entry;
      if (message.role === "assistant") calls = blocksOf(contentOf(entry)).filter((it) => it?.type === "toolCall");
      if (message.role !== "toolResult") continue;
      let touches = this.touches.get(entry.id) ?? this.touches.get(likeness(message));
      if (!touches) {
        const made = [...calls.filter(({ id }) => id === message.toolCallId), ...(message.nestedCalls?.calls ?? [])];
        touches = made.flatMap((call) => this.named(call.name, call.arguments));
        this.touches.set(entry.id, touches);
      }
      for (const touch of touches) yield { entry, touch };
    }
  }

  /** The call's path, or else the files of its patch, or else those of its command. */
  private named(tool: string, input: unknown): Touch[] {
    const given: { [name: string]: unknown } = Object(input);
    const strings = (values: unknown[]) => values.flat().filter((value) => typeof value === "string");
    let paths = strings([given.path, given.file_path, given.filePath, given.file, given.paths]);
    if (paths.length === 0 && EDITOR.test(tool)) paths = strings(Object.values(given)).join("\n").match(PATCHED) ?? [];
    const isWord = paths.length === 0;
    const command = isWord ? strings([given.command, given.cmd]).join(" ") : "";
    const words = command.length > COMMAND_CHARS ? [] : wordsOf(command).filter((word) => FILE_NAME.test(word));
    const names = isWord ? [...new Set(words)].slice(0, COMMAND_FILES) : paths;
    return names.map((path) => ({ path, file: resolvePath(this.cwd, path), isWord }));
  }
}

function stampOf(file: string): Stamp {
  return attempt(() => statSync(file, { throwIfNoEntry: false }));
}

function isSame(one: Stamp, other: Stamp): boolean {
  return one?.size === other?.size && one?.mtimeMs === other?.mtimeMs;
}
