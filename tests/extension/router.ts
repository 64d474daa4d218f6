// A virtual model, `router/auto`, that sends every request to the scripted one.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function router(pi: ExtensionAPI): void {
  pi.registerVirtualModel({
    provider: "router",
    id: "auto",
    name: "Auto",
    contextWindow: 1_000_000,
    route(_request, ctx) {
      const model = ctx.modelRegistry.find("scripted", "one");
      if (!model) throw new Error("no scripted model");
      return { model, thinkingLevel: "off" };
    },
  });
}
