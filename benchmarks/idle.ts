// Listens where jev-tidy must and does nothing: what pi itself charges for that.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function idle(pi: ExtensionAPI): void {
  pi.on("turn_end", () => undefined);
  pi.on("context", () => undefined);
}
