import { createHash } from "node:crypto";
import { z } from "zod";
import type { Context } from "../author/context.js";
import { misuse } from "../author/errors.js";
import { timestamp } from "../kube/conditions.js";
import type { KubeObject } from "../kube/object.js";
import { originalUid } from "../protocol/identity.js";
import { canonicalJson } from "../runtime/json.js";

const POLL_MS = 15_000;
const TIMEOUT_MS = 60 * 60_000;
/** An operation that has timed out may still end, so it is polled at least this far apart. */
const OVERDUE_POLL_MS = 5 * 60_000;
const LONGEST_MESSAGE = 1000;
const STATES: readonly unknown[] = ["running", "succeeded", "failed"];

/**
 * Returns the schema of the status field in which `runOperation` keeps its record.
 *
 * @example
 * const status = z.object({ resize: operationRecord() });
 */
export const operationRecord = () =>
  z.object({
    key: z.string(),
    /** A digest of the wish. */
    wish: z.string(),
    state: z.enum(["pending", "running", "succeeded", "failed"]),
    /** When the record was made, and later when the operation was found to have started. */
    since: z.string(),
    id: z.string().optional(),
    message: z.string().optional(),
  });

type OperationRecord = z.output<ReturnType<typeof operationRecord>>;

/**
 * What the option `poll` of `runOperation` returns for an operation that it found.
 *
 * @example
 * const progress: OperationProgress = { state: "running", message: "40% copied" };
 */
export interface OperationProgress {
  /** The state of the operation at the provider. */
  state: "running" | "succeeded" | "failed";
  /** A message for the condition. It is cut after 1,000 characters. */
  message?: string;
}

/** The options of `runOperation`. */
export interface OperationOptions<Field extends string = string> {
  /** The name of the status field that holds the record. Give that field the schema from `operationRecord`. */
  field: Field;
  /** The type of the condition that shows the state of the operation. */
  condition: string;
  /** Everything that the operation depends on, as JSON. A different value starts another operation. */
  wish: unknown;
  /**
   * Starts the operation, and runs as a `ctx.step`. Give `key` to the provider as the idempotency key. It may return
   * the provider's own id for the operation.
   */
  start(key: string): Promise<string | void>;
  /**
   * Looks the operation up by its `key` or its `id`, and must change nothing. It returns an `OperationProgress`. It
   * returns `undefined` if the provider knows no such operation, or if it needs an `id` and there is none.
   */
  poll(operation: { key: string; id: string | undefined }): Promise<OperationProgress | undefined>;
  /** The time between polls, in milliseconds. The default is 15 seconds. */
  pollMs?: number;
  /**
   * How long the operation may run, in milliseconds. The default is one hour. After that it is not cancelled, and is
   * polled at least 5 minutes apart.
   */
  timeoutMs?: number;
}

/** The result of `runOperation`. */
export interface OperationResult {
  /**
   * The state of the operation for the current `wish`. It is also `running` while that operation waits for an earlier
   * one.
   */
  state: "running" | "succeeded" | "failed" | "timed-out";
  /** The id that `start` returned for the current `wish`. */
  id?: string;
}

type Runner = Pick<Context, "step" | "readStep" | "condition" | "wait" | "again" | "wakeAt" | "now">;

const digestOf = (...parts: unknown[]): string =>
  createHash("sha256").update(canonicalJson(parts)).digest("hex").slice(0, 32);

const isOpen = ({ state }: OperationRecord): boolean => state === "pending" || state === "running";

/** The record, with what the provider says. An operation that was started and is not found yet counts as running. */
async function polled(ctx: Runner, record: OperationRecord, options: OperationOptions): Promise<OperationRecord> {
  const { key, id } = record;
  const progress = await ctx.readStep(`poll ${options.field}`, () => options.poll({ key, id }));
  if (!progress) return record;
  if (!STATES.includes(progress.state))
    throw misuse(`poll gave the state ${JSON.stringify(progress.state)}: it must be running, succeeded or failed`);
  const since = record.state === "pending" ? timestamp(ctx.now) : record.since;
  return { ...record, since, state: progress.state, message: progress.message?.slice(0, LONGEST_MESSAGE) };
}

/**
 * Starts a slow operation outside the cluster once for each value of `wish`, polls it until it ends, and shows its
 * state in a condition. No code runs between polls.
 *
 * **Guarantees.** The idempotency key is stored in the status before anything is started with it. So if a pass crashes
 * or loses its status write, the next pass has the same key. That pass polls first, and starts the operation only if it
 * finds none. A new `wish` waits until the running operation has ended or timed out, and any values in between are
 * skipped.
 *
 * **Assumptions.** The provider starts nothing new for a key that it already knows. This matters because two passes can
 * overlap.
 *
 * **Limits.** A failed operation is not retried until `wish` changes. To allow another try, put a counter into `wish`.
 *
 * @example
 * const { state } = await runOperation(ctx, site, {
 *   field: "resize",
 *   condition: "Resized",
 *   wish: site.spec.size,
 *   start: (key) => provider.resize(site.spec.size, { idempotencyKey: key }),
 *   poll: async ({ id }) => (id ? provider.progressOf(id) : undefined),
 *   pollMs: 30_000,
 *   timeoutMs: 2 * 60 * 60_000,
 * });
 * if (state !== "succeeded") return;
 */
export async function runOperation<Status extends object>(
  ctx: Runner & { readonly status: Status },
  primary: KubeObject,
  options: OperationOptions<NoInfer<keyof Status & string>>,
): Promise<OperationResult> {
  const { field, condition, pollMs = POLL_MS, timeoutMs = TIMEOUT_MS } = options;
  if (!(pollMs > 0 && timeoutMs > 0)) throw misuse("runOperation needs a pollMs and a timeoutMs above 0");
  const wish = digestOf(originalUid(primary), field, options.wish ?? null);
  const store = (record: OperationRecord): OperationRecord => (Object.assign(ctx.status, { [field]: record }), record);
  const endOf = ({ since }: OperationRecord): number => Date.parse(since) + timeoutMs;
  const isOverdue = (record: OperationRecord): boolean => !(endOf(record) > +ctx.now);
  const pollBy = (latest: number): void => ctx.wakeAt(new Date(Math.min(+ctx.now + pollMs, latest)));

  let record = operationRecord().safeParse(ctx.status[field]).data;
  // One that is overdue is not polled for a new wish, so that a poll which always throws cannot hold that up.
  const isGivenUp = record?.state === "running" && record.wish !== wish && isOverdue(record);
  if (record && isOpen(record) && !isGivenUp) record = store(await polled(ctx, record, options));

  if (record?.wish !== wish) {
    if (record?.state === "running" && !isGivenUp) {
      ctx.wait(condition, "OperationQueued", "An operation for an earlier wish has to end first");
      pollBy(endOf(record));
    } else {
      // The last key goes into the next, so that a return to an earlier wish is a new operation.
      store({ key: digestOf(wish, record?.key ?? ""), wish, state: "pending", since: timestamp(ctx.now) });
      ctx.wait(condition, "OperationPending", "The operation is about to start");
      ctx.again();
    }
    return { state: "running" };
  }

  if (record.state === "pending") {
    const { key } = record;
    ctx.wait(condition, "OperationPending", "The operation is about to start");
    const given = await ctx.step(`start ${field}`, () => options.start(key));
    const id = typeof given === "string" ? given : undefined;
    record = store({ ...record, state: "running", since: timestamp(ctx.now), id });
  }

  const { state, id, message } = record;
  if (state === "succeeded") ctx.condition(condition, true, "OperationSucceeded", message);
  else if (state === "failed") ctx.wait(condition, "OperationFailed", message ?? "The operation failed");
  else if (isOverdue(record)) {
    ctx.wait(condition, "OperationTimedOut", `The operation has not ended since ${record.since}`);
    ctx.wakeAt(new Date(+ctx.now + Math.max(pollMs, OVERDUE_POLL_MS)));
    return { state: "timed-out", id };
  } else {
    ctx.wait(condition, "OperationRunning", message ?? "The operation is running");
    pollBy(endOf(record));
  }
  return { state: state === "succeeded" || state === "failed" ? state : "running", id };
}
