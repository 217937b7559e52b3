/** What a tour has started. */
export interface Scenery {
  /** Where its `rouse` processes log. */
  logFiles: string[];
  /** How to explore it, with `--keep`. */
  advice: string;
  /** Rejects if one of those processes exits. */
  crashed: Promise<never>;
  /** With `--keep`, it is called once the steps are done. */
  keep?(): void;
  stop(): Promise<void>;
}

export interface Step<S> {
  title: string;
  /** Acts on the clusters, and resolves to what it then observed there. */
  run(stage: S): Promise<string>;
}

export interface TourFlags {
  keep: boolean;
  /** Where the main tour's forwarder and function serve their metrics. By default each takes a free port. */
  metricsPorts?: [forwarder: number, fn: number];
}

export interface Tour<S extends Scenery> {
  title: string;
  /** The command that leaves it up. */
  keepCommand: string;
  setStage(say: (line: string) => void, flags: TourFlags): Promise<S>;
  steps: Step<S>[];
}
