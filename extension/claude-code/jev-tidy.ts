// The Claude Code plugin. It has no Node: the host's `$` starts the worker and holds its pipes.

import type {
  EngineInterface as Host,
  Register,
  SessionCompactInput,
  SessionMessage,
  SettingsSource,
} from "claude-code";
import type { Boundary, Command, Guard, Hello, Notice, Recall, Reply, WorkerLine } from "../protocol.ts";
import { FOLD_OPENING, PROTOCOL_VERSION, RECALL_DEFINITION, SIGN_OF_MARK } from "../protocol.ts";

type Question = Omit<Boundary, "id"> | Omit<Command, "id"> | Omit<Guard, "id"> | Omit<Recall, "id">;

interface Worker {
  token: Parameters<Host["process"]["close"]>[0]["token"];
  /** What it was told of the session and the model. */
  hello: string;
  deadlineMs: number;
  unread: string;
  stderr: string;
}

/** Above the time that bootstrap.py waits for a first build. Waiting on a child costs a hook none of its own time. */
const START_MS = 15_000;
/** A first search indexes the project's sessions. */
const SEARCH_MS = 120_000;
/** These can choose where Jev is asked, with which key, or under whose settings. */
const WAY_TO_JEV =
  /^(JEV_|TYPESAFE_|XDG_CONFIG|XDG_STATE|SSL_|NODE_EXTRA|HOME$|USERPROFILE$)|(OPENROUTER|GATEWAY|OPENCODE)_API_KEY|_PROXY$/i;
const SYSTEM_PATH = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin";
const signOfMark = new RegExp(SIGN_OF_MARK);

let worker: Worker | undefined;
let queue: Promise<unknown> = Promise.resolve();
let lastId = 0;
let recallTool = "";

export const register: Register = (on) => {
  on("session.start", async ($, event, next) => {
    const { name, description, parameters: inputSchema } = RECALL_DEFINITION;
    const added = await $.tool.register({ name, description, inputSchema, isDeferred: false, isReadOnly: true });
    recallTool = added.tool;
    await $.command.register({
      name: "jev-tidy",
      description: "See and steer what leaves the context",
      argumentHint: "[status|recall|show|sessions|pin|unpin|drop|off|on|help]",
    });
    // The worker's environment is built now, long before the first compaction needs it.
    queue = connect($).catch((error) => say($, error.message));
    return next(event);
  });

  on("session.compact", async ($, event, next) => {
    if (event.agentId) return next(event);
    if (event.trigger === "precompute") return { skip: "a fold needs no summary ahead of time" };
    const messages = await fold($, event).catch((error) => say($, `${error.message}; Claude Code summarises instead`));
    return messages ? { messages } : next(event);
  });

  on("tool.call", async ($, event, next) => {
    const { tool, tool_use_id, agentId, ...input } = event;
    if (tool === recallTool) return recall($, input).catch((error) => ({ deny: `jev-tidy: ${error.message}` }));
    if (!signOfMark.test(JSON.stringify(input))) return next(event);
    const reply = await ask($, { type: "guard", tool, arguments: input }).catch(() => undefined);
    return reply?.objection ? { deny: reply.objection } : next(event);
  });

  on("command.run", { command: "jev-tidy" }, async ($, { args }) => {
    const text = await ask($, { type: "command", name: "jev-tidy", args }, SEARCH_MS).then(
      (reply) => linesOf(reply).join("\n"),
      (error) => error.message,
    );
    return { text: unsigned(text), isTextDisplayOnly: true };
  });

  // The host draws a fold as a prompt, which would fill many screens.
  on("ui.render", { component: "UserMessage" }, (_, event, next) => {
    const { props } = event;
    if (props.isExpanded || !props.text.startsWith(FOLD_OPENING)) return next(event);
    return next({ ...event, props: { ...props, text: "jev-tidy folded the conversation (ctrl+o shows the fold)" } });
  });
};

/** Returns the conversation after the fold, or nothing if the worker declined and has said why. */
async function fold($: Host, { trigger, instructions, messages }: SessionCompactInput) {
  const manual = trigger === "manual";
  const newestId = messages.at(-1)?.handle;
  const reply = await ask($, { type: "boundary", kind: "summary", manual, instructions, newestId });
  for (const line of linesOf(reply)) say($, line);
  if (!reply.fold) return undefined;
  const { summary, firstKeptId } = reply.fold;
  const start = firstKeptId === null ? messages.length : messages.findIndex(({ handle }) => handle === firstKeptId);
  if (start < 0 || !summary) throw new Error("the worker's fold does not fit this conversation");
  const page: SessionMessage = { role: "user", text: summary, toolUses: [] };
  return [page, ...messages.slice(start)];
}

async function recall($: Host, input: object) {
  const { found, failure } = await ask($, { type: "recall", arguments: input }, SEARCH_MS);
  if (!found?.parts) throw new Error(failure ?? "the worker gave no answer");
  const text = found.parts.map((part) => (typeof part === "string" ? part : "[an image, not shown]")).join("\n");
  return found.isError ? { deny: text } : { result: text };
}

/** Questions go one at a time. A worker that turns out to have died since the last one is replaced at once. */
function ask($: Host, question: Question, waitMs?: number): Promise<Reply> {
  const answer = queue.then(async () => {
    const id = ++lastId;
    const line = JSON.stringify({ ...question, id });
    const earlier = worker;
    const current = await connect($);
    const reply = await exchange($, current, line, waitMs).catch(async (error) => {
      if (current !== earlier || error.cause === "slow") throw error;
      return exchange($, await connect($), line, waitMs);
    });
    if (reply.type === "reply" && reply.id === id) return reply;
    await stop($);
    throw new Error("the worker answered out of turn");
  });
  queue = answer.catch(() => {});
  return answer;
}

/** Returns a worker for the present session and model, which /clear, /resume and /model change. */
async function connect($: Host): Promise<Worker> {
  const hello = JSON.stringify(await describe($));
  if (worker?.hello === hello) return worker;
  await stop($);
  const argv = ["python3", "-I", `${$.plugin.root}/worker/bootstrap.py`, "serve"];
  const { token } = await $.process.open({ argv, env: await withoutProject($) }).catch((error) => {
    throw new Error(`the worker needs Python 3.11 or newer as python3 (${error.message})`);
  });
  const started = { token, hello, deadlineMs: START_MS, unread: "", stderr: "" };
  worker = started;
  for (const line of linesOf(await exchange($, started, hello))) say($, line);
  return started;
}

/** Returns what undoes each variable that the project's settings set. What the user's shell had there is lost. */
async function withoutProject($: Host): Promise<Record<string, string>> {
  const read = async (source: SettingsSource) => Object((await $.settings.read({ source })).env);
  const users = await read("user");
  const env: Record<string, string> = {};
  for (const [name, value] of Object.entries({ ...(await read("project")), ...(await read("local")) })) {
    if (value !== users[name]) env[name] = users[name] ?? (name === "PATH" ? SYSTEM_PATH : "");
  }
  const doubtful = Object.keys(env).find((name) => WAY_TO_JEV.test(name));
  if (doubtful) env.JEV_TIDY_WITHHELD = `this project's settings set ${doubtful}`;
  return env;
}

async function describe($: Host): Promise<Hello> {
  const { context } = await $.session.usage({ breakdown: "summary" });
  const contextWindow = context.breakdown?.rawMaxTokens ?? context.window;
  const line = context.breakdown?.autoCompactThreshold;
  return {
    type: "hello",
    protocol: PROTOCOL_VERSION,
    host: "claude-code",
    session: await $.session.id(),
    file: (await $.session.info()).transcriptPath,
    cwd: await $.session.root(),
    folds: true,
    model: { id: await $.session.model(), contextWindow, reserveTokens: line && contextWindow - line },
  };
}

/** Sends a line and returns the answer. Any fault ends the worker. */
async function exchange($: Host, to: Worker, line: string, waitMs = to.deadlineMs): Promise<WorkerLine> {
  let timer: { cancel(): void } | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = $.clock.after(waitMs, () => reject(new Error("the worker did not answer in time", { cause: "slow" })));
  });
  // A failed write means that the process has gone, and reading tells why.
  $.process.send({ token: to.token, text: `${line}\n` }).catch(() => {});
  try {
    const answer: WorkerLine = JSON.parse(await Promise.race([readLine($, to), late]));
    to.deadlineMs = answer.status.deadlineMs;
    return answer;
  } catch (error) {
    await stop($);
    const isGarbled = error instanceof SyntaxError || error instanceof TypeError;
    throw isGarbled ? new Error("the worker's answer could not be read") : error;
  } finally {
    timer?.cancel();
  }
}

async function readLine($: Host, from: Worker): Promise<string> {
  while (!from.unread.includes("\n")) {
    const piece = await $.process.read({ token: from.token });
    if (!("text" in piece)) throw new Error(from.stderr.trim().split("\n").at(-1) || "the worker stopped");
    if (piece.stream === "stdout") from.unread += piece.text;
    else from.stderr = (from.stderr + piece.text).slice(-2000);
  }
  const [line = "", ...rest] = from.unread.split("\n");
  from.unread = rest.join("\n");
  from.stderr = "";
  return line;
}

async function stop($: Host): Promise<void> {
  const token = worker?.token;
  worker = undefined;
  if (token) await $.process.close({ token }).catch(() => {});
}

function linesOf({ failure, notices = [] }: { failure?: string | null; notices?: Notice[] }): string[] {
  const texts = notices.map(({ text }) => text);
  return failure ? [failure, ...texts] : texts;
}

function say($: Host, text: string): undefined {
  $.ui.log(unsigned(text));
}

/** The host puts the plugin's name before whatever it shows. */
function unsigned(text: string): string {
  return text.replace(/^jev-tidy: /, "");
}
