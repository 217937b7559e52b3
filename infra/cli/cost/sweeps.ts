// What a month of sweeps uses of AWS, for the clusters that have no pod.
import { PER_INVOCATION } from "./measured-sweeps.js";
import { DAYS_A_MONTH, KB_A_GB, NOTHING, type Usage } from "./prices.js";

/** What happens in each cluster. */
export interface Activity {
  passesPerDay: number;
  /** The passes that someone's edit causes. Each is nudged, and the others wait for the schedule. */
  editsPerDay: number;
  sweepMinutes: number;
}

export type PerInvocation = typeof PER_INVOCATION;
type Counts = Partial<Record<keyof PerInvocation, number>>;

/** As serverless.yml and infra/clouds/aws make the stack. */
export const STACK = { alarms: 4, sweepMinutes: 1, budgetMinutes: 120, functionGb: 0.5 };

/** Unless they are given, one pass in ten comes from an edit. */
export const editsOf = ({ passesPerDay, editsPerDay }: { passesPerDay: number; editsPerDay?: number }): number =>
  Math.min(passesPerDay, editsPerDay ?? passesPerDay / 10);

/** Each hourly full sweep is taken to find a resync to run, even in an idle cluster. */
export const RESYNCS_A_DAY = 24;
/** Nudges that come within 2 s start one sweep. */
const MOST_NUDGED_A_DAY = 86_400 / 2;
/** The schedule starts this many sweeps a second, and is billed while it waits to start more. */
const STARTS_A_SECOND = 10;
const LONGEST_WAIT_SECONDS = 40;
/** Lambda's own lines for an invocation: START, END and REPORT. */
const LAMBDA_LOG_KB = 0.4;
const PASS_LOG_KB = 0.4;

const firingsPerDay = ({ sweepMinutes }: Activity): number => 1440 / sweepMinutes;

/**
 * A cluster's invocations in a day. It errs on the dear side: no two passes share a sweep while there are sweeps enough,
 * each hourly full sweep finds a resync to run, and one sweep an hour and every nudge are cold starts.
 */
function invocationsPerDay(activity: Activity): Counts {
  const { passesPerDay, editsPerDay } = activity;
  const scheduled = firingsPerDay(activity);
  const busy = Math.min(scheduled, RESYNCS_A_DAY + passesPerDay - editsPerDay);
  const cold = Math.min(24, scheduled - busy);
  const nudged = Math.min(editsPerDay, MOST_NUDGED_A_DAY);
  return { idle: scheduled - busy - cold, cold, busy, nudge: editsPerDay, nudged };
}

function sum(counts: Counts, amountOf: (sort: keyof PerInvocation) => number): number {
  // The keys of a Counts are those of a PerInvocation.
  return Object.entries(counts).reduce((total, [sort, count]) => total + count * amountOf(sort as keyof Counts), 0);
}

/** A sweep's figure holds one pass. Those beyond one for each sweep add their own time. */
function morePasses({ passesPerDay }: Activity, { busy = 0, nudged = 0 }: Counts): number {
  return Math.max(0, passesPerDay - busy - nudged);
}

export interface Swept {
  usage: Usage;
  /** The time that each cluster's sweeps take in a day, which its budget limits. */
  minutesPerDay: number;
}

/** For one deployment that sweeps `clusters`. */
export function swept(clusters: number, activity: Activity, passGbSeconds: number, each = PER_INVOCATION): Swept {
  const own = invocationsPerDay(activity);
  const passes = morePasses(activity, own);
  const monthly = (amountOf: (sort: keyof PerInvocation) => number, perPass = 0): number =>
    DAYS_A_MONTH *
    (firingsPerDay(activity) * amountOf("schedule") + clusters * (sum(own, amountOf) + passes * perPass));
  const sweepGbSeconds = sum({ ...own, nudge: 0 }, (sort) => each[sort].gbSeconds) + passes * passGbSeconds;
  const waitingSeconds =
    DAYS_A_MONTH *
    firingsPerDay(activity) *
    Math.min(LONGEST_WAIT_SECONDS, Math.floor((clusters - 1) / STARTS_A_SECOND));
  const usage = {
    ...NOTHING,
    invocations: monthly(() => 1),
    gbSeconds: monthly((sort) => each[sort].gbSeconds, passGbSeconds) + waitingSeconds * STACK.functionGb,
    alarms: STACK.alarms,
    logGb: monthly((sort) => each[sort].logKb + LAMBDA_LOG_KB, PASS_LOG_KB) / KB_A_GB,
    // A new instance decrypts the cluster's entries in the registry: both for a sweep, and one for a nudge.
    decryptions: DAYS_A_MONTH * clusters * (2 * 24 + activity.editsPerDay),
    trafficGb: monthly((sort) => each[sort].uploadedKb) / KB_A_GB,
  };
  return { usage, minutesPerDay: sweepGbSeconds / STACK.functionGb / 60 };
}
