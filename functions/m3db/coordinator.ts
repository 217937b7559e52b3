import { ApiError, z, type Unvalidated } from "rouse";
import { coordinatorServiceName, environmentOf } from "./names.js";
import type { Ctx, M3DBCluster } from "./resource.js";

const MAX_QUOTED = 300;

// In protobuf JSON a zero value is left out, and a shard's zero state is INITIALIZING.
const instanceSchema = z.object({
  id: z.string(),
  isolationGroup: z.string().default(""),
  hostname: z.string().default(""),
  endpoint: z.string().default(""),
  zone: z.string().default(""),
  shards: z.array(z.object({ state: z.string().default("INITIALIZING") })).default([]),
});
const placementSchema = z.object({
  instances: z
    .record(z.string(), instanceSchema)
    .default({})
    .transform(Object.values<z.output<typeof instanceSchema>>),
  replicaFactor: z.number().default(0),
  numShards: z.number().default(0),
});
const storedOptions = z.looseObject({ stagingState: z.object({ status: z.string().optional() }).nullish() });
const registrySchema = z.object({ namespaces: z.record(z.string(), storedOptions).default({}) });
const failureSchema = z.object({ kind: z.string(), message: z.string(), error: z.string() }).partial();

export type Placement = z.output<typeof placementSchema>;
export type Instance = Placement["instances"][number];
export type Registry = Map<string, z.output<typeof storedOptions>>;

export class CoordinatorError extends Error {
  constructor(
    readonly reason: "CoordinatorUnreachable" | "CoordinatorRefused" | "UnsupportedEndpoint",
    message: string,
  ) {
    super(message);
  }
}

/** Resolves to the coordinator's failure, which blocks only the step that met it. Any other error is thrown. */
export function attempt<T>(call: Promise<T>): Promise<T | CoordinatorError> {
  return call.catch((error: unknown) => (error instanceof CoordinatorError ? error : Promise.reject(error)));
}

type AnyCluster = Unvalidated<typeof M3DBCluster>;

function serviceOf(cluster: AnyCluster): { name: string; port: number } {
  const endpoint = cluster.spec.externalCoordinator?.serviceEndpoint;
  if (!endpoint) return { name: coordinatorServiceName(cluster), port: 7201 };
  const [, name, namespace = cluster.metadata.namespace, port = "80"] =
    /^([a-z][-a-z0-9]*)(?:\.([-a-z0-9]+)(?:\.svc(?:\.[-a-z0-9.]+)?)?)?(?::(\d{1,5}))?$/.exec(endpoint) ?? [];
  if (name && namespace === cluster.metadata.namespace) return { name, port: Number(port) };
  throw new CoordinatorError(
    "UnsupportedEndpoint",
    "spec.externalCoordinator.serviceEndpoint must name a Service in this namespace, as in coordinator:7201",
  );
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Explains the API server's 503. Its own text names the pod that it tried, and would change the status with each pass. */
function proxyFailure(message: string): string {
  return message.startsWith("error trying to reach service")
    ? "the API server gets no answer from its pods; they are down, or a firewall keeps the control plane from their port"
    : "no pod behind it answers";
}

/** The coordinator's HTTP API. Each method throws a `CoordinatorError` if it fails. */
export function coordinatorOf(cluster: AnyCluster, ctx: Ctx) {
  const { zone } = cluster.spec;
  const headers = { "Cluster-Environment-Name": environmentOf(cluster), ...(zone && { "Cluster-Zone-Name": zone }) };

  /** Resolves to `undefined` when the coordinator itself answers with a status in `tolerated`. */
  async function call<T>(
    method: "GET" | "POST" | "DELETE",
    route: string,
    { json, answer, tolerated = [] }: { json?: object; answer?: z.ZodType<T>; tolerated?: number[] },
  ): Promise<T | undefined> {
    const { name, port } = serviceOf(cluster);
    const unreachable = (why: string) =>
      new CoordinatorError("CoordinatorUnreachable", `Service ${name} cannot be reached: ${why.slice(0, MAX_QUOTED)}`);
    const refused = (what: string) =>
      new CoordinatorError("CoordinatorRefused", `The coordinator answered ${method} ${route} with ${what}`);
    const response = await ctx
      .service(name, { port, method, path: `/api/v1/services/m3db${route}`, headers, json })
      .catch((error: unknown) => Promise.reject(error instanceof ApiError ? unreachable(error.message) : error));
    const body = parseJson(response.text);
    if (response.ok) {
      const parsed = answer?.safeParse(body);
      if (parsed?.error) throw refused("something that is not M3's JSON");
      return parsed?.data;
    }
    const { kind, message = "", error } = failureSchema.safeParse(body).data ?? {};
    // The API server's own 404, for a missing Service, must not pass for "there is no placement".
    if (kind === "Status") throw unreachable(response.status === 503 ? proxyFailure(message) : message);
    // Nor must that of some other server, which would let pods that hold shards be scaled away.
    const foreign = method === "GET" && error === undefined;
    if (tolerated.includes(response.status) && !foreign) return undefined;
    throw refused(`HTTP ${response.status}: ${(error ?? response.text).trim().slice(0, MAX_QUOTED)}`);
  }

  return {
    /** `undefined` if there is none. */
    async placement(): Promise<Placement | undefined> {
      const answer = z.object({ placement: placementSchema });
      return (await call("GET", "/placement", { answer, tolerated: [404] }))?.placement;
    },
    initPlacement: (json: { instances: object[]; numShards: number; replicationFactor: number }) =>
      call("POST", "/placement/init", { json, tolerated: [409] }),
    add: (instances: object[]) => call("POST", "/placement", { json: { instances } }),
    remove: (instanceIds: string[]) => call("POST", "/placement/remove", { json: { instanceIds } }),
    replace: (leaving: string, candidate: object) =>
      call("POST", "/placement/replace", { json: { leavingInstanceIDs: [leaving], candidates: [candidate] } }),
    deletePlacement: () => call("DELETE", "/placement", { tolerated: [404] }),

    async namespaces(): Promise<Registry> {
      const answer = z.object({ registry: registrySchema.nullish() });
      return new Map(Object.entries((await call("GET", "/namespace", { answer }))?.registry?.namespaces ?? {}));
    },
    createNamespace: (name: string, options: object) =>
      call("POST", "/namespace", { json: { name, options }, tolerated: [409] }),
    /** True also for a coordinator too old to have the route. */
    async markReady(name: string): Promise<boolean> {
      const answer = z.object({ ready: z.boolean().default(false) });
      return (await call("POST", "/namespace/ready", { json: { name }, answer, tolerated: [404, 405] }))?.ready ?? true;
    },
    deleteNamespace: (name: string) => call("DELETE", `/namespace/${name}`, { tolerated: [404] }),
  };
}

export type Coordinator = ReturnType<typeof coordinatorOf>;
