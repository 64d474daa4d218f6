// opencode's side of the conversation with a session's worker, which reads the session and its settings by itself.

import { type Model, type Notice, PROTOCOL_VERSION, type Reply, type WorkerLine } from "../protocol.ts";
import { Client, type Request } from "../worker/client.ts";
import type { Site } from "../worker/installer.ts";

const ASSUMED_STATUS = { preset: "tidy", footer: "", deadlineMs: 15_000, wakeTokens: null, beforeRequests: false };

export class Link extends Client {
  private model: Model = { id: "", contextWindow: 0 };

  constructor(
    site: Site,
    private readonly session: string,
    private readonly tellUser: (notice: Notice) => void,
  ) {
    super(site, ASSUMED_STATUS);
    this.start();
  }

  useModel(model: Model): void {
    this.model = model;
    this.tell({ type: "model", model });
  }

  /** Without a reply, `failure` says why. */
  async request(request: Request, signal?: AbortSignal): Promise<Partial<Reply>> {
    const answer = await this.ask(request, { usage: null, line: 0 }, signal);
    if (answer.type === "reply") return answer;
    return { failure: answer.type === "failure" ? answer.cause : this.trouble };
  }

  showReply({ failure, notices = [] }: Partial<Reply>): void {
    if (failure) this.tellUser({ level: "warning", text: failure });
    // The terminal has one dialog at a time, so the notices go together.
    if (notices[0]) this.tellUser({ level: notices[0].level, text: notices.map(({ text }) => text).join("\n") });
  }

  /** Trouble and the outcome of a set-up reach the user as a request's failure, so they are not told twice. */
  protected show({ text }: Notice, isOfSetUp?: boolean): void {
    if (!isOfSetUp && text !== this.trouble) this.tellUser({ level: "warning", text });
  }

  protected greet(): void {
    const { model, session } = this;
    const { cwd } = this.site;
    this.tell({ type: "hello", protocol: PROTOCOL_VERSION, host: "opencode", session, cwd, model, folds: true });
  }

  /** Workers come and go during a session, so only their opening warnings are worth an interruption. */
  protected receive(line: WorkerLine): void {
    if (line.type === "ready") this.showReply({ notices: line.notices?.filter(({ level }) => level === "warning") });
  }
}
