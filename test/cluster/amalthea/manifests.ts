import { ApiError, parseDuration, ResourceQuota } from "rouse";
import { conditionOf } from "rouse/testing";
import { expect } from "vitest";
import { AmaltheaSession } from "../../../functions/amalthea/index.js";
import { PriorityClass } from "../../support/kinds.js";
import { upstreamSamples } from "../../support/upstream.js";
import { createSecrets, untilState, untilStatus } from "./session.js";

const CAUSES = /spec(\.session)?\b.*(required|expected)|cannot be scheduled|exceeded quota/i;

async function verdictOn(rouse, documents) {
  const manifest = documents.find(({ kind }) => kind === "AmaltheaSession");
  for (const each of documents) {
    if (each.kind === "PriorityClass") await rouse.apply(PriorityClass, each);
    if (each.kind !== "ResourceQuota") continue;
    await rouse.create(ResourceQuota, each);
    await rouse.until(ResourceQuota, each.metadata.name, ({ status }) => status.used);
  }
  const tls = manifest.spec?.ingress?.tlsSecret?.name;
  if (tls) await createSecrets(rouse, tls);
  try {
    await rouse.create(AmaltheaSession, manifest);
  } catch (error) {
    if (error instanceof ApiError && error.code === 422) return `refused by the CRD: ${error.message}`;
    throw error;
  }
  // The scheduler may see a pod before its volume is bound.
  const isDecided = ({ state, error }) => state === "Running" || (error && !error.includes("PersistentVolumeClaim"));
  const session = await untilStatus(rouse, isDecided, manifest.metadata.name);
  const { reason, message } = conditionOf(session, "SpecAccepted");
  return session.status.error ?? (reason === "SpecAccepted" ? "served" : message);
}

/** Tries each of upstream's manifests, and prints a verdict for each. */
export async function tryManifests(rouse, crd) {
  const samples = upstreamSamples("amalthea");
  const verdicts = await Promise.all(samples.map(({ documents }) => verdictOn(rouse, documents)));
  console.log([`Amalthea under ${crd}`, ...samples.map(({ file }, index) => `${file}: ${verdicts[index]}`)].join("\n"));
  for (const verdict of verdicts) if (verdict !== "served") expect(verdict).toMatch(CAUSES);

  const index = samples.findIndex(({ file }) => file === "culling-configured.yaml");
  expect(verdicts[index]).toBe("served");
  const [{ metadata, spec }] = samples[index].documents;
  await rouse.advance(parseDuration(spec.culling.maxAge));
  await untilState(rouse, "Hibernated", metadata.name);
  await rouse.advance(2 * parseDuration(spec.culling.maxHibernatedDuration));
  await rouse.untilGone(AmaltheaSession, metadata.name);
}
