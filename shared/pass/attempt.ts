import type { Controller } from "../author/controller.js";
import { misuse } from "../author/errors.js";
import { ApiError } from "../kube/errors.js";
import { objectKey, outlivesWrite, type KubeObject } from "../kube/object.js";
import { apiVersionOf, succeeded, type Call, type Reply, type Transport } from "../kube/transport.js";
import type { Source } from "../protocol/description.js";
import type { Hint } from "../protocol/hint.js";
import { managerOf } from "../protocol/identity.js";
import { reaches, refusalOf, sameResource, type Place } from "../protocol/permission.js";
import type { Log } from "../runtime/log.js";
import type { ConditionDraft } from "./conditions.js";
import type { EventDraft } from "./events.js";
import { Recorder } from "./recorder.js";

/** All that one attempt at a pass depends on, besides its reads and steps. It is plain data. */
export interface PassInput {
  hint: Hint;
  primary: KubeObject;
  /** No restart may be asked for. */
  last: boolean;
  now: number;
  /** Secret: generated passwords derive from it. */
  seed: string;
}

/** What the host lends a pass. */
export interface PassHost {
  transport: Transport;
  /** Where `ctx.config` is parsed from. */
  settings: Readonly<Record<string, string | undefined>>;
  log: Log;
  /** Aborts when the controller's code must stop, in time for the pass to be answered. */
  signal: AbortSignal;
  /** Runs an outside effect, or stands in for it. The effect's result is JSON. Without this, it is simply run. */
  step?: (name: string, effect: () => Promise<unknown>) => Promise<unknown>;
}

export interface Target {
  source: Source;
  namespace: string | undefined;
  name: string;
}

export function targetKey({ source, namespace, name }: Target): string {
  return `${source.resource.group}/${source.resource.plural}/${objectKey({ namespace, name })}`;
}

/** The state of one attempt at a pass. */
export class Attempt {
  readonly recorder: Recorder;
  /** The primary's namespace. */
  readonly namespace: string | undefined;
  readonly manager: string;
  /** As read, and advanced only by this pass's own guarded writes. `undefined` once one of them has removed it. */
  primary: KubeObject | undefined;
  /** The last version read of each object that might be a child; `undefined` where it was absent. */
  readonly children = new Map<string, KubeObject | undefined>();
  readonly kept = new Set<string>();
  readonly conditions = new Map<string, ConditionDraft>();
  readonly events: EventDraft[] = [];
  wakeAt = Infinity;
  /** The condition of the first `ctx.wait`. */
  waitingFor: string | undefined;
  hadOutsideEffect = false;
  /** Set even if the controller catches the error. */
  conflict: ApiError | undefined;

  constructor(
    readonly controller: Controller,
    readonly input: PassInput,
    readonly host: PassHost,
  ) {
    this.recorder = new Recorder(input.primary.metadata.uid);
    this.namespace = input.primary.metadata.namespace;
    this.manager = managerOf(controller.name);
    this.primary = input.primary;
  }

  readonly transport: Transport = {
    call: async (call) => {
      const refusal = refusalOf(this.controller.description, this.input.primary.metadata, call);
      if (refusal) throw misuse(refusal);
      this.host.signal.throwIfAborted();
      return this.host.transport.call(call, this.host.signal);
    },
  };

  /** Makes a guarded write. A 409, or a 404 for what was just read, means that the pass saw a state that has passed. */
  async write(call: Call): Promise<KubeObject> {
    const reply = await this.transport.call(call);
    if (!succeeded(reply)) throw this.refused(call, reply);
    return reply.body as KubeObject; // A successful create, apply or patch returns the object.
  }

  refused(call: Call, reply: Reply): ApiError {
    const error = new ApiError(call, reply);
    if (reply.code === 409 || (call.verb === "patch" && error.reason === "NotFound")) this.conflict ??= error;
    return error;
  }

  /** Notes what a write of this pass left behind, so that it triggers nothing. */
  wrote(target: Target, result: KubeObject | undefined): void {
    const object = result && outlivesWrite(result) ? result : undefined;
    const { source, namespace = "", name } = target;
    const others = this.controller.description.sources.filter(
      (other) =>
        other !== source && sameResource(other.resource, source.resource) && reaches(other, this.namespace, target),
    );
    this.recorder.wrote(source, others, { namespace, name }, object);
    this.remember(target, object);
  }

  remember(target: Target, object: KubeObject | undefined): void {
    if (this.sourcesOf(target.source).some(({ verbs }) => verbs.includes("apply"))) {
      this.children.set(targetKey(target), object);
    }
  }

  sourcesOf(kind: { kind: string } & ({ apiVersion: string } | Pick<Source, "resource">)): Source[] {
    const apiVersion = "apiVersion" in kind ? kind.apiVersion : apiVersionOf(kind.resource);
    return this.controller.description.sources.filter(
      (source) => source.kind === kind.kind && apiVersionOf(source.resource) === apiVersion,
    );
  }

  get primaryPlace(): Required<Pick<Place, "name">> & Place {
    return { namespace: this.namespace, name: this.input.primary.metadata.name };
  }
}
