import { Socket } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { serviceDialer } from "../../shared/kube/service-dialer.js";

test("a Service whose packets are dropped is left to the proxy, and the next call does not wait again", async () => {
  // A connection that is never attempted stands in for a network policy.
  const attempts = vi.spyOn(Socket.prototype, "connect").mockReturnThis();
  onTestFinished(() => attempts.mockRestore());
  const spec = { clusterIP: "127.0.0.1", selector: { a: "b" }, ports: [{ port: 80, protocol: "TCP" }] };
  const cluster = { call: async () => ({ code: 200, body: { spec } }) };
  const call = { verb: "service", namespace: "ns", name: "s", port: 80, method: "GET", path: "/", timeoutMs: 1000 };
  const dial = serviceDialer();
  expect([await dial(call, cluster), await dial(call, cluster)]).toEqual([undefined, undefined]);
  expect(attempts).toHaveBeenCalledOnce();
});
