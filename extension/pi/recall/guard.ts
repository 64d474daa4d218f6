// Asks the worker whether a call would write one of this session's marks in place of the text that it stands for.

import type { ExtensionContext, ToolCallEvent } from "@earendil-works/pi-coding-agent";
import { RECALL_TOOL, SIGN_OF_MARK, STOPPED, VERBATIM_MARK } from "../../protocol.ts";
import { isFold, isOurs } from "../branch.ts";
import type { Link } from "../link.ts";

export async function guardFiles({ toolName: tool, input }: ToolCallEvent, ctx: ExtensionContext, link?: Link) {
  const json = JSON.stringify(input);
  // Nearly every call ends here, without a wait.
  if (tool === RECALL_TOOL || !json.match(SIGN_OF_MARK)) return undefined;
  const answer = await link?.ask({ type: "guard", tool, arguments: input }, { usage: null, line: 0 }, ctx.signal);
  const reason = answer?.type === "reply" && !answer.failure ? answer.objection : objectAlone(json, ctx);
  return reason ? { block: true, reason } : undefined;
}

/** With no worker, only an exact copy is known for one. */
function objectAlone(json: string, ctx: ExtensionContext): string | undefined {
  const branch = ctx.sessionManager.getBranch();
  const shown = JSON.stringify(branch.filter((it) => it.type === "context_edit" || isFold(it) || isOurs(it)));
  const mark = json.match(new RegExp(VERBATIM_MARK, "g"))?.find((each) => shown.includes(each));
  return mark && `${STOPPED}: "${mark}" stands for text that was left out. Recall that, then write the real content.`;
}
