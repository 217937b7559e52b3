import { randomBytes } from "node:crypto";
import type { Controller } from "../../shared/author/controller.js";
import type { Delivery } from "../../shared/delivery/delivery.js";
import { Namespace } from "../../shared/kube/builtin-kinds.js";
import { mayWrite, type Call, type Connection, type Reply, type Transport } from "../../shared/kube/transport.js";
import { hostFunction, type HostedFunction } from "../../shared/pass/hosted.js";
import { CHECK_INS } from "../../shared/protocol/check-in.js";
import type { Hint } from "../../shared/protocol/hint.js";
import { sameResource } from "../../shared/protocol/permission.js";
import { systemClock } from "../../shared/runtime/clock.js";
import { logTo, type Log, type LogFields, type LogLevel } from "../../shared/runtime/log.js";
import { messageOf } from "../../shared/runtime/text.js";
import { MetricStore } from "../../shared/telemetry/prometheus.js";
import { authorsLines } from "../build/authors-line.js";
import { startForwarder, type Forwarder, type ForwarderStats } from "../forwarder/forwarder.js";
import type { Tuning } from "../forwarder/tuning.js";
import { servesHooks } from "../install/hooks.js";
import { INSTALL } from "../install/names.js";
import type { Grant, Identity } from "../install/rbac.js";
import type { Hooks } from "../webhook/hooks.js";
import { TestClient } from "./client.js";
import {
  connectAs,
  createAccount,
  grantTo,
  harnessGrants,
  installCrdsOf,
  servedBy,
  type ClusterAddress,
} from "./cluster.js";
import { eventually } from "./eventually.js";
import { failingPasses } from "./failing-passes.js";
import { MovableClock } from "./movable-clock.js";
import { sparedOwnerCheck } from "./owner-check.js";
import { checkReceipts } from "./settled.js";
import { WIRINGS, type DeliveryName, type Wiring } from "./wiring.js";

/** The options of `startHarness`. */
export interface HarnessOptions {
  /**
   * The cluster to use. Give a `Sandbox`, or only its address and credentials, which are strings that you can pass to
   * tests in other processes.
   *
   * @example
   * const { server, caData, adminToken, refreshGarbageCollector } = sandbox;
   * await startHarness({ cluster: { server, caData, adminToken, refreshGarbageCollector }, controllers: website });
   */
  cluster: ClusterAddress;
  /** The controller or controllers to run, as the function's `index.ts` exports them. */
  controllers: Controller | readonly Controller[];
  /**
   * The way that hints reach the function. The default is `local`. For `sqs`, install the package `fauxqs`, which
   * emulates the queue.
   *
   * @example
   * await startHarness({ cluster: sandbox, controllers: website, delivery: "relay" });
   */
  delivery?: DeliveryName;
  /**
   * The environment variables from which `ctx.config` is read. By default there are none.
   *
   * @example
   * await startHarness({ cluster: sandbox, controllers: website, settings: { DOMAIN: "example.com" } });
   */
  settings?: Record<string, string>;
  /**
   * Whether to install the controllers' CRDs. The default is `true`. Pass `false` if they are already installed, or if
   * the test needs them to be missing.
   *
   * @example
   * await startHarness({ cluster: sandbox, controllers: website, installCrds: false });
   */
  installCrds?: boolean;
  /**
   * With `true`, the API server calls the hooks `default` and `validate` for writes in the harness's namespace. For a
   * cluster-scoped primary, it calls them for every object that matches the controller's `for`. The default is `false`,
   * so only passes run the hooks. Versions are converted either way.
   *
   * @example
   * await startHarness({ cluster: sandbox, controllers: website, admission: true });
   */
  admission?: boolean;
  /**
   * Whether to start the controllers at once. The default is `true`. Pass `false` to prepare the cluster first.
   *
   * @example
   * const rouse = await startHarness({ cluster: sandbox, controllers: website, start: false });
   * await rouse.create(ConfigMap, { metadata: { name: "theme" } });
   * await rouse.start();
   */
  start?: boolean;
  /**
   * How long one pass may take, in milliseconds. The default is 30 seconds.
   *
   * @example
   * await startHarness({ cluster: sandbox, controllers: website, timeoutMs: 2000 });
   */
  timeoutMs?: number;
  /** @internal */
  tuning?: Partial<Tuning>;
  /** @internal Grants the function its rights in every namespace, as an install for the whole cluster does. */
  clusterWide?: boolean;
  /** @internal Limits the function's run-time kinds to these namespaces, as its host can. */
  confinedTo?: readonly string[];
  /** @internal Stands in for the delivery. */
  wire?: (...given: Parameters<(typeof WIRINGS)[DeliveryName]>) => Promise<OwnWiring>;
}

/** A delivery that runs passes of its own, which the forwarder cannot know of, says when it does. */
type OwnWiring = Wiring & { busy?(): boolean };

/** Sees each call that a pass makes, and may hold it, change the cluster first, or answer in the server's place. */
export type Interceptor = (call: Call, proceed: () => Promise<Reply>) => Promise<Reply>;

const QUIET_MS = 150;
/** Tests edit far faster than people do. */
const TEST_TUNING: Partial<Tuning> = { settleMs: 100, probeMs: 500, rateLimits: [{ burst: 40, everyMs: 100 }] };

const IDENTITIES = ["forwarder", "function"] as const;

const grantsOf = (fn: HostedFunction, identity: Identity, options: HarnessOptions, namespace: string): Grant[] =>
  harnessGrants([fn.description], [identity], namespace, options.clusterWide);

/**
 * The value that `startHarness` returns. It runs a forwarder and your controllers, and has methods that read and write
 * the cluster as its administrator. Those methods use the harness's namespace unless you give another.
 *
 * In the objects that they return, `status.receipts` is not enumerable, so comparing or copying a whole status leaves
 * it out.
 */
export class Harness extends TestClient {
  /**
   * The clock of the forwarder and the function. `clock.now()` returns its time in milliseconds, which is the real time
   * plus whatever `rouse.advance` has added.
   */
  readonly clock = new MovableClock();
  /**
   * Every hint that was sent. Each has the `controller`, the primary's `namespace` and `name`, and a `cause`. Empty the
   * array to count from that point.
   */
  readonly hints: Hint[] = [];
  /**
   * Every request that a pass made. Each has a `verb`, and where they apply a `resource`, `namespace`, `name` and
   * `body`. Empty the array to count from that point.
   */
  readonly calls: Call[] = [];
  /** Every line that the forwarder and the function logged. */
  readonly logs: {
    /** The level of the line. */
    level: LogLevel;
    /** The message of the line. */
    message: string;
    /** The fields that were logged with the message. */
    fields: LogFields;
  }[] = [];
  /**
   * Set this to a function in order to see each request that a pass makes. The function may delay the request, change
   * the cluster first, or answer in place of the API server. `proceed` sends the request.
   *
   * @example
   * rouse.intercept = async (call, proceed) => (call.verb === "apply" ? { code: 503, body: {} } : proceed());
   */
  intercept: Interceptor | undefined;
  readonly #log = logTo((level, message, fields = {}) => this.logs.push({ level, message, fields }));
  readonly #metrics = new MetricStore("forwarder", this.#log);
  readonly #options: HarnessOptions;
  readonly #connections: Record<"admin" | "forwarder" | "function", Connection>;
  #fn: HostedFunction;
  #running: { forwarder: Forwarder; wiring: OwnWiring } | undefined;
  /** The last ones to be served. They stay published while the harness is stopped. */
  #hooks: Hooks | undefined;

  /** @internal Use `startHarness`. */
  constructor(
    options: HarnessOptions,
    namespace: string,
    fn: HostedFunction,
    connections: Record<"admin" | "forwarder" | "function", Connection>,
  ) {
    super(connections.admin, namespace);
    this.#options = options;
    this.#connections = connections;
    this.#fn = fn;
  }

  /** The entries of `rouse.calls` that could change something. */
  get writes(): Call[] {
    return this.calls.filter(mayWrite);
  }

  /**
   * The metrics of the passes so far, your own among them, in the Prometheus text format.
   *
   * @example
   * const sent = rouse.metrics.split("\n").find((line) => line.startsWith("emails_sent_total"));
   */
  get metrics(): string {
    return this.#metrics.text();
  }

  /** @internal */
  get stats(): ForwarderStats | undefined {
    return this.#running?.forwarder.stats();
  }

  /** @internal No hint is due or unanswered. */
  get idle(): boolean {
    return this.stats?.busy === 0 && !this.#running?.wiring.busy?.();
  }

  /** @internal */
  get settings(): Record<string, string> {
    return this.#options.settings ?? {};
  }

  /**
   * Starts the forwarder and the function, after stopping them if they are running. If you pass controllers as
   * `deploy`, they run from now on, as after a deploy of new code, with their own CRDs and RBAC rules.
   *
   * @example
   * await rouse.start(defineController({ name: "website", for: Website, owns: [Deployment, Service], reconcile }));
   */
  async start(deploy?: HarnessOptions["controllers"]): Promise<void> {
    await this.stop();
    if (deploy) await this.#deploy(hostFunction("test", deploy, randomBytes(6).toString("hex"), authorsLines));
    const { delivery: name = "local", settings = {}, timeoutMs, tuning, wire = WIRINGS[name] } = this.#options;
    const [log, telemetry] = [this.#log, { meter: this.#metrics.meter }];
    const transport: Transport = {
      call: (call, signal) => {
        const proceed = (): Promise<Reply> => this.#connections.function.call(call, signal);
        // The answer to a check-in is no call of a pass.
        if (signal?.aborted || ("resource" in call && sameResource(call.resource, CHECK_INS))) return proceed();
        this.calls.push(call);
        return this.intercept ? this.intercept(call, proceed) : proceed();
      },
    };
    // Moving the clock brings wake-ups nearer, but does not use up the time of a pass under way.
    const clock = { now: () => this.clock.now(), after: systemClock.after };
    const wiring = await wire(this.#fn, "test", { transport, settings, log, telemetry, clock, timeoutMs });
    const send: Delivery["send"] = (hint, signal, briefing) => {
      this.hints.push(hint);
      return wiring.delivery.send(hint, signal, briefing);
    };
    await this.#serveHooks(wiring.delivery, log).catch(async (error: unknown) => {
      await wiring.stop();
      throw error;
    });
    const forwarder = startForwarder({
      cluster: "test",
      connection: this.#connections.forwarder,
      functions: [{ description: this.#fn.description, delivery: { ...wiring.delivery, send } }],
      namespaces: servedBy([this.#fn.description], this.namespace),
      installNamespace: this.namespace,
      clock: this.clock,
      tuning: { ...TEST_TUNING, ...tuning },
      log,
    });
    this.#running = { forwarder, wiring };
    // A test may stop it from within the first pass, before this has seen the watches.
    await eventually(
      "the forwarder's watches",
      () => forwarder.stats().synced || this.#running?.forwarder !== forwarder,
    );
  }

  /**
   * Stops the forwarder and the function at once, as a crash would. The API server goes on calling the webhooks, and
   * gets no answer.
   *
   * @example
   * await rouse.stop();
   * await rouse.delete(Deployment, "blog");
   * await rouse.start();
   * await rouse.until(Deployment, "blog");
   */
  async stop(): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    await Promise.all([running?.forwarder.stop(), running?.wiring.stop(), this.#hooks?.stop()]);
  }

  /**
   * Waits until no pass is due or running, and the last pass over every primary has seen the cluster as it is now. It
   * cannot know that Kubernetes has more to do, such as starting a pod, so use `rouse.until` for that.
   *
   * @example
   * await rouse.patch(Deployment, "blog", { spec: { replicas: 5 } });
   * await rouse.settle();
   * const repaired = await rouse.get(Deployment, "blog");
   */
  async settle(): Promise<void> {
    let quiet: { since: number; hints: number } | undefined;
    await this.waitFor("the controllers to settle", async () => {
      const before = quiet;
      quiet = undefined;
      if (!this.idle) throw new Error(this.stats ? "hints are still due or unanswered" : "the harness is stopped");
      const hints = this.hints.length;
      const since = before?.hints === hints ? before.since : undefined;
      const over = since !== undefined && Date.now() - since >= QUIET_MS;
      if (since === undefined || over) await checkReceipts(this, this.#fn, this.settings);
      quiet = { since: since ?? Date.now(), hints };
      return over && this.hints.length === hints && this.idle;
    });
  }

  /**
   * Settles, moves the clock of the forwarder and the function forward by `ms` milliseconds, and settles again. Use it
   * to test timers and retries. The clock of Kubernetes does not move.
   *
   * @example
   * await rouse.advance(10 * 60_000);
   */
  async advance(ms: number): Promise<void> {
    await this.settle();
    this.clock.advance(ms);
    await this.settle();
  }

  /**
   * Stops the harness, removes its webhooks and closes its connections. The namespace stays until the sandbox stops.
   *
   * @example
   * await rouse.close();
   */
  async close(): Promise<void> {
    await this.stop();
    await this.#hooks?.withdraw();
    this.#hooks = undefined;
    for (const connection of Object.values(this.#connections)) connection.close();
  }

  /** @internal What a test waits for in vain is most often the work of a pass that failed. */
  protected override async waitFor<T>(what: string, check: () => Promise<T>, timeoutMs?: number): Promise<T> {
    try {
      return await super.waitFor(what, check, timeoutMs);
    } catch (cause) {
      throw new Error([messageOf(cause), ...failingPasses(this.logs)].join("\n"), { cause });
    }
  }

  async #serveHooks(delivery: Delivery, log: Log): Promise<void> {
    const { description } = this.#fn;
    const { admission } = this.#options;
    await this.#hooks?.withdraw();
    this.#hooks = undefined;
    if (!servesHooks({ descriptions: [description], admission })) return;
    const { startHooks } = await import("../webhook/hooks.js");
    this.#hooks = await startHooks({
      connection: this.#connections.admin,
      cluster: "test",
      functions: [{ description, delivery }],
      admission,
      // Hooks for a built-in kind spare the install's namespace, so here that cannot be the harness's own.
      namespace: INSTALL.namespace,
      served: [this.namespace],
      route: { via: "url", name: `rouse-${this.namespace}` },
      listen: { host: "127.0.0.1", port: 0 },
      log,
    });
  }

  async #deploy(fn: HostedFunction): Promise<void> {
    if (this.#options.installCrds ?? true) await installCrdsOf(fn, this.#options.cluster);
    for (const identity of IDENTITIES) {
      const grants = (of: HostedFunction) => grantsOf(of, identity, this.#options, this.namespace);
      await grantTo(this, `rouse-${identity}`, grants(fn), grants(this.#fn));
    }
    this.#fn = fn;
  }
}

/**
 * Runs controllers on a test cluster, under the RBAC rules that Rouse generates for them, and returns a `Harness`. It
 * installs their CRDs and creates a namespace for the test. Several harnesses can share one sandbox, unless their
 * primaries are cluster-scoped or in a fixed namespace.
 *
 * @example
 * const rouse = await startHarness({ cluster: sandbox, controllers: website });
 * await rouse.create(Website, { metadata: { name: "blog" }, spec: { image: "nginx:1.29" } });
 * await rouse.until(Website, "blog", (site) => conditionOf(site, "Ready")?.status === "True");
 * await rouse.close();
 */
export async function startHarness(options: HarnessOptions): Promise<Harness> {
  const { cluster, delivery = "local", installCrds = true, start = true } = options;
  if (!Object.hasOwn(WIRINGS, delivery))
    throw new Error(`there is no delivery ${JSON.stringify(delivery)}; choose from ${Object.keys(WIRINGS).join(", ")}`);
  const whole = hostFunction("test", options.controllers, "test", authorsLines);
  const fn = (options.confinedTo && whole.confinedTo?.(options.confinedTo)) ?? whole;
  const admin = connectAs(cluster, cluster.adminToken);
  const client = new TestClient(admin, `test-${randomBytes(4).toString("hex")}`);
  if (installCrds) await installCrdsOf(fn, cluster);
  await client.create(Namespace, { metadata: { name: client.namespace } });
  const account = async (identity: Identity): Promise<Connection> =>
    connectAs(
      cluster,
      await createAccount(client, `rouse-${identity}`, grantsOf(fn, identity, options, client.namespace)),
    );
  const [forwarder, fnConnection] = await Promise.all([account("forwarder"), account("function")]);
  const spared = sparedOwnerCheck(fnConnection, client, "rouse-function");
  const harness = new Harness(options, client.namespace, fn, { admin, forwarder, function: spared });
  if (start) await harness.start();
  return harness;
}
