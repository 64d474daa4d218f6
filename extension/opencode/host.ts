/** An object of opencode's. The tests run the real host, which checks every use. */
// biome-ignore lint/suspicious/noExplicitAny: opencode publishes no types for the version that is tested.
export type HostObject = any;
