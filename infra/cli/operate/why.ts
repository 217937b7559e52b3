import { objectKey, type KubeObject } from "../../../shared/kube/object.js";
import { resourceName } from "../../../shared/kube/transport.js";
import { receiptObjectName } from "../../../shared/protocol/receipt-homes.js";
import { namespacesFor } from "../../link/parcel-function.js";
import { finalizersOn, type Finalizer } from "../../install/finalizers.js";
import { renderAgain, rouseLine, unpauseLine, warningAdvice } from "./advice.js";
import { hasChanged } from "./changes.js";
import { describeCheckIn, describeMissing } from "./check-ins.js";
import { describeCause, examine, hasOtherEpoch, lookingTwice, type Finding, type State } from "./examine.js";
import { controllersServing, isFor, lackOf } from "./filter.js";
import { foreignReceipts } from "./foreign-receipts.js";
import { relative, table, type Colour, type Line } from "./output.js";
import { readReceiptObject, type ReceiptObject } from "./receipts.js";
import type { Known, Scope } from "./scope.js";
import { deletionOf, knownControllers, releaseAdvice, strandedAmong } from "./stranded.js";
import { describeSweeps, sweepsAdvice } from "./sweeps.js";
import { asSeenBy, objectsNamed, primariesNamed, servedBy, titleOf } from "./targets.js";

export const STATE_COLOURS: Record<State, Colour> = {
  ready: "green",
  waiting: "yellow",
  failing: "red",
  stale: "red",
  paused: "yellow",
};

async function receiptObjectOf(scope: Scope, { controller }: Known, primary: KubeObject): Promise<ReceiptObject> {
  const { connection, installNamespace: namespace } = scope;
  const { uid } = primary.metadata;
  if (!controller.primary.foreign) return readReceiptObject(connection, namespace, controller.name, uid);
  const found = await foreignReceipts(scope, controller.name, [primary]);
  return { namespace, spec: found.get(receiptObjectName(controller.name, uid)) };
}

/** One finding for each named primary and each controller of it. */
export function why(scope: Scope, words: readonly string[], staleAfter: number, now = Date.now): Promise<Finding[]> {
  async function look(): Promise<Finding[]> {
    const findings = (await primariesNamed(scope, words)).map(async (primary) => {
      const each = (await servedBy(scope, primary)).map(async (known) => {
        const seen = await asSeenBy(scope, known, primary);
        const object = await receiptObjectOf(scope, known, seen);
        return examine(scope.connection, known, seen, object, { now: now(), staleAfter, sweeps: scope.sweeps });
      });
      return Promise.all(each);
    });
    return (await Promise.all(findings)).flat();
  }
  return lookingTwice(staleAfter, look, (findings) => findings);
}

export interface Explanation {
  findings: Finding[];
  stranded: Finalizer[];
  /** A sentence for each other controller that takes a named object's kind as a foreign primary, but not this object. */
  unselected: string[];
}

/** An object that has a stranded finalizer is explained even if no controller is for it. */
export async function explainAll(scope: Scope, words: readonly string[], staleAfter: number): Promise<Explanation> {
  const objects = await objectsNamed(scope, words);
  const found = objects.flatMap(({ kind, object }) => finalizersOn(kind, object.metadata, knownControllers(scope)));
  const stranded = await strandedAmong(scope, found, staleAfter);
  const primaries: string[] = [];
  const unselected: string[] = [];
  for (const { kind, object } of objects) {
    const serving = await controllersServing(scope, kind, object);
    if (serving.length > 0 || !stranded.some(({ uid }) => uid === object.metadata.uid))
      primaries.push(`${resourceName(kind.resource)}/${object.metadata.name}`);
    for (const known of scope.controllers) {
      const { name, primary } = known.controller;
      if (!primary.foreign || !isFor(known, kind) || serving.includes(known)) continue;
      unselected.push(`The controller ${name} does not select ${titleOf(object)}, which ${lackOf(primary, object)}.`);
    }
  }
  return { findings: primaries.length > 0 ? await why(scope, primaries, staleAfter) : [], stranded, unselected };
}

export function strandedLines(scope: Scope, found: Finalizer): Line[] {
  const { kind, resource, namespace, name, finalizer, controller } = found;
  const object = `${resourceName(resource)}/${name}${namespace ? ` -n ${namespace}` : ""}`;
  const cause = `nothing that is deployed removes the finalizer ${finalizer} of the controller ${controller}`;
  return [
    { text: `${kind} ${objectKey(found)}, ${deletionOf(found)}, is stranded: ${cause}`, colour: "red" },
    "",
    `Either ${releaseAdvice(scope, `${object} --finalizer ${finalizer}`)}`,
  ];
}

function adviceFor(scope: Scope, finding: Finding): string[] {
  const { install, absence, sweeps } = scope;
  const doctor = rouseLine(scope, "doctor");
  const { namespace, state, expectedEpoch, checkIn, due, notStored, inputs, foreign, left } = finding;
  const advice: string[] = [];
  const served = namespacesFor({ name: finding.function }, install?.served);
  const mendSweeps = sweeps && sweepsAdvice(scope, sweeps);
  if (namespace && served.length > 0 && !served.includes(namespace)) {
    advice.push(`The install serves only ${served.join(", ")}; render it again with ${namespace} added.`);
  } else if (state === "stale" && !mendSweeps) {
    const cause = sweeps ? "No sweep has answered it" : "Hints are not being answered";
    advice.push(`${cause}. Run "${doctor}" to find ${sweeps ? "out why" : "where they stop"}.`);
  }
  if (mendSweeps) advice.push(`The sweeps need attention: ${mendSweeps}`);
  const remedy = finding.warning && !notStored && warningAdvice(scope, finding.warning.reason);
  if (remedy) advice.push(`To end this, ${remedy}`);
  if (foreign?.pausedOnItself)
    advice.push(`It is paused by an annotation on itself, so first run: ${unpauseLine(scope, finding)}`);
  if (left) advice.push("Its children, its finalizers and its Receipt object go once its clean-up is done.");
  if (notStored) {
    const run = foreign ? "Run" : "Let Rouse write to the resource, or run";
    advice.push(`${run} "${doctor}" to see why no Receipt object is kept.`);
  } else if (due && finding.receiptObjectHidden) {
    advice.push(
      `A later receipt may be in a Receipt object in ${scope.installNamespace}, which this account may not read.`,
    );
  }
  if (checkIn?.missing.length) advice.push(`Note that ${describeMissing(checkIn)}. Run this ${renderAgain(scope)}`);
  if (hasOtherEpoch(finding)) {
    advice.push(
      `The ${sweeps ? "next sweep" : "forwarder"} expects epoch ${expectedEpoch}. Unless a deploy is under way, see "${doctor}".`,
    );
  }
  if (inputs.some(({ state }) => state === "unknown")) {
    advice.push("An unknown input is one that this account may not read, or that other code declared.");
  }
  if (absence && state !== "ready") {
    const normal = scope.hidden ? "" : ' That is normal under "rouse dev" and "rouse run".';
    advice.push(`The deployed epoch was not compared: ${absence}.${normal}`);
  }
  return advice;
}

function outcomeOf({ lastPass, receipt, notStored }: Finding): string {
  const outcome = lastPass?.failures ? `failed: ${lastPass.error}` : "succeeded";
  if (notStored) return `${outcome}; a later pass could not store its receipt`;
  return receipt?.refusal ? `${outcome}; the resource would not keep its receipt` : outcome;
}

export function whyLines(scope: Scope, finding: Finding): Line[] {
  const now = Date.parse(finding.examinedAt);
  const { kind, state, summary, deletion, lastPass, receipt, checkIn, due, nextWake, conditions, inputs } = finding;
  const holders = [deletion?.own, ...(deletion?.others ?? [])].filter(Boolean).join(", ");
  const next = due ? "a pass is due now" : nextWake && `${relative(nextWake.at, now)} (${nextWake.cause})`;
  const generation = lastPass?.generation ? `, on generation ${lastPass.generation}` : "";
  const facts = [
    ["Controller:", `${finding.controller}, in the function ${finding.function}`],
    [
      "Last pass:",
      lastPass
        ? `${relative(lastPass.at, now)}${generation}, by epoch ${lastPass.epoch}, ${outcomeOf(finding)}`
        : "none on record",
    ],
    ...(receipt ? [["Receipt:", `in ${receipt.where}`]] : []),
    ...(finding.left ? [["Filter:", `it ${finding.left}`]] : []),
    ...(checkIn ? [["Check-in:", describeCheckIn(checkIn, now)]] : []),
    ...(scope.sweeps ? [["Sweeps:", describeSweeps(scope.sweeps, now)]] : []),
    ...(deletion ? [["Deleted:", `${relative(deletion.since, now)}, and held by ${holders || "no finalizer"}`]] : []),
    ...(next ? [["Next wake-up:", next]] : []),
  ];
  const section = (title: string, rows: string[][], stressed: boolean[]): Line[] => {
    const body = table(rows).map((text, i): Line => ({
      text: `  ${text}`,
      colour: stressed[i] ? "yellow" : undefined,
    }));
    return rows.length > 0 ? ["", title, ...body] : [];
  };
  const advice = adviceFor(scope, finding);
  return [
    { text: `${kind} ${objectKey(finding)} is ${state}: ${summary}`, colour: STATE_COLOURS[state] },
    "",
    ...table(facts),
    ...section(
      "Conditions:",
      conditions.map((each) => [
        each.type,
        each.status,
        each.reason === each.type ? each.message : describeCause(each),
      ]),
      conditions.map(({ status }) => status !== "True"),
    ),
    ...section(
      "Status:",
      Object.entries(finding.foreign?.status ?? {}).map(([field, value]) => [field, JSON.stringify(value)]),
      [],
    ),
    ...section(
      "Inputs:",
      inputs.map(({ input, state, changedAt }) => [input, changedAt ? `${state} ${relative(changedAt, now)}` : state]),
      inputs.map(hasChanged),
    ),
    ...(advice.length > 0 ? ["", ...advice] : []),
  ];
}
