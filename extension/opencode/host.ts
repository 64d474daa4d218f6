// What the plugin uses of opencode's interfaces, and the channel from its server to its terminal.

import type { Notice } from "../protocol.ts";

export const CHANNEL = { id: "jev-tidy", methods: {}, events: { notice: { schema: { type: "object" } } } };

export interface InSession {
  sessionID: string;
}

export type Shown = Notice & InSession;

type ModelName = { providerID: string; id: string };

export interface Compaction extends InSession {
  model: ModelName;
  messages: { id?: string }[];
  result?: { summary: string; metadata: { keepID?: string } };
}

type Hook<Event> = (name: string, hear: (event: Event) => Promise<void>) => Promise<unknown>;
type Transform = (edit: (editor: { add(definition: object): void }) => void) => Promise<unknown>;

export interface Server {
  location: { directory: string };
  model: { list(): Promise<{ data: (ModelName & { limit: { context: number; input?: number } })[] }> };
  session: { hook: Hook<Compaction>; context(of: InSession): Promise<{ reason?: string; model?: ModelName }[]> };
  tool: { hook: Hook<InSession & { tool: string; input: unknown }>; transform: Transform };
  command: { transform: Transform };
  rpc: {
    register(channel: object, methods: object): Promise<{ events: { emit(name: string, data: Shown): Promise<void> } }>;
  };
}

export interface Terminal {
  data: { on(type: string, hear: (event: { data: Shown }) => void): () => void };
  ui: {
    router: { current(): Partial<InSession> };
    toast: { show(toast: object): void };
    dialog: { alert(dialog: object): Promise<void>; set(options: object): void };
  };
}
