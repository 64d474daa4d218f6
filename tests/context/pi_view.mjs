// Prints how pi itself sees session files: node pi_view.mjs PI_PACKAGE KEEP_RECENT,… FILE…
import { readFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { pathToFileURL } from "node:url";

const [piPackage, windows, ...files] = process.argv.slice(2);
const url = (path) => pathToFileURL(`${piPackage}/dist/core/${path}`).href;

// pi does not export its cut point.
registerHooks({
  load(address, context, next) {
    const loaded = next(address, context);
    const wanted = address.endsWith("/core/compaction/compaction.js");
    return wanted ? { ...loaded, source: `${loaded.source}\nexport { findProjectedCutPoint };` } : loaded;
  },
});
const sessions = await import(url("session-manager.js"));
const compaction = await import(url("compaction/compaction.js"));

for (const file of files) {
  const all = sessions.parseSessionEntries(readFileSync(file, "utf8"));
  sessions.migrateSessionEntries(all);
  const entries = all.filter((entry) => entry.type !== "session");
  const places = new Map(entries.map((entry, place) => [entry.id, place]));
  const projection = sessions.buildSessionProjection(entries);
  const first = projection.entries[0];
  const start = first?.sourceEntry.type === "compaction" && first.messages.length > 0 ? 1 : 0;
  const cutPoint = (tokens) =>
    compaction.findProjectedCutPoint(projection.entries, start, projection.entries.length, tokens).firstKeptEntryIndex;
  const slots = projection.entries.map(({ sourceEntry, messages }) => {
    const message = messages.at(-1);
    return [places.get(sourceEntry.id), message?.role ?? "", message ? compaction.estimateTokens(message) : 0];
  });
  // With no branch to find a usage in, pi falls back on its estimate.
  const { tokens } = compaction.estimateProjectedContextTokens(projection, []);
  console.log(JSON.stringify({ slots, tokens, cutPoints: windows.split(",").map(Number).map(cutPoint) }));
}
