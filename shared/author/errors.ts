export interface ReconcileErrorOptions {
  /** In CamelCase, for the `Reconciled` condition and the Warning Event. */
  reason?: string;
  /** Trying again cannot help, so wait for an input to change (or for the resync). */
  permanent?: boolean;
  /** Try again after this long, instead of after the usual back-off. */
  retryAfterMs?: number;
  cause?: unknown;
}

/** Any error fails a pass and is retried with back-off. Throw this one to say more. Its message is shown to users. */
export class ReconcileError extends Error {
  override readonly name = "ReconcileError";
  readonly reason: string;
  readonly permanent: boolean;
  readonly retryAfterMs: number | undefined;

  /** By name too: a host is bundled apart from its function, and the relay rebuilds a step's error from JSON. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    const named = this === ReconcileError && value instanceof Error && value.name === "ReconcileError";
    return named || Function.prototype[Symbol.hasInstance].call(this, value);
  }

  constructor(
    message: string,
    { reason = "ReconcileFailed", permanent = false, retryAfterMs, cause }: ReconcileErrorOptions = {},
  ) {
    super(message, { cause });
    this.reason = reason;
    this.permanent = permanent;
    this.retryAfterMs = retryAfterMs;
  }
}

/** A mistake in the controller's code, which only a new deploy can fix. */
export function misuse(message: string): ReconcileError {
  return new ReconcileError(message, { reason: "ControllerBug", permanent: true });
}
