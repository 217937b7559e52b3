import { readPath } from "../../../shared/runtime/json-path.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { remoteOf } from "../../install/record.js";
import { urlsFor } from "../delivery-options.js";
import { counted } from "../operate/output.js";
import type { Scope } from "../operate/scope.js";
import { fail, ok, warn, type Verdict } from "./check.js";
import { correctUrl, mendLink, type Route } from "./route.js";

export async function queueVerdicts(scope: Scope, route: Route): Promise<Verdict[]> {
  const descriptions = remoteOf(scope.install, scope.descriptions);
  const { isSafeToAsk, openQueue, queueFacts } = await import("../operate/queue.js");
  const urlOf = urlsFor("sqs", route, descriptions);
  const deadLetterUrls = new Set<string>();
  const factsOf = (url: string) => queueFacts(openQueue(url, route.timeoutMs));
  function unread(error: unknown): Verdict {
    const detail = messageOf(error);
    const cause = error instanceof Error && error.cause instanceof Error ? error.cause : undefined;
    const name = cause?.name ?? "";
    if (/Credential|AccessDenied|ExpiredToken|InvalidClientToken/.test(name))
      return warn(`not checked: ${detail}`, "use AWS credentials that may call sqs:GetQueueAttributes");
    if (/QueueDoesNotExist|NonExistentQueue/.test(name))
      return fail(
        detail,
        `deploy the function, or ${correctUrl(route, "--queue-url")}, which is among the stack's outputs`,
      );
    const isSilence = /^(Abort|Timeout)Error$/.test(name) || readPath(cause, ["code"]) !== undefined;
    return fail(detail, isSilence ? mendLink(scope, route, "--queue-url") : "fix this cause, and run the check again");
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
