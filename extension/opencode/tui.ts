// The plugin in opencode's terminal. It shows the server's notices, which so stay out of the model's context.

import type { Terminal } from "./host.ts";

const WARNING_MS = 10_000;

function setup({ data, ui }: Terminal) {
  return data.on("rpc.jev-tidy.notice", ({ data: { sessionID, level, text: message } }) => {
    if (level === "warning") {
      ui.toast.show({ sessionID, message, variant: level, duration: WARNING_MS });
    } else if (ui.router.current().sessionID === sessionID) {
      void ui.dialog.alert({ title: "jev-tidy", message });
      ui.dialog.set({ size: "xlarge" });
    }
  });
}

export default { id: "jev-tidy", setup };
