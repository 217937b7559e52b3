/** A write, named so that another run can find it again. Steps count from 0. */
export interface Site {
  step: number;
  /** The controller and its primary. */
  primary: string;
  write: string;
  /** 1 for the first such write that succeeds in the step. */
  occurrence: number;
  /** It writes the primary's status. */
  closes?: boolean;
}

export const WRITE_FAULTS = ["crash", "lost", "late"] as const;

export interface Fault extends Site {
  kind: (typeof WRITE_FAULTS)[number];
}

/** What goes wrong in one run. */
export interface Plan {
  faults: readonly Fault[];
  /** Every pass runs twice. */
  repeat?: "in turn" | "at once";
  /** Every pass starts from a view that has not moved since the last one. */
  stale?: boolean;
  /** Receipts are kept out of the status, and with `object` off the primary altogether. */
  home?: "annotation" | "object";
  /** Every other pass over a primary is answered with a version 1 receipt, and has no briefing. */
  mixed?: boolean;
}

export function sameSite(a: Site, b: Site): boolean {
  return a.step === b.step && a.primary === b.primary && a.write === b.write && a.occurrence === b.occurrence;
}

/**
 * Every fault at every site, in few runs: the k-th run of a kind hits the k-th write of each primary in each step.
 * The state is compared between steps, so a later fault cannot hide what an earlier one did.
 */
export function plansFor(sites: readonly Site[]): Plan[] {
  const rounds: Site[][] = [];
  const counts = new Map<string, number>();
  for (const site of sites) {
    const key = `${site.step} ${site.primary}`;
    const round = counts.get(key) ?? 0;
    counts.set(key, round + 1);
    (rounds[round] ??= []).push(site);
  }
  // Only when the receipt has a write of its own can a crash fall between it and the status.
  const beforeReceipts = sites
    .filter(({ closes, occurrence }) => closes && occurrence === 1)
    .map((site) => ({ ...site, kind: "crash" as const }));
  return [
    { faults: [], repeat: "in turn" },
    { faults: [], repeat: "at once" },
    ...rounds.flatMap((round) => WRITE_FAULTS.map((kind) => ({ faults: round.map((site) => ({ ...site, kind })) }))),
    { faults: [], stale: true },
    { faults: [], mixed: true },
    { faults: beforeReceipts, home: "annotation" },
    { faults: beforeReceipts, home: "object" },
  ];
}

/** `size` of the plans, spread over the writes and taking the kinds of fault in turn. */
export function sampleOf(plans: readonly Plan[], size: number): Plan[] {
  if (size >= plans.length) return [...plans];
  return Array.from({ length: size }, (_, i) => {
    const stretch = plans.slice(Math.floor((i * plans.length) / size), Math.floor(((i + 1) * plans.length) / size));
    const kind = WRITE_FAULTS[i % WRITE_FAULTS.length];
    return stretch.find(({ faults }) => faults[0]?.kind === kind) ?? stretch.slice(0, 1);
  }).flat();
}

/** A run ends once its last fault has been compared. A late pass finishes one step after it began. */
export function stepsNeeded({ faults, home }: Plan, steps: number): number {
  if (faults.length === 0 || home) return steps;
  return Math.min(steps, Math.max(...faults.map(({ kind, step }) => step + (kind === "late" ? 2 : 1))));
}

const WORDING = {
  crash: "a crash after",
  lost: "a lost request, then a lost reply, for",
  late: "an old pass late with",
};

const HOMES = { annotation: "receipts in annotations", object: "receipts in Receipt objects" };

export function describePlan({ faults, repeat, stale, home, mixed }: Plan): string {
  if (repeat) return `every pass run twice, ${repeat}`;
  if (stale) return "every pass begun from a stale copy of its primary";
  if (mixed) return "version 1 and version 2 passes in turn";
  const each = faults.map(({ kind, write, step }) => `${WORDING[kind]} "${write}" in step ${step + 1}`);
  return [...(home ? [HOMES[home]] : []), ...each].join(" and ") || "no fault";
}
