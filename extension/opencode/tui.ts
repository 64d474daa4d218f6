// The plugin in opencode's terminal. It shows the server's notices, which so stay out of the model's context.

// @ts-expect-error opencode supplies this module when it loads the plugin.
import { jsx } from "@opentui/solid/jsx-runtime";
import type { HostObject } from "./host.ts";

function setup({ data, ui, theme, renderer }: HostObject) {
  /** opencode's own alert cannot scroll. */
  function page(content: string) {
    const children = jsx("text", { content, fg: theme.text.base });
    return jsx("scrollbox", { children, maxHeight: renderer.height - 6, focused: true, marginX: 2 });
  }

  return data.on("rpc.jev-tidy.notice", ({ data: { sessionID, level, text } }: HostObject) => {
    if (level === "warning") {
      ui.toast.show({ sessionID, message: text, variant: level, duration: 10_000 });
    } else if (ui.router.current().sessionID === sessionID) {
      ui.dialog.show(() => page(`jev-tidy · ↑ ↓ scroll · esc closes\n\n${text}\n`));
      ui.dialog.set({ size: "xlarge", centered: true });
    }
  });
}

export default { id: "jev-tidy", setup };
