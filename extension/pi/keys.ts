// Finds the key, headers and address that pi has for Jev's provider. They reach the worker by environment only.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import type { Access } from "../worker/process.ts";

/** pi has a provider for each of these. Any other route is a URL, which gets no key. */
const ROUTES = ["typesafe", "openrouter", "vercel", "opencode"];
const SOURCES: Record<string, string> = { stored: "pi's /login", runtime: "--api-key" };

/** pi's own messages are never passed on: they can quote a key, or the command that gives it. */
export async function findAccess({ modelRegistry }: ExtensionContext, route: unknown = "typesafe"): Promise<Access> {
  if (!ROUTES.includes(String(route))) return {};
  const provider = route === "vercel" ? "vercel-ai-gateway" : String(route);
  // pi goes on without a broken file, and so with the public address or another key.
  if (!readObject(join(getAgentDir(), "auth.json"))) return broken("auth.json");
  const error = modelRegistry.getError() ?? "";
  if (/^[\w ]+ models\.json/.test(error) || error.includes(`Provider "${provider}"`)) return broken("models.json");

  const found = await modelRegistry.getProviderAuth(provider).catch(() => null);
  const { source, label } = modelRegistry.getProviderAuthStatus(provider);
  if (found === null || (!found && source === "stored")) {
    return { withheld: `pi cannot get the key or a header for ${provider}; check the variable or command it names` };
  }
  const listed = modelRegistry.getModelsOfType("classifier", provider);
  const jev = listed.find(({ api }) => api === "typesafe-system-one");
  const headers = Object.entries(found?.auth.headers ?? {}).filter((each): each is [string, string] => !!each[1]);
  return {
    key: found?.auth.apiKey,
    source: SOURCES[String(source)] ?? label ?? "pi's models.json",
    baseUrl: found?.auth.baseUrl ?? jev?.baseUrl,
    headers: Object.fromEntries(headers),
    prices: Object.fromEntries(listed.map(({ id, cost }) => [id, cost?.input])),
  };
}

/** Empty where there is no file, and undefined where it is broken. A parser's message would quote a key. */
export function readObject(path: string): Record<string, unknown> | undefined {
  try {
    const content = JSON.parse(readFileSync(path, "utf8").trim() || "{}");
    return content?.constructor === Object ? content : undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ENOENT" ? {} : undefined;
  }
}

function broken(file: string): Access {
  return { withheld: `pi's ${file} cannot be read or has a mistake; correct it and restart pi` };
}
