// What a host may lend a pass so that it can be watched from outside. `shared/telemetry` has the implementations.

/** One change to a metric. It is plain data, as it crosses from a function's code to its host, and over the relay. */
export interface Sample {
  type: "counter" | "gauge" | "histogram";
  name: string;
  value: number;
  labels?: Record<string, string>;
}

/** Takes the samples of one pass, one round of the relay, or one check-in. `cause` is that of the pass's hint. */
export type Meter = (
  about: { cluster: string; controller: string; cause?: string },
  samples: readonly Sample[],
) => void;

export type Attributes = Record<string, string | number | boolean | undefined>;

export type SpanKind = "internal" | "server" | "client" | "producer" | "consumer";

export interface Span {
  readonly traceId: string;
  /** Names this span as the parent of one in another process, in the form of W3C Trace Context. */
  readonly traceparent: string;
  child(name: string, kind: SpanKind, attributes?: Attributes): Span;
  /** With `error`, the span has failed. Like an attribute, that text must hold nothing secret. */
  end(attributes?: Attributes, error?: string): void;
}

export interface Tracer {
  /** Starts a span in the hint's trace. It gives `undefined` if that trace is not sampled. */
  start(
    hint: { cluster: string; id: string; traceparent?: string },
    name: string,
    kind: SpanKind,
    attributes?: Attributes,
  ): Span | undefined;
  /** Sends the spans that have ended. It never rejects. */
  flush(): Promise<void>;
}

export interface Telemetry {
  meter?: Meter;
  tracer?: Tracer;
  /** The host may be frozen once it has replied, so it must flush its spans before it does. */
  freezes?: boolean;
}

// In CloudWatch each name and label is a field of a log line, and the alarms' filters look for `counter` and `message`.
export const METRIC_NAME = /^(?!rouse_|process_|(controller|counter|message)$)[a-z][a-z0-9_]{0,99}$/;
export const LABEL_NAME = /^(?!(controller|rouse_cluster|side|le|counter|message)$)[a-z][a-z0-9_]{0,62}$/;
/** The limits on an author's own metrics. */
export const MOST = { samples: 100, labels: 8, labelLength: 200 };
