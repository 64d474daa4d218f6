// opencode's side of the conversation with a session's worker, which reads the session and its settings by itself.

import { type Notice, PROTOCOL_VERSION, type Reply, type WorkerLine } from "../protocol.ts";
import { Client, type Request } from "../worker/client.ts";
import type { Site } from "../worker/installer.ts";

export class Link extends Client {
  model = { id: "", contextWindow: 0 };

  constructor(
    site: Site,
    private readonly session: string,
    private readonly tellUser: (level: string, text?: string | null) => void,
  ) {
    super(site, { preset: "tidy", footer: "", deadlineMs: 15_000, wakeTokens: null, beforeRequests: false });
    this.start();
  }

  /** Shows what the reply has for the user. Without a reply, `failure` says why. */
  async request(request: Request): Promise<Partial<Reply>> {
    // A link starts at its first request, and only a set-up that is known of is waited for.
    await this.settled;
    this.tell({ type: "model", model: this.model });
    const answer = await this.ask(request, { usage: null, line: 0 });
    const reply: Partial<Reply> =
      answer.type === "reply" ? answer : { failure: "cause" in answer ? answer.cause : this.trouble };
    this.tellUser("warning", reply.failure);
    // The terminal has one dialog at a time, and only a command's answer is worth one.
    const level = request.type === "command" ? "info" : "warning";
    this.tellUser(level, reply.notices?.map(({ text }) => text).join("\n"));
    return reply;
  }

  protected greet(): void {
    const { model, session, site } = this;
    this.tell({
      type: "hello",
      protocol: PROTOCOL_VERSION,
      host: "opencode",
      session,
      cwd: site.cwd,
      model,
      folds: true,
    });
  }

  /** Workers come and go during a session, so only their opening warnings are worth an interruption. */
  protected receive(line: WorkerLine): void {
    if (line.type === "ready") this.tellUser("warning", line.notices?.find(({ level }) => level === "warning")?.text);
  }

  /** Trouble with the set-up reaches the user as a request's failure, and is not told twice. */
  protected show({ text }: Notice, isOfSetUp?: boolean): void {
    if (!isOfSetUp && text !== this.trouble) this.tellUser("warning", text);
  }
}
