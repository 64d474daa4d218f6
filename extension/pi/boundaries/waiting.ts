// When a status asks pi to wait for the worker. sim/pi.py has the same rules, and tests/rules holds both to one table.

import type { Boundary, Status } from "../../protocol.ts";

export interface Turn extends Pick<Boundary, "outcome"> {
  usage: number | null;
  /** Whether a held plan waits to be committed. */
  isPending: boolean;
  /** Whether the model has results to answer. */
  goesOn: boolean;
}

export function mustWait(status: Status, { outcome, usage, isPending, goesOn }: Turn): boolean {
  if (isPending || outcome === "error" || isPast(usage, status.wakeTokens)) return true;
  if (outcome !== "completed") return false;
  // After a fold pi has no usage until the provider reports some, which some never do.
  return (usage === null && Boolean(status.folds)) || (goesOn && isPast(usage, status.earlyTokens));
}

export function isCold({ coldAt }: Status, now: number): boolean {
  return coldAt != null && now > coldAt;
}

export function isPast(usage: number | null, tokens: number | null | undefined): boolean {
  return tokens != null && (usage === null ? tokens === 0 : usage > tokens);
}
