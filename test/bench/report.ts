import { CHILDREN, ROUND_TRIP_MS } from "./cloud.js";
import { MEMBER_APPS, WINDOW } from "./fleet.js";
import { BUNDLED } from "./lab.js";
import { LARGE_KB } from "./large.js";
import { medianOf, percentile } from "./samples.js";
import { AT_REST } from "./scale.js";

const DELIVERIES = ["local", "sqs", "relay"];
const PEERS = ["floor", "informer", "pepr"];
export const short = (value) =>
  value >= 100 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(3)));

/** Rows with their ratios and whether those meet their targets, and the ways to add to them. */
function newRows(samples) {
  const rows = [];
  /**
   * `target` applies to the ratio when the row is compared with the samples `base` of `of`, else to the value. A measure
   * that `gaveUp` waiting misses it, whatever the value.
   */
  function add(title, who, values, { of, base, atMost, atLeast, gaveUp } = {}) {
    if (!values) return;
    const value = percentile(values, 50);
    const row = { title, who, value, runs: values.length, least: Math.min(...values), most: Math.max(...values) };
    if (of && !base) {
      if (!rows.some((other) => other.title === title && other.who === who)) rows.push(row);
      return;
    }
    const judged = of ? value / percentile(base, 50) : value;
    // Repeat by repeat where both have as many, since turns that are close in time meet the same noise.
    const ratios = base?.length === values.length ? values.map((each, index) => each / base[index]) : [];
    const ratioRange = ratios.length > 1 ? [Math.min(...ratios), Math.max(...ratios)] : undefined;
    const target = atMost !== undefined ? `≤ ${atMost}` : atLeast !== undefined ? `≥ ${atLeast}` : undefined;
    const met = target && !gaveUp && judged <= (atMost ?? Infinity) && judged >= (atLeast ?? 0);
    rows.push({ ...row, ratio: of && judged, ratioRange, of, target, met, gaveUp });
  }
  const each = (title, measure, names, options = () => ({})) =>
    names.forEach((who) => {
      const gaveUp = samples[who]?.[`${measure}GaveUp`]?.includes(1);
      add(title, who, samples[who]?.[measure], { ...options(who), gaveUp });
    });
  const against =
    (peer, measure, limits = () => ({})) =>
    (who) =>
      who === peer ? {} : { of: peer, base: samples[peer]?.[measure], ...limits(who) };
  return { rows, add, each, against };
}

/** One row for each contender of each measure. */
export function mainRowsOf({ samples, sizes: { many, creates, restSeconds }, machine }) {
  const median = (who, measure) => medianOf(samples, who, measure);
  const { rows, add, each, against } = newRows(samples);
  const atMostFor = (limits) => (who) => ({ atMost: limits[who] });
  const forwarders = ["sqs", "relay"];

  const memory = `Memory, ${short(many)} primaries and as many children (MB)`;
  each(memory, "manyMb", ["informer", "stock"]);
  each(memory, "manyMb", forwarders, against("informer", "manyMb"));
  each(memory, "manyMb", forwarders, against("stock", "manyMb"));
  each(
    "Memory, five functions, empty cluster (MB)",
    "idleMb",
    ["node", ...forwarders],
    against("node", "idleMb", () => ({ atMost: 1.6 })),
  );
  each(
    `Memory, run from a kubeconfig, ${AT_REST} objects (MB)`,
    "kubeconfigMb",
    ["node", "local"],
    against("node", "kubeconfigMb", () => ({ atMost: 2.5 })),
  );
  each(`Passes and writes in ${restSeconds} idle seconds`, "atRest", DELIVERIES, () => ({ atMost: 0 }));
  each("Passes after a restart", "afterRestart", DELIVERIES, () => ({ atMost: 0 }));
  each("Passes per spec change", "passesPerChange", DELIVERIES, () => ({ atMost: 1.05 }));
  each("Passes for 100 quick edits", "burstPasses", DELIVERIES, () => ({ atMost: 15 }));
  each("Time until the last of 100 quick edits is applied (ms)", "burstLastMs", DELIVERIES, () => ({ atMost: 5000 }));
  const latency = { local: 1.2, sqs: 2.5, relay: 3 };
  each(
    "Change to status, median (ms)",
    "latency",
    [...PEERS, ...DELIVERIES],
    against("informer", "latency", (who) => ({ atMost: latency[who] })),
  );
  each("Change to status, p99 (ms)", "latencyP99", [...PEERS, ...DELIVERIES], against("informer", "latencyP99"));
  each(`Change to status, ${ROUND_TRIP_MS} ms away, median (ms)`, "distantLatency", forwarders);
  each(
    "Change to status on local, with tracing (ms)",
    "tracingLatency",
    ["untraced", "traced"],
    against("untraced", "tracingLatency"),
  );
  const rate = `Creates a second, ${short(creates)} objects`;
  each(
    rate,
    "createsPerSecond",
    [...PEERS, ...DELIVERIES],
    against("informer", "createsPerSecond", (who) => ({ atLeast: who === "local" ? 0.65 : undefined })),
  );
  each(
    rate,
    "createsPerSecond",
    ["local"],
    against("pepr", "createsPerSecond", () => ({ atLeast: 1 })),
  );
  each(`One edit during a resync of ${short(many)} (ms)`, "resyncEditMs", ["local"], () => ({
    of: "unloaded",
    base: samples.local?.unloadedMs,
    atMost: 5,
  }));
  for (const [measure, node] of Object.entries({ coldStart24Ms: "24", coldStartMs: parseInt(machine.node) })) {
    const slowest = BUNDLED.toSorted((a, b) => median(b, measure) - median(a, measure))[0];
    const title = `Cold start, slowest function, Node ${node} (ms)`;
    each(
      title,
      measure,
      ["node", slowest],
      against("node", measure, () => ({ atMost: 5 })),
    );
  }
  each(
    "Cold start with the table of lines, Node 24 (ms)",
    "lineTableMs",
    ["no table", "table"],
    against("no table", "lineTableMs"),
  );
  each(`Time to create ${short(many)} (s)`, "manySeconds", ["local"], () => ({
    of: short(many / 10),
    base: samples.local?.fewSeconds,
    atMost: 12,
  }));
  for (const who of forwarders) {
    const perObject = samples[who]?.manyMb?.map((mb) => ((mb - median(who, "fewMb")) * 1024) / (2 * 0.9 * many));
    add("Memory per further watched object (KB)", who, perObject, { atMost: 2.5 });
  }
  each("API calls per change", "apiCalls", [...PEERS, ...DELIVERIES], atMostFor({ local: 2, sqs: 4 }));
  each("Round trips per change", "roundTrips", forwarders, atMostFor({ sqs: 3 }));
  each(`Round trips for ${CHILDREN} unchanged children`, "wideRoundTrips", forwarders, () => ({ atMost: 4 }));
  each(`Uploaded to create ${CHILDREN - 1} children (KB)`, "uploadedKb", ["relay"], () => ({ atMost: 459 }));
  each("SQS requests per change", "sqsRequests", ["sqs"]);
  each("Invocations per change", "invocations", forwarders, atMostFor({ relay: 2 }));
  each("Invocations for Glance's sample", "glanceInvocations", ["relay"], () => ({ atMost: 35 }));
  each("Passes for Glance's sample", "glancePasses", ["relay"]);
  each("GB-seconds per change", "gbSeconds", forwarders);
  return rows;
}

export function sweepRowsOf({ samples }) {
  const { rows, each } = newRows(samples);
  const nudged = ["nudged", "nudged, cold"];
  each("GB-seconds of an idle sweep", "sweep-gbSeconds", ["idle", "idle, cold"], () => ({ atMost: 0.6 }));
  const growth = { of: "idle", base: samples.idle?.["sweep-gbSeconds"], atMost: 3 };
  each("GB-seconds with ten times the objects", "sweep-gbSeconds", ["idle, large"], () => growth);
  each("Idle sweeps that had to list everything", "sweep-lists", ["idle", "idle, large"]);
  each("Edit to status (ms)", "sweep-statusMs", nudged, () => ({ atMost: 3000 }));
  each("Edit to status, slowed (ms)", "sweep-slowedStatusMs", nudged);
  each("The sweep's round trips until the status", "sweep-statusRoundTrips", nudged);
  each("The edit itself, with its nudge (ms)", "sweep-writeMs", nudged);
  return rows;
}

export function fleetRowsOf({ samples, sizes }) {
  const [{ hub }, { members, silentSeconds }] = [samples, sizes.fleet];
  const { rows, each, against } = newRows(samples);
  const row = (title, measure, options) => each(title, measure, ["hub"], () => options);
  const few = members / 10;
  for (const what of ["place", "change"]) {
    row(`Time to ${what} an app, ${few} members (s)`, `few-${what}Seconds`);
    const growth = { of: short(few), base: hub?.[`few-${what}Seconds`], atMost: 15 };
    row(`Time to ${what} an app, ${members} members (s)`, `many-${what}Seconds`, growth);
    row(`Passes per member to ${what} an app, ${few} members`, `few-${what}Passes`, { atMost: 4 });
    row(`Passes per member to ${what} an app, ${members} members`, `many-${what}Passes`, { atMost: 4 });
  }
  row(`Heartbeats of ${members} idle members`, "restHeartbeats");
  row("Passes that those heartbeats caused", "heartbeatPasses", { atMost: 0 });
  row(`Most passes for one member's liveness in ${short(silentSeconds * WINDOW)} s`, "livenessPasses", { atMost: 1 });
  const member = against("node", "memberMb", () => ({ atMost: 2.2 }));
  each(`Memory, a member with ${MEMBER_APPS} apps (MB)`, "memberMb", ["node", "install", "kubeconfig"], member);
  return rows;
}

/** The rows of the stages that load a forwarder. Each compares a delivery with itself. */
export function loadRowsOf({ samples, sizes }) {
  const { refused, primaries, pods, hung, large } = sizes.load;
  const { rows, each } = newRows(samples);
  const compare = (title, measure, of, base, atMost) =>
    each(title, measure, DELIVERIES, (who) => ({ of, base: samples[who]?.[base], atMost }));
  const edit = (title, measure) => compare(`${title} (ms)`, `${measure}Ms`, "unloaded", `${measure}UnloadedMs`, 3);
  const [few, many] = [short(primaries / 10), short(primaries)];

  edit(`One edit beside ${refused} refused receipts`, "refused");
  edit("One edit with Receipt objects refused too", "homeless");
  const selectors = `CPU for ${pods} Pods beside ${many} selectors (s)`;
  compare(selectors, "selectorsSeconds", few, "selectorsFewSeconds", 15);
  compare(selectors, "selectorsSeconds", "one value", "selectorsPlainSeconds");
  each("Leases lost meanwhile", "leasesLost", DELIVERIES, () => ({ atMost: 0 }));
  each("Health probes failed meanwhile", "failedProbes", DELIVERIES, () => ({ atMost: 0 }));
  compare(`Rouse's CPU for a fan-out to ${many} (s)`, "fanOutSeconds", few, "fanOutFewSeconds", 15);
  compare("The API server's CPU for that fan-out (s)", "fanOutServerSeconds", few, "fanOutFewServerSeconds", 15);
  compare("Objects read for that fan-out", "fanOutReads", few, "fanOutFewReads", 15);
  edit("One edit in a fan-out, another namespace", "elsewhere");
  edit("One edit in a fan-out, the same namespace", "alongside");
  edit(`One edit while ${hung} hang in another cluster`, "hung");
  const primariesOf = `${large} of ${LARGE_KB} KB (MB)`;
  compare(`Peak memory, first start, ${primariesOf}`, "firstStartMb", "its limit", "limitMb", 0.5);
  compare(`Peak memory, restart, ${primariesOf}`, "restartMb", "its limit", "limitMb", 0.5);
  return rows;
}

/** A bar for each ratio that has a target, as an SVG. */
export function chartOf(rows) {
  const shown = rows.filter(({ of, target }) => target && ["informer", "pepr"].includes(of));
  const widest = Math.max(...shown.flatMap(({ ratio, target }) => [ratio, Number(target.slice(2))]));
  const [left, scale, step] = [400, 240 / widest, 24];
  const bars = shown.map(({ title, who, ratio, of, target, met }, index) => {
    const y = 30 + index * step;
    const goal = Math.round(left + Number(target.slice(2)) * scale);
    return `<text x="${left - 8}" y="${y + 12}" text-anchor="end">${title.replace(/ \(\w+\)$/, "")}: ${who}</text>
<rect x="${left}" y="${y}" width="${(ratio * scale).toFixed(1)}" height="16" fill="${met ? "#2a7ab0" : "#c8553d"}"/>
<path d="M${goal} ${y - 2}v20" stroke="#000" stroke-width="2"/>
<text x="${Math.max(goal, left + ratio * scale).toFixed(1)}" dx="6" y="${y + 12}">${ratio.toFixed(2)} × ${of} (${target})</text>`;
  });
  const height = 40 + shown.length * step;
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 ${height}" font-family="sans-serif" font-size="12">
<rect width="820" height="${height}" fill="#fff"/>
<text x="8" y="18" font-weight="bold">Rouse as a multiple of a peer. The black mark is the target; a red bar misses it.</text>
${bars.join("\n")}
</svg>
`;
}
