import { AgentSession, type ExtensionContext } from "@earendil-works/pi-coding-agent";

/**
 * The session behind a context. pi gives an extension no way to its own requests, nor to the model of a session that
 * has just been opened. A context passes its calls on to the session, so one call, watched, shows which it is.
 */
export function agentSessionOf(ctx: ExtensionContext): AgentSession | undefined {
  const { prototype } = AgentSession;
  const { getContextUsage } = prototype;
  let found: AgentSession | undefined;
  prototype.getContextUsage = function (this: AgentSession): undefined {
    found = this;
  };
  try {
    ctx.getContextUsage();
  } finally {
    prototype.getContextUsage = getContextUsage;
  }
  return found;
}
