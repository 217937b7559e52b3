// A stand-in for a running kcp, on loopback. It demands a client certificate, and keeps ClusterRoleBindings by workspace.
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { Agent, createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { connect } from "node:tls";
import { Secret } from "rouse";
import bundled from "../../../functions/kcp/index.js";
import { kubeconfigController } from "../../../functions/kcp/kubeconfig.js";
import { writeCertificates } from "../../support/certificates.js";

const BINDINGS = /^\/clusters\/([^/]+)\/apis\/rbac\.authorization\.k8s\.io\/v1\/clusterrolebindings(?:\/([^/]+))?$/;

function makeKeys() {
  const folder = mkdtempSync(join(tmpdir(), "rouse-kcp-"));
  const read = writeCertificates(folder);
  const pair = (name) => ({ cert: read(`${name}.crt`) + read("intermediate.crt"), key: read(`${name}.key`) });
  const keys = {
    root: read("root.crt"),
    ca: read("intermediate.crt"),
    server: pair("server"),
    client: pair("client"),
    stranger: { cert: read("stranger.crt"), key: read("stranger.key") },
  };
  rmSync(folder, { recursive: true });
  return keys;
}

export class StandIn {
  /** Each is `{ workspace, host, body }`. */
  bindings = [];
  /** Each is `METHOD host`. */
  requests = [];
  /** Whether a host can be connected to. No name is ever looked up. */
  reaches = (_host) => true;
  /** A status code with which to refuse a request, if any. */
  refuses = (_request) => undefined;
  /** The Kubeconfig's controller, whose calls to kcp all come here, and the bundled function with it. */
  controller;
  controllers;
  #keys;
  #listening;

  constructor() {
    const agent = new Agent();
    agent.createConnection = (options, done) => {
      if (!this.reaches(options.host)) return void done(new Error(`getaddrinfo ENOTFOUND ${options.host}`));
      this.#listening ??= this.#listen();
      this.#listening
        .then((server) =>
          connect({ ...options, host: "127.0.0.1", port: server.address().port, servername: "api.test" }),
        )
        .then((socket) => done(null, socket), done);
    };
    this.controller = kubeconfigController(agent);
    this.controllers = bundled.map((each) => (each.name === this.controller.name ? this.controller : each));
  }

  get keys() {
    return (this.#keys ??= makeKeys());
  }

  /** Puts real keys into the Secrets that the simulated cert-manager filled with placeholders. */
  async admit(client, root = "root", { cert, key } = this.keys.client) {
    await client.patch(Secret, `${root}-server-ca`, { stringData: { "tls.crt": this.keys.ca } });
    await client.patch(Secret, `${root}-kcp-operator`, { stringData: { "tls.crt": cert, "tls.key": key } });
  }

  /** `WORKSPACE ROLE GROUP` for each binding, or for those that were made through a Service of one namespace. */
  grants(namespace = "") {
    return this.bindings
      .filter(({ host }) => host.includes(namespace))
      .map(({ workspace, body }) => `${workspace} ${body.roleRef.name} ${body.subjects[0].name}`)
      .sort();
  }

  async close() {
    (await this.#listening)?.close();
  }

  async #listen() {
    const { server: pair, root } = this.keys;
    const server = createServer({ ...pair, ca: root, requestCert: true }, async (request, response) => {
      const [code, body] = await this.#answer(request);
      response.writeHead(code).end(JSON.stringify(body));
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
    return server;
  }

  async #answer(request) {
    const { method, headers } = request;
    const url = new URL(request.url, "https://127.0.0.1");
    const [, workspace, name] = BINDINGS.exec(url.pathname)?.map((part) => part && decodeURIComponent(part)) ?? [];
    this.requests.push(`${method} ${headers.host}`);
    const code = workspace ? await this.refuses({ method, workspace }) : 404;
    if (code) return [code, { kind: "Status", message: "not today" }];
    if (method === "GET") {
      const [key, value] = url.searchParams.get("labelSelector").split("=");
      const items = this.bindings.filter((each) => each.workspace === workspace).map(({ body }) => body);
      return [200, { items: items.filter(({ metadata }) => metadata.labels[key] === value) }];
    }
    const isApply = method === "PATCH" && headers["content-type"] === "application/apply-patch+yaml";
    if (method !== "DELETE" && !(isApply && url.searchParams.get("fieldManager"))) return [415, {}];
    const body = isApply ? await json(request) : undefined;
    if (body && body.metadata.name !== name) return [400, {}];
    this.bindings = this.bindings.filter((each) => each.workspace !== workspace || each.body.metadata.name !== name);
    if (body) this.bindings.push({ workspace, host: headers.host, body });
    return [200, body ?? {}];
  }
}

/** A stand-in that ends with the test. */
export function standInFor({ onTestFinished }) {
  const standIn = new StandIn();
  onTestFinished(() => standIn.close());
  return standIn;
}
