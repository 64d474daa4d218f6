// The wire format's types. Generated from protocol/schema.json by scripts/generate_protocol.py.

export type Event =
  Hello | ModelChange | BranchChange | Boundary | Command | Search | Recall | Guard | Compaction | Cancel | Shutdown;
export type WorkerLine = Ready | Reply;

/**
 * The first event. The worker answers `ready`.
 */
export interface Hello {
  type: "hello";
  protocol: number;
  model: Model;
  settings?: Settings;
  cwd?: string;
  folds?: boolean;
  host?: "claude-code" | "opencode" | "pi";
  session?: string;
  file?: string;
}
/**
 * The model in use, with pi's compaction settings for it (`modelOverrides` applied).
 */
export interface Model {
  id: string;
  contextWindow: number;
  reserveTokens?: number;
  keepRecentTokens?: number;
  compaction?: boolean;
  recall?: boolean;
  userCompaction?: UserCompaction | null;
  prices?: Prices | null;
  mostImages?: number | null;
}
/**
 * pi's compaction settings for a model as the user's global file alone gives them.
 */
export interface UserCompaction {
  enabled: boolean;
  reserveTokens: number;
  keepRecentTokens: number;
}
export interface Prices {
  rates: Rates;
  tiers?: Rates[];
  cache?: "breakpoint" | "prefix";
  lifetimeS?: number | null;
  dropsThinking?: boolean;
  subscription?: boolean;
  warmsIdle?: boolean;
}
/**
 * Dollars for a million tokens.
 */
export interface Rates {
  input?: number;
  output?: number;
  cacheRead?: number;
  cacheWrite?: number;
  inputTokensAbove?: number;
}
/**
 * Settings as the user wrote them; the worker checks them. A later layer wins, but `project` can only narrow.
 */
export interface Settings {
  user?: {};
  project?: {};
  flags?: {
    [k: string]: string | boolean;
  };
  session?: {};
  unreadable?: string;
}
/**
 * The model or its settings changed.
 */
export interface ModelChange {
  type: "model";
  model: Model;
}
/**
 * Forget every entry: those of the active branch follow, oldest first.
 *
 * A host may leave out what lies before the latest compaction's first kept entry, except `custom` entries,
 * unless it offers folds.
 */
export interface BranchChange {
  type: "branch";
  compactionId?: string | null;
}
/**
 * A moment at which a pass may run. Exactly one reply has this `id`.
 */
export interface Boundary {
  type: "boundary";
  id: number;
  kind: "request" | "settle" | "summary" | "turn_end";
  position?: Position;
  outcome?: "aborted" | "completed" | "error";
  drafts?: object[];
  waiting?: boolean;
  overflow?: boolean;
  at?: number | null;
  manual?: boolean;
  instructions?: string;
  newestId?: string;
}
/**
 * Where the host's session stands. If the worker's copy differs, it replies `resync`.
 */
export interface Position {
  leafId: string | null;
  contextEntries: number;
  usage?: number | null;
}
/**
 * The user typed `/name args`. Exactly one reply has this `id`.
 */
export interface Command {
  type: "command";
  id: number;
  name: string;
  args: string;
  position?: Position1;
  canCompact?: boolean;
  file?: string;
  folders?: string[];
}
/**
 * Where the host's session stands. If the worker's copy differs, it replies `resync`.
 */
export interface Position1 {
  leafId: string | null;
  contextEntries: number;
  usage?: number | null;
}
/**
 * Find passages by their words. Exactly one reply has this `id`.
 */
export interface Search {
  type: "search";
  id: number;
  query: string;
  position?: Position2;
  scope?: "branch" | "project" | "session";
  file?: string;
  folders?: string[];
  within?: string[] | null;
  resumes?: boolean;
  opens?: boolean;
  unmasked?: boolean;
  since?: number;
}
/**
 * Where the host's session stands. If the worker's copy differs, it replies `resync`.
 */
export interface Position2 {
  leafId: string | null;
  contextEntries: number;
  usage?: number | null;
}
/**
 * The model called `tidy_recall`. Exactly one reply has this `id`, and its `found.parts` are the tool's result.
 */
export interface Recall {
  type: "recall";
  id: number;
  arguments: {};
  position?: Position3;
  file?: string;
  folders?: string[];
  forUser?: boolean;
  typed?: string;
  inSteps?: boolean;
  resumes?: boolean;
}
/**
 * Where the host's session stands. If the worker's copy differs, it replies `resync`.
 */
export interface Position3 {
  leafId: string | null;
  contextEntries: number;
  usage?: number | null;
}
/**
 * The model is about to make a call that may write a mark. Exactly one reply has this `id`.
 */
export interface Guard {
  type: "guard";
  id: number;
  tool: string;
  arguments: unknown;
  position?: Position4;
}
/**
 * Where the host's session stands. If the worker's copy differs, it replies `resync`.
 */
export interface Position4 {
  leafId: string | null;
  contextEntries: number;
  usage?: number | null;
}
/**
 * pi is about to summarise, so scoring ahead is wasted. The compaction entry arrives like any other.
 */
export interface Compaction {
  type: "compaction";
}
/**
 * Stop the work on boundary or command `id`. Its one reply is then `cancelled`, unless it is already out.
 */
export interface Cancel {
  type: "cancel";
  id: number;
}
/**
 * Cancel what is running and exit. The end of the input lets running work finish first.
 */
export interface Shutdown {
  type: "shutdown";
}
/**
 * The answer to `hello`. If `protocol` is not the host's, the worker says so and exits.
 */
export interface Ready {
  type: "ready";
  protocol: number;
  version: string;
  status: Status;
  notices?: Notice[];
  commands?: SlashCommand[];
}
/**
 * What the host needs to know between replies.
 */
export interface Status {
  preset: string;
  footer: string;
  deadlineMs: number;
  wakeTokens: number | null;
  beforeRequests: boolean;
  folds?: boolean;
  earlyTokens?: number | null;
  aside?: string;
  coldAt?: number | null;
  warming?: "idle" | "off" | "streaming";
}
/**
 * Text for the user. A `warning` is one line that also belongs on stderr where there is no UI; `info` does not.
 */
export interface Notice {
  level: "info" | "warning";
  text: string;
}
/**
 * A command for the host to offer, with what each of its completions does.
 */
export interface SlashCommand {
  name: string;
  description: string;
  completions: {
    [k: string]: string;
  };
  preset?: string | null;
}
/**
 * The one answer to an event that has an `id`. The host appends `edits`, then `fold`, then `records`.
 *
 * Only `turn_end` and `settle` boundaries get `edits`; elsewhere they come inside a Held record.
 * A `summary` boundary can get a `fold`, which the host supplies in place of pi's summary.
 */
export interface Reply {
  type: "reply";
  id: number;
  outcome: "applied" | "cancelled" | "failed" | "idle" | "resync" | "skipped";
  status: Status;
  edits?: (Replace | Omit | Restore)[];
  records?: Custom[];
  failure?: string | null;
  notices?: Notice[];
  retry?: boolean;
  newSession?: NewSession | null;
  overrides?: {} | null;
  spend?: Spend | null;
  found?: Found | null;
  objection?: string | null;
  fold?: FoldDraft | null;
}
/**
 * New content. A string is a new text block; a number keeps that block of the content as it is shown now.
 */
export interface Replace {
  type: "replace";
  targetId: string;
  parts: (string | number)[];
}
/**
 * The message leaves the context.
 */
export interface Omit {
  type: "omit";
  targetId: string;
}
/**
 * The content that `sourceId` holds comes back: the target's own entry, or an earlier `context_edit` of it.
 */
export interface Restore {
  type: "restore";
  targetId: string;
  sourceId: string;
}
/**
 * A `custom` entry for the host to append.
 */
export interface Custom {
  customType: string;
  data: unknown;
}
/**
 * Once the user agrees, copy the branch to a new session whose parent is this one, and append these there.
 */
export interface NewSession {
  question: string;
  edits: (Replace | Omit | Restore)[];
  records: Custom[];
  fold?: FoldDraft | null;
  goal?: string;
}
/**
 * One `compaction` entry, which follows the edits. `summary` takes the place of all before `firstKeptId`.
 */
export interface FoldDraft {
  summary: string;
  firstKeptId: string | null;
  images?: Image[];
  summaryChars?: number;
}
/**
 * One image of a message.
 */
export interface Image {
  id: string;
  index: number;
}
/**
 * What Jev was paid since the last reply.
 */
export interface Spend {
  provider: string;
  model: string;
  inputTokens: number;
  outputTokens: number;
  costUsd: number;
}
/**
 * The answer to a search, best first, or to a recall. With `progress` there is none yet: ask again.
 */
export interface Found {
  hits?: Hit[];
  notes?: string[];
  progress?: string;
  parts?: (string | Image)[];
  isError?: boolean;
}
/**
 * A passage. `origin` and `file` are empty on the present branch.
 */
export interface Hit {
  id: string;
  kind: string;
  time: string;
  subject: string;
  origin: string;
  file: string;
  text: string;
  following?: string;
  wasRerun?: boolean;
}
/**
 * One applied pass. It follows its edits and its fold. Token counts are pi's estimate.
 */
export interface Record {
  before: number;
  after: number;
  cut: number;
  dropped: number;
  judge: string;
  targets: string[];
  items: Item[];
  flatScores?: boolean;
  jevFailure?: string | null;
  held?: boolean;
  kind?: "cut" | "fold";
  trigger?: ("cold" | "limit" | "line" | "manual" | "overflow" | "pays") | null;
  folded?: number;
  costUsd?: number | null;
  scale?: number;
  savedUsd?: number | null;
  kept?: Kept[];
  scores?: {
    [k: string]: number[];
  };
  summaryUsd?: number | null;
}
/**
 * One thing that a pass cut or dropped.
 */
export interface Item {
  id: string;
  action: "cut" | "drop";
  label: string;
  freedTokens: number;
  reason: string;
}
/**
 * What a fold holds of one message, or of one call with its result.
 */
export interface Kept {
  start?: number;
  stop?: number;
}
/**
 * One unit that the `curator` preset removed, for the transcript's `[jev removed]` line.
 */
export interface Removed {
  label: string;
  tokens: number;
  text: string;
}
/**
 * Edits that the host applies to outgoing requests. The last Held on a branch counts; an empty one ends a hold.
 *
 * `until: "commit"` waits for the next boundary, where the worker returns the edits and `records` for good.
 * `until: "task"` is never committed, and lapses at the next user message.
 */
export interface Held {
  version: number;
  until: "commit" | "task";
  edits?: (Replace | Omit | Restore)[];
  records?: Custom[];
  freedTokens?: number;
  fold?: FoldDraft | null;
}
/**
 * A decision that outlasts the worker: a pin, an undo, a setting, or what a model turned out to refuse.
 */
export interface Mark {
  version: number;
  text: string;
  thinklessModel?: string | null;
  limits?: {
    [k: string]: number;
  };
  model?: Model | null;
  withdrawnIds?: string[];
  returnedIds?: string[];
}

export const PROTOCOL_VERSION = 1;
export const FLOOR_TOKENS = 100000;
export const RECORD_VERSION = 1;
export const RECORD_TYPES = ["jev-tidy", "cx-jev-tidy"];
export const REMOVED_TYPE = "jev-tidy-removed";
export const HELD_TYPE = "jev-tidy-held";
export const MARK_TYPE = "jev-tidy-mark";
export const FOLD_OPENING = "[jev-tidy fold";
export const QUOTE = "|";
export const MODEL_QUOTE = ">";
export const NOTE_PATTERN = "(?:\\[jev-tidy cut |\\[cx-jev-tidy cut |\\[cx-jev-tidy dropped |\\[jev-tidy fold)[^\\n]{0,400}";
export const VERBATIM_MARK = "\\[(?:(?:cx-)?jev-tidy |\u2026 [^\\]\\\\\\d]{0,400}\\d)[^\\]\\\\]{0,400}\\]?";
export const SIGN_OF_MARK = "\u2026|jev-tidy |(?:Showing (?:lines|last) \\d|Line \\d+ is \\d|\\d+ more lines in file|Output truncated\\. |\\d[\\w. ]{1,16} limit reached)|\\\\{1,8}(?:u2026|x[eE]2\\\\{1,8}x80\\\\{1,8}x[aA]6|342\\\\{1,8}200\\\\{1,8}246)|\\.\\.\\.(?=\\]| \\w)";
export const STOPPED = "jev-tidy stopped this call";
export const CALL_SUFFIX = ".call";
export const RECALL_TOOL = "tidy_recall";
export const RECALL_DEFINITION = {"name": "tidy_recall", "description": "Get back anything cut, folded or summarised out of this conversation. No arguments: list it.", "parameters": {"type": "object", "properties": {"id": {"description": "From a note or fold. ID.call gives the call's arguments, A..B a list, ID.. its neighbours", "type": "string"}, "query": {"description": "Words to find, in any order. Best hits first", "type": "string"}, "scope": {"description": "project adds earlier sessions; with no query, lists them", "enum": ["branch", "project", "session"], "type": "string"}, "regex": {"type": "boolean"}, "path": {"description": "Only calls on this file or folder", "type": "string"}, "lines": {"description": "Such as 12-40", "type": "string"}, "page": {"type": "integer"}}}, "annotations": {"readOnlyHint": true}};
export const OLD_READ = "the file as it was then; it may have changed since";
export const PAGE_CHARS = 24000;
export const IMAGE_CHARS = 4800;
