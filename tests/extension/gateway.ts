// Another extension, which signs each request for a gateway and can add a tool.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function gateway(pi: ExtensionAPI): void {
  pi.on("before_provider_headers", ({ headers }) => {
    headers["x-gateway"] = "signed";
  });
  pi.registerCommand("add-tool", { handler: async (name) => pi.setActiveTools([...pi.getActiveTools(), name]) });
}
