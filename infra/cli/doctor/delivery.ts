import { relayClient } from "../../../shared/delivery/relay/client.js";
import { newRelayKey, parseRelayKey } from "../../../shared/delivery/relay/key.js";
import { systemClock } from "../../../shared/runtime/clock.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { INSTALL } from "../../install/names.js";
import { urlsFor, type DeliveryFlags } from "../delivery-options.js";
import { counted } from "../operate/output.js";
import type { Scope } from "../operate/scope.js";
import { secretData } from "../operate/secret.js";
import { fail, ok, warn, type Verdict } from "./check.js";

export interface Route extends DeliveryFlags {
  /** Whether the user gave the URLs, rather than the cluster. */
  given: boolean;
  timeoutMs: number;
}

export async function queueVerdicts({ descriptions }: Scope, route: Route): Promise<Verdict[]> {
  const { isSafeToAsk, openQueue, queueFacts } = await import("../operate/queue.js");
  const urlOf = urlsFor("sqs", route, descriptions);
  const deadLetterUrls = new Set<string>();
  const factsOf = (url: string) => queueFacts(openQueue(url, route.timeoutMs));
  function unread(error: unknown): Verdict {
    const name = error instanceof Error && error.cause instanceof Error ? error.cause.name : "";
    return /Credential|AccessDenied|ExpiredToken|InvalidClientToken/.test(name)
      ? warn(`not checked: ${messageOf(error)}`, "use AWS credentials that may call sqs:GetQueueAttributes")
      : fail(
          messageOf(error),
          "deploy the function, or render the install with the --queue-url of the stack's outputs",
        );
  }
  async function hints(name: string): Promise<Verdict> {
    const url = urlOf(name);
    if (!route.given && !isSafeToAsk(url))
      return warn(`not checked: the queue of ${name} is not at AWS`, "if you trust it, pass it as --queue-url");
    const { held, deadLetterUrl } = await factsOf(url);
    if (deadLetterUrl) deadLetterUrls.add(deadLetterUrl);
    return ok(`the queue of ${name} holds ${counted(held, "hint")}`);
  }
  async function deadLetters(url: string): Promise<Verdict> {
    const { held } = await factsOf(url);
    return held > 0 ? warn(counted(held, "dead letter"), `rouse dlq --queue-url ${url}`) : ok("no dead letters");
  }
  const queues = await Promise.all(descriptions.map(({ name }) => hints(name).catch(unread)));
  return [...queues, ...(await Promise.all([...deadLetterUrls].map((url) => deadLetters(url).catch(unread))))];
}

/** Sends each function an empty, signed request. It says "unreadable" only if key, cluster, clock and name are right. */
export async function relayVerdicts(scope: Scope, route: Route): Promise<Verdict[]> {
  const { connection, descriptions, install, installNamespace } = scope;
  const urlOf = urlsFor("relay", route, descriptions);
  const secret = install && (await secretData(connection, scope, INSTALL.relayKeySecret));
  const text = secret?.[INSTALL.relayKeyField];
  if (secret && !text) {
    const where = `${installNamespace}/${INSTALL.relayKeySecret}`;
    return [fail(`the Secret ${where} holds no relay key`, 'make one with "rouse key new", and store it there')];
  }
  const key = text ? parseRelayKey(text) : newRelayKey();

  async function probe(name: string): Promise<Verdict> {
    const options = { url: urlOf(name), key: () => key, allowInsecure: route.allowInsecure, clock: systemClock };
    const signal = AbortSignal.timeout(route.timeoutMs);
    const answer = await relayClient(name, options)(install?.cluster ?? "default", Buffer.of(), signal).then(
      () => "an empty request was accepted",
      messageOf,
    );
    if (/answered HTTP 400: /.test(answer)) return ok(`${name} answers this machine, and accepts the cluster's key`);
    if (!/answered HTTP 401: the signature/.test(answer))
      return fail(answer, "deploy the function, or render the install with the right --relay-url");
    return text
      ? fail(`${name} does not accept the cluster's key`, 'compare its id with "rouse cluster list", and register it')
      : warn(`${name} answers, but the key was not checked`, `use an account that may read ${INSTALL.relayKeySecret}`);
  }
  return Promise.all(descriptions.map(({ name }) => probe(name)));
}
