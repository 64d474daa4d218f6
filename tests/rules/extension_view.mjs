// Prints the extension's answers to the cases on stdin: node extension_view.mjs PI_PACKAGE
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const piPackage = process.argv[2];
// This is the loader with which pi runs an extension's TypeScript.
const { createJiti } = createRequire(`${piPackage}/`)("jiti");
const alias = {
  "@earendil-works/pi-coding-agent": `${piPackage}/dist/index.js`,
  "@earendil-works/pi-ai": createJiti(`${piPackage}/`).esmResolve("@earendil-works/pi-ai"),
};
const jiti = createJiti(import.meta.url, { alias, fsCache: false });
const { isCold, mustWait } = await jiti.import("../../extension/pi/boundaries/waiting.ts");
const { findOriginals, textOf } = await jiti.import("../../extension/pi/recall/originals.ts");
const { escapeClosing } = await jiti.import("../../extension/pi/boundaries/folds.ts");
const { holdAfter } = await jiti.import("../../extension/pi/branch.ts");

const rules = {
  owner({ entries, id }) {
    const { removed, blocks, cut } = findOriginals(entries).get(id);
    return { source: removed ? null : blocks.map(textOf).join("\n"), isCut: cut };
  },
  wait: ({ status, turn }) => ({ waits: mustWait(status, turn) }),
  quote: ({ text }) => ({ escaped: escapeClosing(text) }),
  cold: ({ status, now }) => ({ isCold: isCold(status, now) }),
  hold({ entries }) {
    const { plan, overtaken } = entries.reduce(holdAfter, { overtaken: [] });
    return { until: plan?.until ?? null, overtaken };
  },
};
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(([rule, given]) => rules[rule](given))));
