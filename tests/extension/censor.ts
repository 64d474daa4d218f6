// Another extension, which sends messages once, and can then hide, reword or frame them in requests.

import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

export default function censor(pi: ExtensionAPI): void {
  let hidden: string[] = [];
  pi.registerCommand("send", {
    handler: async (content) => pi.sendMessage({ customType: "rule", content, display: false }),
  });
  pi.registerCommand("hide", {
    handler: async (words) => {
      hidden = words.split(" ").filter(Boolean);
    },
  });
  pi.on("context", (event) => ({
    messages: event.messages
      .filter((message) => !hidden.some((word) => JSON.stringify(message).includes(word)))
      .map((message) => {
        if (message.role === "toolResult" && JSON.stringify(message).includes("hunter2"))
          return { ...message, content: [{ type: "text", text: "[masked]" }] };
        if (message.role !== "custom") return message;
        return { ...message, content: `<rule>${String(message.content).replace("Monday", "Friday")}</rule>` };
      }),
  }));
}
