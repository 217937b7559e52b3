// The last step of an attempt: store the status, and find a home for the receipt.
import { storedConditions, timestamp } from "../kube/conditions.js";
import { ApiError, causeOf, isAbsent } from "../kube/errors.js";
import { statusOf, type KubeObject } from "../kube/object.js";
import { succeeded, type Call, type Reply } from "../kube/transport.js";
import { digest, fingerprint, UNSURE } from "../protocol/fingerprint.js";
import { authorshipAnnotation, managerOf } from "../protocol/identity.js";
import {
  failuresOf,
  newest,
  receiptObjectName,
  receiptText,
  storedReceipts,
  type Home,
  type Refusal,
  type StoredReceipt,
} from "../protocol/receipt-homes.js";
import { formatReceipt, receiptAnnotation, retryDelay, type Receipt } from "../protocol/receipt.js";
import { readPath } from "../runtime/json-path.js";
import { isRecord } from "../runtime/json.js";
import { hasUnattributedConditions } from "./authorship.js";
import type { Closing, Outcome, PassInput } from "./decision.js";
import { recordEvents, type EventDraft } from "./events.js";
import type { Frame } from "./frame.js";
import { commitAside, NO_RECEIPT_OBJECTS, receiptObjectWrite } from "./receipt-object.js";

/** A step ends the attempt with one of these, or leaves the receipt to the next step with `undefined`. */
type Ending = Outcome | "restart" | undefined;

const ALTERED = "each write to the primary changes it in some other way too, as a mutating webhook would";

const isDenial = ({ code }: Reply): boolean => [400, 403, 413, 422].includes(code);

/** The API server says in two ways that a name now belongs to another object. A policy's refusal can use the same words. */
const mayBeReplaced = (reply: Reply): boolean =>
  [409, 422].includes(reply.code) && /metadata\.uid: Invalid value|UID in precondition/.test(causeOf(reply));

class Commit {
  readonly #receipt: Receipt;
  /** The receipts that this one must supersede. */
  readonly #seen: Pick<StoredReceipt, "home" | "id" | "over" | "v">[];
  /** The primary as the last closing write returned it. */
  #primary: KubeObject;
  #resourceVersion: string;
  #refusal: Refusal | undefined;
  #statusError: string | undefined;
  /** Why no Receipt object took the receipt. */
  #objectProblem = NO_RECEIPT_OBJECTS;

  constructor(
    private readonly frame: Frame,
    private readonly input: PassInput,
    private readonly closing: Closing,
  ) {
    this.#receipt = { ...closing.receipt };
    this.#seen = storedReceipts(input.primary, frame.controller.name, input.receiptObject);
    this.#primary = input.primary;
    this.#resourceVersion = closing.resourceVersion;
  }

  async run(): Promise<Outcome | "restart"> {
    const { hint } = this.frame;
    const earlier = this.input.receiptObject?.refusal;
    // To try such a home is to change the primary, and so to cause another pass. Only a resync does.
    const avoided = earlier?.reason === "Altered" && hint.cause !== "resync" && this.#receipt.v === 2;
    if (avoided) this.#refusal = earlier;
    const usual = newest(this.#seen);
    const knownToPrune = usual?.home === "annotation" && usual.v === 2;
    // A receipt alone is not written to a status that has none: the CRD may prune it, or a writer with fixed types drop
    // it each time, which would never end. The one that the first release left in the annotation does move.
    const worthTrying = this.closing.status || usual?.v === 1 || this.#seen.some(({ home }) => home === "status");
    const inStatus = this.#receipt.v === 2 && this.closing.selfWithStatus && !avoided && worthTrying;

    const ending =
      (await this.#recordAuthorshipFirst()) ??
      (await (inStatus ? this.#intoStatus() : this.#statusAlone())) ??
      (this.#refusal && (avoided || !knownToPrune)
        ? ((await this.#intoObject()) ?? (await this.#intoAnnotation()))
        : ((await this.#intoAnnotation()) ?? (await this.#intoObject())));
    return ending ?? this.#homeless();
  }

  #text(home: Home): string {
    const over = this.#receipt.v === 2 ? this.#seen.filter((each) => each.home !== home).map(({ id }) => id) : [];
    return formatReceipt({ ...this.#receipt, over: over.length > 0 ? over : undefined });
  }

  #answered(): Outcome {
    return { result: "answered", receipt: this.#receipt };
  }

  #tell(event: EventDraft): Promise<void> {
    return recordEvents(this.frame, this.input.primary, this.#receipt.at, [event]);
  }

  async #patch(body: object, subresource?: "status"): Promise<Reply & { error?: string }> {
    const { hint, controller, transport, signal } = this.frame;
    const target = { resource: controller.primary.resource, namespace: hint.namespace, name: hint.name };
    const call: Call = { verb: "patch", ...target, subresource, manager: managerOf(controller.name), body };
    const reply = await transport.call(call, signal);
    if (!succeeded(reply)) return { ...reply, error: new ApiError(call, reply).message };
    this.#primary = reply.body as KubeObject; // A successful patch returns the object.
    this.#resourceVersion = this.#primary.metadata.resourceVersion;
    return reply;
  }

  /** A uid does not guard a patch to /status, but a resourceVersion does. */
  #patchStatus(status: object): Promise<Reply & { error?: string }> {
    return this.#patch({ metadata: { resourceVersion: this.#resourceVersion }, status }, "status");
  }

  /**
   * Makes `self` the fingerprint of what a guarded write stored, which may be less than was sent and is what the view
   * will see. Returns whether it was that already. A receipt that was marked to disagree stays so.
   */
  #takeSelf(): boolean {
    const before = this.#receipt.self;
    if (before !== UNSURE)
      this.#receipt.self = fingerprint(this.frame.controller.primary, this.#primary, this.#receipt.v);
    return this.#receipt.self === before;
  }

  #conflict(): Ending {
    if (!this.input.last) return "restart";
    this.#receipt.self = UNSURE;
    return undefined;
  }

  /** The annotation that records who set which condition, if one is needed and the stored one is out of date. */
  #authorship(): Record<string, string> | undefined {
    const { authorship } = this.closing;
    const key = authorshipAnnotation(this.frame.controller.name);
    if (!authorship || this.#primary.metadata.annotations?.[key] === authorship.text) return undefined;
    return hasUnattributedConditions(this.#primary) ? { [key]: authorship.text } : undefined;
  }

  async #recordAuthorship(): Promise<Reply | undefined> {
    const annotations = this.#authorship();
    return annotations && this.#patch({ metadata: { resourceVersion: this.#resourceVersion, annotations } });
  }

  async #recordAuthorshipFirst(): Promise<Ending> {
    const reply = this.closing.authorship?.first ? await this.#recordAuthorship() : undefined;
    if (reply && succeeded(reply)) this.#takeSelf();
    return reply?.code === 409 && !this.input.last ? "restart" : undefined;
  }

  /** Acts on the reply to a write of the controller's status, with or without the receipt in it. */
  async #statusWritten(reply: Reply & { error?: string }): Promise<Ending> {
    const { summary, status } = this.closing;
    // Another project's CRD may have no status, or no conditions in it.
    const silent = isAbsent(reply) || (succeeded(reply) && !readPath(reply.body, ["status", "conditions"]));
    if (status && summary && silent) await this.#tell(summary);
    if (succeeded(reply)) this.#takeSelf();
    if (reply.code === 409) return this.#conflict();
    if (!reply.error || isAbsent(reply) || !status) return undefined;

    const { hint, controller } = this.frame;
    const receipt = this.#receipt;
    this.#statusError = receipt.error = reply.error;
    receipt.failures = failuresOf(this.input.primary, controller.name, this.input.receiptObject) + 1;
    receipt.wakeAt = Math.min(receipt.wakeAt, receipt.at + retryDelay(receipt.failures, hint.id));
    receipt.wake = "retry";
    await this.#tell({ type: "Warning", reason: "StatusNotWritten", message: reply.error });
    return undefined;
  }

  async #statusAlone(): Promise<Ending> {
    const { status } = this.closing;
    return status && this.#statusWritten(await this.#patchStatus(status));
  }

  /** Writes `status` together with the receipt, and tells whether the receipt was stored. */
  async #patchWithReceipt(status: object = {}): Promise<Reply & { error?: string; stored: boolean }> {
    const { name } = this.frame.controller;
    const text = this.#text("status");
    const others = readPath(status, ["receipts"]);
    const reply = await this.#patchStatus({ ...status, receipts: { ...(isRecord(others) && others), [name]: text } });
    const stored = succeeded(reply) && receiptText(this.#primary, name, "status") === text;
    // A write whose reply was lost may have landed.
    if (stored || reply.code === 0) this.#seen.push({ home: "status", id: digest(text), v: 2 });
    return { ...reply, stored };
  }

  async #intoStatus(): Promise<Ending> {
    const { self } = this.#receipt;
    if (self !== UNSURE) this.#receipt.self = this.closing.selfWithStatus ?? self;
    const reply = await this.#patchWithReceipt(this.closing.status);
    if (!succeeded(reply)) this.#receipt.self = self;
    if (isDenial(reply)) {
      this.#refusal = { reason: "Refused", message: reply.error ?? "" };
      // It may be only the receipt that is not allowed.
      return this.#statusAlone();
    }
    const expected = this.#receipt.self;
    const ending = await this.#statusWritten(reply);
    if (!reply.stored) return ending;

    if (this.#receipt.self !== expected) {
      // The CRD pruned or defaulted a field, so the stored receipt is of a status that never was.
      const again = await this.#patchWithReceipt();
      if (again.code === 409) return this.#conflict();
      if (!again.stored) return undefined;
      if (!this.#takeSelf()) {
        this.#refusal = { reason: "Altered", message: ALTERED };
        return undefined;
      }
    }
    await this.#recordAuthorship();
    if (this.#seen.some(({ home, v }) => home === "annotation" && v === 1)) {
      const annotations = { [receiptAnnotation(this.frame.controller.name)]: null };
      await this.#patch({ metadata: { resourceVersion: this.#resourceVersion, annotations } });
    }
    return this.#answered();
  }

  async #stillExists(): Promise<boolean> {
    const { hint, controller, transport, signal } = this.frame;
    const target = { resource: controller.primary.resource, namespace: hint.namespace, name: hint.name };
    return readPath((await transport.call({ verb: "get", ...target }, signal)).body, ["metadata", "uid"]) === hint.uid;
  }

  async #intoAnnotation(): Promise<Ending> {
    const { hint, controller } = this.frame;
    const text = this.#text("annotation");
    const annotations = { [receiptAnnotation(controller.name)]: text, ...this.#authorship() };
    // Only a write that is guarded by version can tell another's change from one that the write itself caused.
    let guarded = this.#receipt.v === 2 && this.#receipt.self !== UNSURE;
    const write = () =>
      this.#patch({
        metadata: { uid: hint.uid, resourceVersion: guarded ? this.#resourceVersion : undefined, annotations },
      });
    let reply = await write();
    if (guarded && reply.code === 409) {
      guarded = false;
      reply = await write();
    }
    if (isAbsent(reply) || (mayBeReplaced(reply) && !(await this.#stillExists()))) return { result: "gone" };
    if ([0, 404].includes(reply.code)) return { result: "unanswered", cause: reply.error ?? "" };
    if (reply.error) {
      this.#refusal = { reason: "Refused", message: reply.error };
      return undefined;
    }

    const stored = receiptText(this.#primary, controller.name, "annotation") === text;
    if (stored) this.#seen.push({ home: "annotation", id: digest(text), v: this.#receipt.v });
    // A webhook that fills in a default changes the primary only once, and the next pass should see what it did.
    const { self } = this.#receipt;
    const altersAlways = guarded && !this.#takeSelf() && succeeded(await write()) && !this.#takeSelf();
    if (stored && !altersAlways) this.#receipt.self = self;
    if (altersAlways) this.#refusal = { reason: "Altered", message: ALTERED };
    else if (stored) return this.#answered();
    else
      this.#refusal = {
        reason: "Stripped",
        message: `the annotation ${receiptAnnotation(controller.name)} is removed or rewritten on its way, as by a mutating webhook`,
      };
    return undefined;
  }

  /** What `kubectl get receipts` shows. The primary's own conditions are out of date if its status was refused. */
  #conditions(): object[] {
    if (!this.#statusError) return storedConditions(statusOf(this.#primary)).filter(({ type }) => type === "Ready");
    const lastTransitionTime = timestamp(this.#receipt.at);
    return [
      { type: "Ready", status: "False", reason: "StatusNotWritten", message: this.#statusError, lastTransitionTime },
    ];
  }

  async #intoObject(): Promise<Ending> {
    const { hint, controller, transport, signal } = this.frame;
    const namespace = hint.install;
    const refusal = this.#refusal;
    if (!namespace || !refusal || this.#receipt.v === 1) return undefined;
    const name = receiptObjectName(controller.name, hint.uid);
    const authorship = hasUnattributedConditions(this.#primary) ? this.closing.authorship?.text : undefined;
    const call = receiptObjectWrite("apply", this.frame, namespace, {
      spec: { receipt: this.#text("object"), refusal, authorship },
      status: { conditions: this.#conditions() },
    });
    if (refusal.message !== this.input.receiptObject?.refusal?.message || hint.cause === "resync") {
      const message = `The receipt cannot be kept on this object, so it goes to the Receipt ${namespace}/${name}: ${refusal.message}`;
      await this.#tell({ type: "Warning", reason: "ReceiptRefused", message });
    }
    const reply = await transport.call(call, signal);
    if (succeeded(reply)) return this.#answered();
    this.#objectProblem = new ApiError(call, reply).message;
    return undefined;
  }

  async #homeless(): Promise<Outcome> {
    const cause = `the receipt cannot be stored: ${this.#refusal?.message}; and ${this.#objectProblem}`;
    await this.#tell({ type: "Warning", reason: "ReceiptNotStored", message: cause });
    return { result: "unanswered", cause, receipt: this.#receipt };
  }
}

/**
 * Writes the status and the receipt, in one call where the CRD keeps `status.receipts`. Otherwise the receipt goes into
 * an annotation, and into a Receipt object if the primary will not keep it, or is foreign.
 */
export function commit(frame: Frame, input: PassInput, closing: Closing): Promise<Outcome | "restart"> {
  return frame.controller.primary.foreign
    ? commitAside(frame, input, closing)
    : new Commit(frame, input, closing).run();
}
