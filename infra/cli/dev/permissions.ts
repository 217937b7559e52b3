// The permissions with which `rouse dev` watches and runs passes: the generated RBAC if it can, else the user's own.
import { setTimeout as sleep } from "node:timers/promises";
import { connect, type Access } from "../../../shared/kube/connection.js";
import { ApiError, causeOf, describeCall } from "../../../shared/kube/errors.js";
import { succeeded, type Connection } from "../../../shared/kube/transport.js";
import type { FunctionDescription } from "../../../shared/protocol/description.js";
import { readPath } from "../../../shared/runtime/json-path.js";
import type { Log } from "../../../shared/runtime/log.js";
import { messageOf } from "../../../shared/runtime/text.js";
import { ANY_OWNER, newRights, requestToken, userOf, type Right } from "../../install/accounts.js";
import { ensureNamespace } from "../../install/crds.js";
import { INSTALL } from "../../install/names.js";
import { grantsFor, recordsGrant, withServiceLookups, type Grant } from "../../install/rbac.js";
import { isAllowed } from "../preflight.js";
import { devAccount, removeAbandoned, RENEW_MS } from "./account.js";
import { adviceOnDenial } from "./denials.js";

export interface Permissions {
  /** For the forwarder and the passes. It stays the same object when the permissions change. */
  readonly connection: Connection;
  /** Changes the permissions to those of these functions. Receipt objects are kept in `installNamespace`. */
  follow(descriptions: readonly FunctionDescription[], installNamespace: string | undefined): Promise<void>;
  stop(): Promise<void>;
}

interface GeneratedOptions {
  /** The user's own connection, and how it was made. */
  connection: Connection;
  access: Access;
  /** The context's namespace. */
  namespace: string;
  served: readonly string[] | undefined;
  inSandbox: boolean;
  log: Log;
}

const IDENTITIES = ["forwarder", "function"] as const;
const WHO_AM_I = { group: "authentication.k8s.io", version: "v1", plural: "selfsubjectreviews" };
const TOKEN_SECONDS = 3600;
const GRANTED_WITHIN_MS = 15_000;
/** It is short, because another role may give every account a permission that these have dropped. */
const REVOKED_WITHIN_MS = 1000;

/** The cluster does not let the account work, for a reason that is no fault of the functions. */
class Unusable extends Error {}

export const ownPermissions = (connection: Connection): Permissions => ({
  connection,
  follow: async () => {},
  stop: async () => {},
});

/** Joins the grants that are for the same namespace. */
function joined(grants: readonly Grant[]): Grant[] {
  return [...new Set(grants.map(({ namespace }) => namespace))].map((namespace) => ({
    namespace,
    rules: grants.filter((grant) => grant.namespace === namespace).flatMap(({ rules }) => rules),
  }));
}

/** The API server learns of a role through a watch, a moment after it is stored. Tells whether it did so in time. */
async function untilAllowed(connection: Connection, rights: Right[], allowed: boolean, ms: number): Promise<boolean> {
  const ends = Date.now() + ms;
  for (const right of rights) {
    while ((await isAllowed(connection, right)) !== allowed) {
      if (Date.now() > ends) return false;
      await sleep(50);
    }
  }
  return true;
}

/** One account is both the forwarder and the function, as in an install with the delivery `local`. */
export function generatedPermissions(options: GeneratedOptions): Permissions {
  const { connection: own, access, served = [], inSandbox, log } = options;
  const account = devAccount(own, served[0] ?? options.namespace);
  const advised = new Set<string>();
  /** It is `undefined` while the user's own permissions are in use. */
  let granted: Grant[] | undefined;
  let swept = inSandbox;
  let warned: string | undefined;
  let turn: Promise<unknown> = Promise.resolve();

  const limited = connect({
    server: access.server,
    async credentials(_refused, signal) {
      const { tls, agent } = await access.credentials(false, signal);
      const token = await requestToken(own, { namespace: account.namespace, name: account.name }, TOKEN_SECONDS);
      // The API server would take a client certificate in preference to the token.
      return { authorization: `Bearer ${token}`, tls: { ...tls, cert: undefined, key: undefined }, agent };
    },
  });

  /** A proxy in front of the API server may refuse the token, or put the user's identity in its place. */
  async function checkIdentity(): Promise<void> {
    const reply = await limited.call({ verb: "create", resource: WHO_AM_I, name: "review", body: {} });
    if (!succeeded(reply)) throw new Unusable(causeOf(reply));
    if (readPath(reply.body, ["status", "userInfo", "username"]) !== userOf(account))
      throw new Unusable("the cluster takes a service account's token for someone else, as it may behind a proxy");
  }

  async function grant(grants: Grant[]): Promise<void> {
    const namespaces = [...new Set([account.namespace, ...grants.flatMap(({ namespace }) => namespace ?? [])])];
    if (!swept) {
      swept = true;
      for (const name of await removeAbandoned(own, [...namespaces, INSTALL.namespace]))
        log.info("removed what an earlier rouse dev left", { account: name });
    }
    for (const name of inSandbox ? namespaces : [])
      if (await ensureNamespace(own, name)) log.info("created a namespace", { name });
    await account.grant(grants);
    const before = granted;
    if (!before) await checkIdentity();
    if (!(await untilAllowed(limited, newRights(grants, before ?? []), true, GRANTED_WITHIN_MS)))
      throw new Unusable("the roles were stored and have no effect; the cluster may not use RBAC");
    await untilAllowed(limited, newRights(before ?? [], grants), false, REVOKED_WITHIN_MS);
    if (!before) log.info("running under the generated RBAC", { account: `${account.namespace}/${account.name}` });
    if (!before && !inSandbox && grants.some(({ namespace }) => namespace === undefined)) {
      log.warn(`whoever can create a pod in ${account.namespace} can use this account's cluster-wide permissions`, {
        fix: "on a shared cluster, pass --namespace with one of your own, or --admin to make no account",
      });
    }
    granted = grants;
    warned = undefined;
  }

  const remove = (): Promise<void> =>
    account.remove().catch((error: unknown) => {
      log.warn("could not remove its account and roles", { account: account.name, error: messageOf(error) });
    });

  async function fallBack(cause: unknown): Promise<void> {
    const refused = cause instanceof ApiError && [403, 404].includes(cause.code);
    const denied = cause instanceof ApiError && [400, 422].includes(cause.code) && !cause.rejectsBody;
    if (!(refused || denied || cause instanceof Unusable)) throw cause;
    granted = undefined;
    await remove();
    const error = messageOf(cause);
    if (error !== warned) {
      log.warn("running with your own permissions, and not under the generated RBAC", {
        error,
        effect: "a permission that a controller lacks will show only once it is deployed",
        fix: "use the sandbox, or pass --admin to do without this check",
      });
    }
    warned = error;
  }

  function inTurn(work: () => Promise<void>): Promise<void> {
    const done = turn.then(work);
    turn = done.catch(() => {});
    return done;
  }

  // This also brings the account back if another `rouse dev` removed it while this machine was asleep.
  const renewal = setInterval(() => {
    inTurn(async () => granted && account.grant(granted)).catch((error: unknown) =>
      log.warn("could not renew its account and roles", { account: account.name, error: messageOf(error) }),
    );
  }, RENEW_MS).unref();

  const current = (): Connection => (granted ? limited : own);
  return {
    connection: {
      server: own.server,
      responses: () => current().responses?.() ?? 0,
      watch: (...request) => current().watch(...request),
      close() {},
      async call(call, signal) {
        const reply = await current().call(call, signal);
        const fix = granted && adviceOnDenial(call, reply);
        if (fix && !advised.has(fix)) {
          advised.add(fix);
          log.error("the generated RBAC lacks a permission", { to: describeCall(call), fix });
        }
        return reply;
      },
    },
    follow(descriptions, installNamespace) {
      const grants = joined([
        ...grantsFor(withServiceLookups(descriptions), IDENTITIES, served),
        ...(installNamespace ? IDENTITIES.map((identity) => recordsGrant(identity, installNamespace)) : []),
        ...(inSandbox ? [ANY_OWNER] : []),
      ]);
      return inTurn(() => grant(grants).catch(fallBack)).then(() => advised.clear());
    },
    async stop() {
      clearInterval(renewal);
      if (!inSandbox) await inTurn(remove);
      limited.close();
    },
  };
}
