// The API server checks who may block an owner's deletion, and learns of a new CRD or version for that up to 30 s late.
// Until then it refuses each child. A real install retries, but a test should not have to wait.
import type { Connection, Reply } from "../../shared/kube/transport.js";
import { readPath } from "../../shared/runtime/json-path.js";
import { ANY_OWNER } from "../install/accounts.js";
import type { TestClient } from "./client.js";
import { grantTo } from "./cluster.js";

const isOwnerUnknown = ({ code, body }: Reply): boolean =>
  code === 403 && String(readPath(body, ["message"])).includes("cannot find RESTMapping");

/** The connection of a service account, which is spared that check from the first time that it lags. */
export function sparedOwnerCheck(connection: Connection, client: TestClient, account: string): Connection {
  let spared: Promise<void> | undefined;
  return {
    ...connection,
    async call(call, signal) {
      const reply = await connection.call(call, signal);
      if (!isOwnerUnknown(reply)) return reply;
      await (spared ??= grantTo(client, account, [ANY_OWNER], [], "any-owner"));
      return connection.call(call, signal);
    },
  };
}
