// Which export goes on which page of the API reference. What is said of an export comes from its doc comment.

export interface Section {
  title: string;
  /** The guide that covers this topic, as its subject and its path under docs/. */
  guide?: [title: string, path: string];
  /** Names of exports, with spaces between them. */
  exports: string;
  /** The exports of this source file that no section names are listed here too, in one table. */
  tableOf?: string;
}

export interface Page {
  file: string;
  title: string;
  entryPoint: keyof typeof ENTRY_POINTS;
  /** Completes the sentence "This page covers". */
  covers: string;
  sections: Section[];
}

export const OUTPUT = "docs/reference/api";
/** The start of the index page. Its links are relative to `OUTPUT`. */
export const INTRODUCTION = "infra/build/reference/introduction.txt";

export const ENTRY_POINTS = {
  rouse: "shared/index.ts",
  "rouse/testing": "infra/testing/index.ts",
  "rouse/fleet": "shared/fleet/index.ts",
  "rouse/relay": "infra/clouds/relay.ts",
};

/** The members of these types get a heading each, under the name of the variable that usually holds one. */
export const RECEIVERS: Record<string, string> = {
  Context: "ctx",
  Harness: "rouse",
  Kind: "kind",
  Sandbox: "sandbox",
  field: "field",
};

/** Better names for parameters, by position. One that is destructured is otherwise called `options`. */
export const PARAMETER_NAMES: Record<string, Record<number, string>> = {
  checkConvergence: { 0: "options" },
  contactOf: { 0: "member" },
  defineController: { 0: "options" },
  holdBack: { 0: "manifest" },
  lastContactOf: { 0: "report" },
  removeForeignEntries: { 2: "entries" },
  removeFromFleet: { 2: "options" },
  runOperation: { 1: "primary" },
  setPodBehavior: { 1: "pod" },
};

/** Parameters that take an object which the caller already has. Their fields are not options. */
export const PASSED_ALONG = ["ctx", "transport", "secret", "object", "member"];

/** Exported types that Rouse fills in or that Kubernetes defines. The fields of any other are options. */
export const RESULT_TYPES = `AdmissionContext ApiError Condition Controller KubeObject OperationResult ReconcileError
  ReplayedPass RolloutStep RunOnceResult ServiceResponse SetOutcome StatefulSetHealth Transcript ValidationContext
  Waiting fleetStatus`.split(/\s+/);

/** Entries whose fields are not listed, since their comment describes them or says where they are listed. */
export const UNLISTED = `AnyKind CustomResource FleetOptions.rollout Harness.clock Harness.hints
  Transcript.receiptObject checkConvergence.cluster defineResource.versions.columns defineResource.versions.scale
  fileImports fleetKinds rolloutSpec.stages.selector startSandbox.nodes`.split(/\s+/);

/** Types that are not exported and not spelled out. The comment of each field that has one describes it. */
export const OPAQUE_TYPES = "Call LiveMetadata Log ManifestMetadata Resource TranscriptEntry Transport".split(" ");

const pattern = (title: string, page: string, exports: string): Section => ({
  title,
  guide: ["this pattern", `guides/patterns/${page}.md`],
  exports,
});

const CONTROLLERS: Section["guide"] = ["writing controllers", "guides/writing-controllers.md"];

export const PAGES: Page[] = [
  {
    file: "resources.md",
    title: "Resources",
    entryPoint: "rouse",
    covers: "how to define a custom resource, from which Rouse generates the types and the CRD",
    sections: [
      {
        title: "Defining a resource",
        guide: ["versions", "guides/versions.md"],
        exports: "defineResource CustomResource",
      },
      { title: "Schemas", exports: "z field" },
    ],
  },
  {
    file: "kinds.md",
    title: "Kinds",
    entryPoint: "rouse",
    covers: "the values that stand for Kubernetes kinds, and the types of their objects",
    sections: [
      { title: "Built-in kinds", exports: "", tableOf: "shared/kube/builtin-kinds.ts" },
      { title: "Using a kind", exports: "Kind AnyKind" },
      { title: "Other kinds", guide: ["sets of children", "guides/sets.md"], exports: "defineKind kindsIn allKinds" },
      { title: "Types of objects", exports: "Live Manifest PlainManifest KubeObject LabelSelector Wire" },
    ],
  },
  {
    file: "controllers.md",
    title: "Controllers",
    entryPoint: "rouse",
    covers: "`defineController` with all of its options, the admission hooks, and errors",
    sections: [
      { title: "Defining a controller", guide: CONTROLLERS, exports: "defineController Controller Unvalidated" },
      {
        title: "Admission hooks",
        guide: ["admission", "guides/admission.md"],
        exports: "AdmissionContext ValidationContext Submitted",
      },
      { title: "Errors", exports: "ReconcileError ApiError" },
    ],
  },
  {
    file: "context.md",
    title: "The context",
    entryPoint: "rouse",
    covers: "`ctx`, through which a controller reads, writes, sets conditions and asks to run again",
    sections: [
      { title: "Members of ctx", guide: CONTROLLERS, exports: "Context" },
      { title: "Related types", exports: "Condition Waiting SetOutcome JsonPatchOperation ServiceResponse" },
    ],
  },
  {
    file: "helpers.md",
    title: "Helpers",
    entryPoint: "rouse",
    covers: "small functions for labels, Secrets, durations, quantities and readiness",
    sections: [
      { title: "Objects", exports: "isControlledBy labelValue originalUid secretText" },
      { title: "Times and quantities", exports: "timestamp parseDuration parseDurationNanos parseQuantity" },
      { title: "Conditions", exports: "isRolledOut podRefusal reportSpec" },
    ],
  },
  {
    file: "patterns.md",
    title: "Patterns",
    entryPoint: "rouse",
    covers: "functions for tasks that many operators share, such as rollouts and one-off Jobs",
    sections: [
      pattern("Holding back an update", "update-strategy", "holdBack HoldBackOptions"),
      pattern(
        "Updating StatefulSets in turn",
        "gated-rollout",
        "advanceRollout RolloutMember RolloutStep statefulSetHealth StatefulSetHealth matchesTemplate templateDigest",
      ),
      pattern("Restarting pods when an input changes", "roll-on-change", "rollOnChange readPodInputs PodInput"),
      pattern("Running a Job once", "run-once", "runOnce RunOnceOptions RunOnceResult"),
      pattern(
        "Polling an external operation",
        "operation",
        "runOperation OperationOptions OperationProgress OperationResult operationRecord",
      ),
      pattern("Placing pods", "topology", "placementFor Placement"),
      pattern("Merging a user's template", "overlay", "overlay OverlayOptions"),
      pattern("Protecting a shared object", "shared-reference", "holdReference syncReferences SharedReference"),
      pattern("Removing another manager's entries", "foreign-entries", "removeForeignEntries ForeignEntries"),
    ],
  },
  {
    file: "testing.md",
    title: "Testing",
    entryPoint: "rouse/testing",
    covers: "the tools that test a controller on a real API server, under faults, or from a recording",
    sections: [
      {
        title: "Running a controller in a test",
        guide: ["testing", "guides/testing.md"],
        exports: "startHarness HarnessOptions Harness conditionOf eventually fileImports",
      },
      { title: "Starting a cluster", guide: ["the sandbox", "reference/sandbox.md"], exports: "startSandbox Sandbox" },
      {
        title: "Simulating pods and nodes",
        exports: "imageThat setPodBehavior addNode setNodeReady removeNode exposeService",
      },
      { title: "Injecting faults", guide: ["the checker", "guides/checker.md"], exports: "checkConvergence" },
      { title: "Recording and replaying", exports: "recordPass replayPass ReplayedPass Transcript" },
    ],
  },
  {
    file: "fleet.md",
    title: "Fleet",
    entryPoint: "rouse/fleet",
    covers: "what a controller needs in order to send manifests from one cluster, the *hub*, to its *member* clusters",
    sections: [
      pattern("Rolling out to members", "fleet", "rollOutToFleet FleetOptions removeFromFleet fleetKinds"),
      { title: "Schemas for your resource", exports: "memberSelector rolloutSpec fleetStatus" },
      {
        title: "The fleet's kinds",
        guide: ["fleets", "guides/fleet/README.md"],
        exports: "FleetApp Member MemberReport Parcel",
      },
      { title: "Helpers", exports: "selectsMember checkManifests contactOf lastContactOf" },
      { title: "Names", exports: "hubNamespaceOf MEMBER_OBJECT SECRETS_NAMESPACE PARCELS_NAMESPACE CARRIER_LABEL" },
    ],
  },
  {
    file: "relay.md",
    title: "Relay",
    entryPoint: "rouse/relay",
    covers: "how to serve built functions from an HTTP server of your own",
    sections: [{ title: "Serving functions", guide: ["the relay", "guides/relay.md"], exports: "createRelayApp" }],
  },
];
