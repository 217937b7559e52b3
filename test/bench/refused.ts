// An edit beside many primaries whose receipts an admission policy refuses.
import { eventually } from "../../infra/testing/eventually.js";
import { defineKind } from "../../shared/index.js";
import { RECEIPTS } from "../../shared/protocol/receipt-homes.js";
import { receiptAnnotation } from "../../shared/protocol/receipt.js";
import { openBystanders, passesOf, recordLoaded, timeUnloaded } from "./bystander.js";
import { CLIENTS, Member, openCrowd, serve } from "./crowd.js";
import { inParallel } from "./processes.js";

const admissionKind = (kind, plural) =>
  defineKind()({ group: "admissionregistration.k8s.io", version: "v1", kind, plural, scope: "Cluster" });
const Policy = admissionKind("ValidatingAdmissionPolicy", "validatingadmissionpolicies");
const Binding = admissionKind("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings");
const Receipt = defineKind()({ ...RECEIPTS, kind: "Receipt" });

const REFUSAL = "no receipts here";

/** Refuses a receipt on any member of the crowd and, with `objectsToo`, in a Receipt object. A status alone is allowed. */
async function refuseReceipts(lab, { client, namespace }, objectsToo) {
  const annotation = receiptAnnotation("crowd");
  const expression = `object.kind == 'Receipt'
    ? object.spec.primary.namespace != '${namespace}'
    : request.namespace != '${namespace}' ||
      !(object.?status.?receipts.hasValue() || object.metadata.?annotations[?'${annotation}'].hasValue())`;
  const resourceRules = [Member.resource, ...(objectsToo ? [RECEIPTS] : [])].map(({ group, version, plural }) => ({
    apiGroups: [group],
    apiVersions: [version],
    resources: [plural, `${plural}/status`],
    operations: ["CREATE", "UPDATE"],
  }));
  const metadata = { name: namespace };
  const validations = [{ expression, message: REFUSAL }];
  await client.create(Policy, { metadata, spec: { matchConstraints: { resourceRules }, validations } });
  await client.create(Binding, { metadata, spec: { policyName: metadata.name, validationActions: ["Deny"] } });

  const { apiVersion, kind, resource } = Member;
  const body = { apiVersion, kind, metadata: { name: "probe", annotations: { [annotation]: "" } }, spec: {} };
  await eventually("the policy to take effect", async () => {
    const reply = await lab.admin.call({ verb: "create", resource, namespace, body, dryRun: true });
    return JSON.stringify(reply.body).includes(REFUSAL);
  });
}

async function measureRefused(lab, name, size, objectsToo, record) {
  const [crowd, bystanders] = [await openCrowd(lab, size), await openBystanders(lab)];
  await refuseReceipts(lab, crowd, objectsToo);
  const running = await serve(lab, name, crowd, bystanders);
  const unloadedMs = await timeUnloaded(bystanders);

  let created = false;
  async function renew() {
    await (created ? inParallel(size, CLIENTS, crowd.edit) : crowd.createAll(() => ({ value: "first" }), "first"));
    created = true;
  }
  await recordLoaded(bystanders, passesOf(crowd, renew), unloadedMs, objectsToo ? "homeless" : "refused", record);
  await running.stop();

  const receipts = await crowd.client.list(Receipt, { namespace: "default" });
  const stored = receipts.filter(({ spec }) => spec.primary.namespace === crowd.namespace).length;
  if ((await crowd.client.list(Member)).some(({ status }) => status?.receipts))
    throw new Error("the policy let a receipt through");
  if (objectsToo ? stored > 0 : stored === 0) throw new Error(`the load left ${stored} Receipt objects`);
}

export const measureRefusedOnPrimaries = (lab, name, { load }, record) =>
  measureRefused(lab, name, load.refused, false, record);

export const measureRefusedEverywhere = (lab, name, { load }, record) =>
  measureRefused(lab, name, load.refused, true, record);
