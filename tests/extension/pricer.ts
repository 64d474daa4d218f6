// `/prices` shows what the worker would be told of the prices of some models in pi's own catalogue.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { modelReader } from "../../extension/pi/settings.ts";

export default function pricer(pi: ExtensionAPI): void {
  pi.registerCommand("prices", {
    async handler(names, ctx) {
      const prices = names.split(" ").map((name) => {
        const [provider = "", ...id] = name.split("/");
        const model = ctx.modelRegistry.find(provider, id.join("/"));
        return modelReader(pi, Object.create(ctx, { model: { value: model } }))(0).prices;
      });
      ctx.ui.notify(JSON.stringify(prices));
    },
  });
}
