// pi's side of the conversation with a session's worker: keeps the worker's copy current, and shows what it says.

import { resolve } from "node:path";
import { type ExtensionAPI, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import type { Boundary, Custom, Model, Notice, Reply, Settings, SlashCommand, Spend, WorkerLine } from "../protocol.ts";
import { MARK_TYPE, PROTOCOL_VERSION, RECORD_VERSION } from "../protocol.ts";
import { Client, type Gauge } from "../worker/client.ts";
import { entryLines } from "../worker/process.ts";
import { Branch, slim } from "./branch.ts";
import { CuratorKey } from "./curator.ts";
import { findAccess } from "./keys.ts";
import { oneLine, show, warn } from "./notices.ts";
import { isVirtual, type Layer, modelReader, readSettings } from "./settings.ts";
import { assumedStatus, readFlags } from "./start.ts";

export class Link extends Client {
  readonly branch: Branch;
  readonly keys: CuratorKey;
  model?: Required<Model>;

  private readonly settings: Settings;
  private readonly readModel: ReturnType<typeof modelReader>;
  private readonly announced = new Set<string>();
  /** Shown along with the worker's opening notices, which pi would otherwise draw over them. */
  private readonly untilReady: Notice[] = [];
  private commands: SlashCommand[] = [];
  private footer = "";

  constructor(
    readonly pi: ExtensionAPI,
    readonly ctx: ExtensionContext,
    private readonly user: Layer,
    private readonly onCommands: (commands: SlashCommand[]) => void,
  ) {
    super({ host: "pi", cwd: ctx.cwd, folder: resolve(getAgentDir()) }, assumedStatus(user));
    this.branch = new Branch(ctx.sessionManager);
    this.branch.advance();
    this.settings = readSettings(ctx, user, readFlags(pi));
    this.readModel = modelReader(pi, ctx);
    this.keys = new CuratorKey(user);
    this.start();
  }

  get offersFolds(): boolean {
    return this.user.jevTidy?.fold !== false;
  }

  /** Whether any usage would make the worker want a boundary. */
  get mayWake(): boolean {
    return this.status.wakeTokens !== null;
  }

  /** Until a worker is up to say whether it folds, it may. */
  get mayFold(): boolean {
    return this.ready ? Boolean(this.status.folds) : this.offersFolds;
  }

  /** Past this usage a pass may pay. Null where none does. */
  get earlyTokens(): number | null {
    return (this.model ?? this.readModel(0)).prices ? (this.status.earlyTokens ?? null) : null;
  }

  sync() {
    const added = this.branch.advance();
    if (!this.worker) this.revive();
    else if (!added) this.resync();
    else if (added.length > 0) this.worker.sendSoon(entryLines(added, slim));
    const { leafId, contextEntries } = this.branch;
    return { leafId, contextEntries };
  }

  resync(): void {
    this.branch.advance();
    const entries = this.ctx.sessionManager.getBranch();
    const compactionId = entries.findLast(({ type }) => type === "compaction")?.id;
    this.tell({ type: "branch", compactionId });
    this.worker?.send(entryLines(entries, slim));
  }

  /** Reads pi's usage and line, and tells the worker if the model or its settings changed. */
  measure(): Gauge {
    const usage = this.ctx.getContextUsage();
    const model = this.readModel(usage?.contextWindow ?? 0);
    if (JSON.stringify(model) !== JSON.stringify(this.model)) {
      this.model = model;
      this.tell({ type: "model", model });
    }
    const line = model.compaction ? model.contextWindow - model.reserveTokens : Number.POSITIVE_INFINITY;
    return { usage: usage?.tokens ?? null, line };
  }

  /** For a usage of `roughTokens`, if that is too far from any pass to be worth pi's projecting the session again. */
  glance(roughTokens: number): Gauge | undefined {
    const line = this.model ? this.model.contextWindow - this.model.reserveTokens : 0;
    const nearest = Math.min(line, this.status.wakeTokens ?? line, this.earlyTokens ?? line);
    const farBelow = roughTokens > 0 && 2 * roughTokens < nearest && !isVirtual(this.ctx);
    return farBelow ? { usage: roughTokens, line, farBelow } : undefined;
  }

  /** A status comes only with a reply, and the footer should not wait for the next turn to describe another branch. */
  refreshStatus(kind: Boundary["kind"] = "request"): void {
    this.sync();
    if (this.branch.lastMessageId) this.post({ type: "boundary", kind, waiting: false }, this.measure());
  }

  /** Stores records outside a boundary. */
  append(records: Custom[] = []): void {
    for (const { customType, data } of records) this.pi.appendEntry(customType, data);
    this.sync();
  }

  /** After a pass, what a request saves depends on the model's prices and line, so the session keeps them. */
  storeModel(): void {
    const { model } = this;
    const { billedModel } = this.branch;
    if (billedModel === undefined || !model || !(billedModel || model.prices)) return;
    const data = { version: RECORD_VERSION, text: "", model };
    if (billedModel !== JSON.stringify(model)) this.append([{ customType: MARK_TYPE, data }]);
  }

  protected async findAccess() {
    return this.keys.over(await findAccess(this.ctx, this.user.jevTidy?.route), this.status.preset);
  }

  protected greet(): void {
    this.model = this.readModel(this.ctx.getContextUsage()?.contextWindow ?? 0);
    const { model, settings } = this;
    this.tell({ type: "hello", protocol: PROTOCOL_VERSION, model, settings, cwd: this.ctx.cwd, folds: true });
    this.resync();
    this.refreshStatus();
  }

  protected receive(line: WorkerLine, isAwaited: boolean): void {
    const unseen = (line.notices ?? []).filter(({ text }) => !this.announced.has(text));
    for (const { text } of unseen) this.announced.add(text);
    if (line.type === "ready") {
      this.commands = line.commands ?? [];
      show(this.ctx, [...this.untilReady.splice(0), ...unseen]);
    } else {
      if (line.overrides) this.settings.session = line.overrides;
      if (line.spend) this.count(line.spend);
      if (!isAwaited) showReply(this.ctx, line);
      if (!isAwaited && line.records) this.append(line.records);
    }
    this.onCommands(this.commands.filter(({ preset }) => !preset || preset === this.status.preset));
  }

  protected show(notice: Notice, untilReady = false): void {
    if (untilReady && notice.level === "info") this.untilReady.push(notice);
    else show(this.ctx, [notice]);
  }

  showFooter(text: string): void {
    if (text === this.footer) return;
    this.footer = text;
    const line = oneLine(text);
    const { ui, mode } = this.ctx;
    ui.setStatus("jev-tidy", (line && mode === "tui" ? ui.theme.fg("dim", line) : line) || undefined);
  }

  private count({ provider, model, inputTokens: input, outputTokens: output, costUsd }: Spend): void {
    const cost = { input: costUsd, output: 0, cacheRead: 0, cacheWrite: 0, total: costUsd };
    const usage = { input, output, cacheRead: 0, cacheWrite: 0, totalTokens: input + output, cost };
    // pi has had this since 1.8.
    this.pi.appendUsage?.({ kind: "jev-tidy", provider, model, usage });
  }
}

export function showReply(ctx: ExtensionContext, reply: Reply): void {
  if (reply.failure) warn(ctx, reply.failure);
  show(ctx, reply.notices ?? []);
}
