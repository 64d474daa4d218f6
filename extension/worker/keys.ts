// Finds the key for Jev among those that the worker cannot see. It reaches the worker by environment only.

import { chmodSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";

export interface Key {
  value: string;
  source: string;
}

/** pi's provider for each route. Any other route is a URL, which gets no key. */
const PROVIDERS = new Map([
  ["typesafe", "typesafe"],
  ["openrouter", "openrouter"],
  ["vercel", "vercel-ai-gateway"],
  ["opencode", "opencode"],
]);

const CURATOR_FILE = ".pi/curator-jev.json";
const KEY_FORM = /^[!-~]+$/;

export class Keys {
  private typed?: string;

  constructor(
    private readonly ctx: ExtensionContext,
    private readonly route: unknown = "typesafe",
  ) {}

  /** Undefined leaves the worker to its own variables. */
  async find(preset: string): Promise<Key | undefined> {
    const provider = PROVIDERS.get(String(this.route));
    if (preset === "curator" && provider === "typesafe") {
      if (this.typed) return { value: this.typed, source: "set-key" };
      if (process.env.TYPESAFE_API_KEY?.trim()) return undefined;
      const saved = readCuratorKey();
      if (saved) return { value: saved, source: `~/${CURATOR_FILE}` };
    }
    const registry = this.ctx.modelRegistry;
    if (!provider || registry.getProviderAuthStatus(provider).source !== "stored") return undefined;
    const value = await registry.getApiKeyForProvider(provider);
    return value ? { value, source: "pi's /login" } : undefined;
  }

  /** Returns what to tell the user. */
  set(key: string): string {
    if (!KEY_FORM.test(key)) throw new Error("set-key takes one key: printable ASCII with no spaces");
    const file = join(homedir(), CURATOR_FILE);
    mkdirSync(dirname(file), { recursive: true });
    // A file that exists keeps its mode through a write, so it is emptied and closed to others before the key goes in.
    writeFileSync(file, "", { mode: 0o600 });
    chmodSync(file, 0o600);
    writeFileSync(file, `${JSON.stringify({ apiKey: key })}\n`);
    this.typed = key;
    return `The key is saved in ~/${CURATOR_FILE}.`;
  }

  clear(): string {
    rmSync(join(homedir(), CURATOR_FILE), { force: true });
    this.typed = undefined;
    return `The key is removed from this session and from ~/${CURATOR_FILE}.`;
  }
}

function readCuratorKey(): string | undefined {
  try {
    return JSON.parse(readFileSync(join(homedir(), CURATOR_FILE), "utf8").trim()).apiKey.trim();
  } catch {
    // A parser's message would quote the key. With none, the worker's own notice says so.
    return undefined;
  }
}
