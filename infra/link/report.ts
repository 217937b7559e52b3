// Keeps the status of the member's MemberReport: which cluster it is, its heartbeat and its facts.
import type { MemberFacts, MemberReport } from "../../shared/fleet/member.js";
import { LINK_MANAGER, MEMBER_OBJECT, memberOfNamespace, REPORTS } from "../../shared/fleet/names.js";
import type { Live } from "../../shared/kube/kind.js";
import { asJson, mergePatch } from "../../shared/runtime/json.js";
import type { Mirror } from "./mirror.js";
import type { Runtime } from "./runtime.js";

export type LiveReport = Live<typeof MemberReport>;
type Status = NonNullable<LiveReport["status"]>;

/** The hub takes only the writes of `LINK_MANAGER` for contact, so a refused cluster cannot make a member look alive. */
const REFUSED_MANAGER = "rouse-link-refused";
/** A refused cluster counts as gone after missing this many heartbeats, as a member does. */
const MISSED_HEARTBEATS = 8;
/** A change of the facts costs the hub a pass, so it is reported only if it lasts this long, or for one heartbeat. */
const SETTLE_MS = 15_000;
const LOOK_EVERY_MS = 5000;

export interface Sample {
  facts: MemberFacts;
  /** The forwarder has listed everything, so the facts are fit to be the first that the hub sees. */
  complete: boolean;
}

const ownerOf = ({ spec, status }: LiveReport): string | undefined => spec.clusterId ?? status?.clusterId;

export class Report {
  #beatAt = -Infinity;
  #factsAt = -Infinity;
  #factsDifferSince: number | undefined;
  #rival = { heartbeat: "", since: 0 };

  constructor(
    private readonly runtime: Runtime,
    private readonly mirror: Mirror<LiveReport>,
    /** The uid of this cluster's `kube-system`. */
    private readonly clusterId: string,
    private readonly around: { sample(reported: MemberFacts | undefined): Sample; written(): void },
  ) {}

  /** The hub can be seen, and takes this cluster for the member. */
  get accepted(): boolean {
    const report = this.mirror.get(MEMBER_OBJECT);
    return this.mirror.current && report !== undefined && ownerOf(report) === this.clusterId;
  }

  /** Writes what is due, and gives the time until it should be called again. */
  async sync(): Promise<number | undefined> {
    const { complaints, namespace, log } = this.runtime;
    const report = this.mirror.get(MEMBER_OBJECT);
    if (!this.mirror.current) return undefined;
    if (!report) return void complaints.hubRefuses(`the hub has no MemberReport in ${namespace}`);
    const beatMs = report.spec.heartbeatSeconds * 1000;
    const owner = ownerOf(report) ?? this.clusterId;
    if (owner === this.clusterId) {
      if (complaints.end("second")) log.info("the hub now takes this cluster for the member");
      await this.#report(report, beatMs);
    } else await this.#standDown(report, owner, beatMs);
    const untilBeat = beatMs - this.#since(this.#beatAt);
    return Math.min(LOOK_EVERY_MS, untilBeat > 0 ? untilBeat : beatMs);
  }

  /** A clock that was set back makes any time count as long ago, so that no heartbeat waits for it to catch up. */
  #since(time: number): number {
    const elapsed = this.runtime.clock.now() - time;
    return elapsed < 0 ? Infinity : elapsed;
  }

  async #report(report: LiveReport, beatMs: number): Promise<void> {
    const { spec, status = {} } = report;
    const facts = this.#factsFor(status, beatMs);
    const next: Status = { ...status, clusterId: this.clusterId, facts, returned: spec.silentSince ?? status.returned };
    if (status.refusedClusterId === this.clusterId || this.#rivalHasGone(status, beatMs))
      next.refusedClusterId = next.refusedHeartbeat = undefined;
    if (this.#since(this.#beatAt) < beatMs && !mergePatch(status, next)) return;
    await this.#write(report, { ...next, heartbeat: this.#newHeartbeat() }, LINK_MANAGER);
    if (facts === status.facts) return;
    this.#factsAt = this.runtime.clock.now();
    this.#factsDifferSince = undefined;
  }

  /** The hub's own facts, unless it is time to replace them. */
  #factsFor({ facts: reported, clusterId }: Status, beatMs: number): MemberFacts | undefined {
    const ours = clusterId === this.clusterId ? reported : undefined;
    const { facts, complete } = this.around.sample(ours);
    if (ours && !mergePatch(ours, asJson(facts))) {
      this.#factsDifferSince = undefined;
      return ours;
    }
    this.#factsDifferSince ??= this.runtime.clock.now();
    const lasted = this.#since(this.#factsDifferSince) >= Math.min(SETTLE_MS, beatMs);
    const isDue = ours ? lasted && this.#since(this.#factsAt) >= beatMs : lasted || complete;
    return isDue ? asJson(facts) : ours;
  }

  #rivalHasGone({ refusedClusterId, refusedHeartbeat }: Status, beatMs: number): boolean {
    const heartbeat = `${refusedClusterId} ${refusedHeartbeat}`;
    if (heartbeat !== this.#rival.heartbeat) this.#rival = { heartbeat, since: this.runtime.clock.now() };
    return this.#since(this.#rival.since) >= MISSED_HEARTBEATS * beatMs;
  }

  async #standDown(report: LiveReport, owner: string, beatMs: number): Promise<void> {
    const { complaints, namespace } = this.runtime;
    const { status = {} } = report;
    complaints.raise("second", "the hub knows another cluster as this member, so nothing is copied or reported", {
      member: owner,
      thisCluster: this.clusterId,
      fix: `if this cluster replaces that one, run "rouse fleet join ${memberOfNamespace(namespace)} --rebuilt" at the hub`,
    });
    const shown = status.refusedClusterId;
    // Two refused clusters must not take turns, as each turn would cost the hub a pass.
    const isDue =
      shown === this.clusterId ? this.#since(this.#beatAt) >= beatMs : !shown || this.#rivalHasGone(status, beatMs);
    if (!isDue) return;
    const refused = { refusedClusterId: this.clusterId, refusedHeartbeat: this.#newHeartbeat() };
    await this.#write(report, { ...status, ...refused }, REFUSED_MANAGER);
  }

  #newHeartbeat(): string {
    return this.runtime.random().toString(36).slice(2, 12);
  }

  /** It is guarded by version, so of two clusters that claim a member at once, only one succeeds. */
  async #write(report: LiveReport, status: Status, manager: string): Promise<void> {
    const { hub, clock } = this.runtime;
    const { namespace, name, resourceVersion } = report.metadata;
    const body = { metadata: { resourceVersion }, status: mergePatch(report.status ?? {}, status) };
    const call = { verb: "patch", resource: REPORTS, namespace, name, subresource: "status", manager, body } as const;
    const startedAt = clock.now();
    const written = await hub.ask<LiveReport>(call);
    this.#beatAt = startedAt;
    this.mirror.wrote(report, written);
    this.around.written();
  }
}
