import { ConfigMap } from "rouse";
import { childLabels } from "../../../shared/protocol/identity.js";
import { RECEIPTS } from "../../../shared/protocol/receipt-homes.js";
import { Gadget, Widget } from "./system.js";

const KINDS = { Widget, Gadget };

/** What can keep a primary's passes from ever ending. `act` is done every `everyMs`. */
export const TROUBLES = {
  fight: { everyMs: 20_000, forMs: 240_000, act: (perform, name) => perform.fightOverChild({ name }) },
  noise: { everyMs: 700, forMs: 80_000, act: (perform, name) => perform.moveStatus({ name: `${name}-x` }) },
  noHome: {
    everyMs: 600_000,
    forMs: 1,
    act(perform, name) {
      perform.receiptKind({ on: false });
      perform.webhook({ kind: "Widget", webhook: "refuseReceipts" });
      perform.deleteChild({ name });
    },
  },
  newCode: {
    everyMs: 600_000,
    forMs: 1,
    act(perform, name, number) {
      perform.deployCode({ number: (number + 1) % 3 });
      perform.deleteChild({ name });
    },
  },
};

/** What people and other programs do to the cluster. `now` is the time as the function reads it. */
export function userOf({ server, random }, outside, now) {
  const call = (verb, { resource }, name, body) => server.call({ verb, resource, name, body });
  const put = (kind, name, { metadata, ...content }) => {
    const whole = kind.of({ metadata: { name, namespace: "ns", ...metadata }, ...content });
    if (call("patch", kind, name, whole).code === 404) call("create", kind, name, whole);
  };
  let edits = 0;
  const pick = (choices) => choices[Math.floor(random() * choices.length)];

  const actions = {
    write({ kind, name, spec: { delayMs, ...spec } }) {
      put(KINDS[kind], name, { spec: { ...spec, notBefore: delayMs && now() + delayMs } });
    },
    set: ({ name, spec }) =>
      put(ConfigMap, name, { metadata: { labels: { for: spec.ref } }, data: { value: spec.value } }),
    unset: ({ name }) => call("delete", ConfigMap, name),
    delete: ({ kind, name }) => call("delete", KINDS[kind], name),
    /** Whoever removes a finalizer by hand cleans up by hand. */
    forceDelete({ kind, name }) {
      const { body } = call("patch", KINDS[kind], name, { metadata: { finalizers: null } });
      outside.delete(body.metadata?.uid);
      call("delete", KINDS[kind], name);
    },
    deleteChild: ({ name, child = "x" }) => call("delete", ConfigMap, `${name}-${child}`),
    editChild: ({ name, child = "x" }) =>
      call("patch", ConfigMap, `${name}-${child}`, { data: { value: "tampered", note: `${random()}` } }),
    fightOverChild({ name }) {
      const body = { data: { value: "mine" } };
      server.call({ verb: "patch", resource: ConfigMap.resource, name: `${name}-x`, manager: "rival", body });
    },
    /** As a late pass over an older spec would leave it. */
    strayChild({ name }) {
      const uid = server.find("widgets", name)?.metadata.uid;
      const metadata = { labels: childLabels("widget", name), ownerReferences: [{ uid, controller: true }] };
      if (uid) put(ConfigMap, `${name}-stray`, { metadata, data: { value: "stray" } });
    },
    holdChild: ({ name }) => call("patch", ConfigMap, `${name}-x`, { metadata: { finalizers: ["example.com/hold"] } }),
    editStatus: ({ kind, name }) => call("patch", KINDS[kind], name, { status: { value: "tampered" } }),
    stripReceipt: ({ kind, name }) =>
      call("patch", KINDS[kind], name, { metadata: { annotations: null }, status: { receipts: null } }),
    stripAnnotations: ({ kind, name }) => call("patch", KINDS[kind], name, { metadata: { annotations: null } }),
    deleteReceiptObjects() {
      for (const { metadata } of server.all("receipts")) call("delete", { resource: RECEIPTS }, metadata.name);
    },
    webhook: ({ kind, webhook }) => server.policies.webhooks.set(KINDS[kind].resource.plural, webhook),
    crd: ({ kind, on }) => server.policies.prunes.set(KINDS[kind].resource.plural, !on),
    receiptKind: ({ on }) => server.install("receipts", on),
  };

  /** Makes, changes, deletes or replaces the very object that a call is about to reach. */
  function meddle({ resource: { plural }, name, body }, how = pick(["edit", "edit", "delete", "remove", "replace"])) {
    if (plural === "receipts") return;
    const object = server.find(plural, name);
    const kind = KINDS[object?.kind] ?? ConfigMap;
    if (!object) {
      if (!body?.data) return;
      // As an overlapping pass would.
      const { labels, ownerReferences } = body.metadata;
      return put(ConfigMap, name, { metadata: { labels, ownerReferences }, data: { ...body.data, note: "first" } });
    }
    if (how === "edit") {
      const value = `${4 + (++edits % 6)}`;
      const data = name.endsWith("-z") ? { note: value } : pick([{ value }, { value }, { value, note: value }]);
      const edit = object.spec ? { spec: { value } } : { data };
      return call("patch", kind, name, edit);
    }
    if (how === "delete" || !object.spec) call("delete", kind, name);
    else actions.forceDelete({ kind: object.kind, name });
    const { spec, data, metadata } = object;
    const { labels, ownerReferences } = metadata;
    if (how === "replace") put(kind, name, { metadata: { labels, ownerReferences }, spec, data });
  }

  const moveStatus = ({ name }) => call("patch", ConfigMap, name, { status: { beat: ++edits } });

  return { actions, meddle, moveStatus };
}
