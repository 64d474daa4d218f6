// Shows the user a long text, which enters neither the session nor the context.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type KeyId, matchesKey, Text, truncateToWidth } from "@earendil-works/pi-tui";
import { answerUser, oneLine, plain } from "./notices.ts";

/** The title and the line of keys. */
const FRAME_ROWS = 2;

export async function view(ctx: ExtensionContext, title: string, text: string): Promise<void> {
  if (ctx.mode !== "tui") return answerUser(ctx, [{ level: "info", text }]);
  await ctx.ui.custom<void>(
    (tui, theme, _keybindings, done) => {
      const body = new Text(
        plain(text).replace(/^id=.*/gm, (line) => theme.fg("accent", line)),
        1,
        0,
      );
      const height = () => Math.max(1, tui.terminal.rows - FRAME_ROWS);
      let top = 0;
      return {
        invalidate: () => body.invalidate(),
        render(width) {
          const lines = body.render(width);
          top = Math.max(0, Math.min(top, lines.length - height()));
          const place = `${top + 1}-${Math.min(top + height(), lines.length)} of ${lines.length}`;
          const bar = (words: string) => theme.inverse(truncateToWidth(` ${words}`, width, "…", true));
          const shown = Array.from({ length: height() }, (_, row) => lines[top + row] ?? "");
          return [bar(oneLine(title)), ...shown, bar(`${place} · q closes · ↑ ↓ space b g G`)];
        },
        handleInput(data) {
          const is = (...keys: KeyId[]) => keys.some((key) => matchesKey(data, key));
          if (is("q", "escape", "enter", "ctrl+c")) done();
          else if (is("down", "j")) top += 1;
          else if (is("up", "k")) top -= 1;
          else if (is("pageDown", "space")) top += height();
          else if (is("pageUp", "b")) top -= height();
          else if (is("home", "g")) top = 0;
          else if (is("end", "shift+g")) top = Number.POSITIVE_INFINITY;
          tui.requestRender();
        },
      };
    },
    { overlay: true, overlayOptions: { width: "100%", maxHeight: "100%" } },
  );
}
