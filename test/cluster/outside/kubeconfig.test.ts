// Each kubeconfig is given to the real kubectl and to Rouse, and a server notes what each of them sent.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:https";
import { connect as connectTcp } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { pipeline } from "node:stream";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { connect } from "../../../shared/kube/connection.js";
import { kubeconfigAccess } from "../../../shared/kube/kubeconfig.js";
import { writeCertificates } from "../../support/certificates.js";

const GET = { verb: "get", resource: { group: "", version: "v1", plural: "namespaces" }, name: "default" };
const V1 = "client.authentication.k8s.io/v1";
const seen = [];
const site = { servers: [], tunnels: new Set() };

function write(name, content, mode) {
  const path = join(site.folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" ? content : stringify(content), { mode });
  return path;
}

function note({ url, headersDistinct, socket }, response) {
  const headers = Object.entries(headersDistinct).filter(([name]) => /^(authorization|impersonate-)/.test(name));
  const utf8 = (text) => Buffer.from(text, "latin1").toString();
  seen.push({
    ...Object.fromEntries(headers.map(([name, values]) => [name, values.map(utf8)])),
    prefix: url.replace(/\/(version|api\/).*/, ""),
    client: socket.getPeerCertificate?.().subject?.CN,
    serverName: socket.servername || undefined,
    proxied: site.tunnels.has(socket.remotePort),
  });
  response.setHeader("content-type", "application/json").end('{"gitVersion":"v1.34.0"}');
}

async function listen(server) {
  site.servers.push(server);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${server.address().port}`;
}

beforeAll(async () => {
  site.folder = mkdtempSync(join(tmpdir(), "rouse-test-"));
  site.read = writeCertificates(site.folder);
  const tls = { cert: site.read("server.crt") + site.read("intermediate.crt"), key: site.read("server.key") };
  site.secure = await listen(createServer({ ...tls, requestCert: true, rejectUnauthorized: false }, note));
  site.plain = await listen(createHttpServer(note));
  const tunnel = ({ url }, client) => {
    const upstream = connectTcp(url.split(":")[1], "127.0.0.1", () => {
      site.tunnels.add(upstream.localPort);
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      pipeline(client, upstream, client, () => {});
    });
  };
  site.proxy = await listen(createHttpServer().on("connect", tunnel));
  write("token", "from-file\n");
  // Its token is what it was told, so the two callers can be compared on that too.
  const plugin = `#!${process.execPath}
    const { readFileSync } = require("node:fs");
    const { KUBERNETES_EXEC_INFO = "{}", GIVEN } = process.env;
    const info = JSON.parse(KUBERNETES_EXEC_INFO);
    const sorted = (_, value) => value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;
    const token = JSON.stringify({ info, GIVEN, args: process.argv.slice(2) }, sorted);
    const file = (name) => readFileSync(__dirname + "/../" + name, "utf8");
    const pair = { clientCertificateData: file("client.crt"), clientKeyData: file("client.key") };
    const status = process.argv[2] === "certificate" ? pair : { token };
    console.log(JSON.stringify({ apiVersion: info.apiVersion, kind: "ExecCredential", status }));`;
  write("bin/plugin.cjs", plugin, 0o755);
});

afterAll(() => {
  for (const server of site.servers) server.close().closeAllConnections();
  rmSync(site.folder, { recursive: true });
});

function configOf({ cluster, user = { token: "abc" }, ...more } = {}) {
  const { clusters = [], users = [], contexts = [] } = more;
  const base = { server: `https://${site.secure}`, "certificate-authority": "root.crt" };
  return {
    clusters: [...clusters, { name: "c", cluster: { ...base, ...cluster } }],
    users: [...users, { name: "u", user }],
    contexts: [...contexts, { name: "x", context: { cluster: "c", user: "u" } }],
    "current-context": "x",
  };
}

const one = (changes) => () => [write("config", configOf(typeof changes === "function" ? changes() : changes))];
const edited = (edit) => () => [write("config", edit(stringify(configOf())))];
const exec = (more) => ({ apiVersion: V1, command: "./bin/plugin.cjs", interactiveMode: "Never", ...more });
const bearer = (token) => ({ authorization: [`Bearer ${token}`] });
const told = (text) => ({ authorization: [expect.stringContaining(text)] });
const PAIR = { "client-certificate": "client.crt", "client-key": "client.key" };

function kubectl(paths, ...args) {
  const env = { KUBECONFIG: paths.join(delimiter), HOME: site.folder };
  const running = promisify(execFile)(inject("cluster").kubectl, args, { env });
  running.child.stdin.end();
  return running;
}

async function rouse(paths, call = GET) {
  const connection = connect(await kubeconfigAccess({ kubeconfig: paths.join(delimiter) }));
  onTestFinished(connection.close);
  const { code, body } = await connection.call(call);
  if (code === 0) throw new Error(body.message);
  return body;
}

test.for([
  ["an intermediate as its CA", one({ cluster: { "certificate-authority": "intermediate.crt" } }), bearer("abc")],
  ["the server's certificate as its CA", one({ cluster: { "certificate-authority": "server.crt" } }), bearer("abc")],
  ["a TLS server name", one({ cluster: { "tls-server-name": "api.test" } }), { serverName: "api.test" }],
  ["a path prefix", one(() => ({ cluster: { server: `https://${site.secure}/k8s/c-1/` } })), { prefix: "/k8s/c-1" }],
  [
    "a proxy, a TLS server name, an intermediate and a client certificate",
    one(() => ({
      cluster: {
        "proxy-url": `http://${site.proxy}`,
        "tls-server-name": "api.test",
        "certificate-authority": "intermediate.crt",
      },
      user: PAIR,
    })),
    { proxied: true, serverName: "api.test", client: "client" },
  ],
  [
    "a proxy and no verification",
    one(() => ({
      cluster: { "proxy-url": `http://${site.proxy}`, "certificate-authority": "", "insecure-skip-tls-verify": true },
    })),
    { proxied: true },
  ],
  [
    "unused entries that are incomplete",
    one({
      clusters: [{ name: "a" }, { name: "b", cluster: { server: "", "certificate-authority": "gone" } }],
      users: [
        { name: "a", user: null },
        { name: "b", user: { tokenFile: "gone", exec: { command: "" } } },
      ],
      contexts: [{ name: "a", context: { cluster: "", user: "" } }, { name: "b" }],
    }),
    bearer("abc"),
  ],
  ["a token file", one({ user: { tokenFile: "token" } }), bearer("from-file")],
  ["a token and a token file", one({ user: { token: "abc", tokenFile: "token" } }), bearer("from-file")],
  ["a token and a missing token file", one({ user: { token: "abc", tokenFile: "gone" } }), bearer("abc")],
  ["a user name alone", one({ user: { username: "me" } }), { authorization: [`Basic ${btoa("me:")}`] }],
  [
    "every kind of impersonation",
    one({
      user: {
        token: "abc",
        as: "Zoë 山田",
        "as-uid": "7",
        "as-groups": ["a, b", "c"],
        "as-user-extra": { "example.com/scope(s)": ["read", "write"] },
      },
    }),
    { "impersonate-user": ["Zoë 山田"], "impersonate-group": ["a, b", "c"] },
  ],
  ["plain HTTP, which gets no token", one(() => ({ cluster: { server: `http://${site.plain}` } })), { prefix: "" }],
  ["a server with no scheme", one(() => ({ cluster: { server: site.plain } })), { prefix: "" }],
  [
    "no user",
    () => {
      const clusters = [{ name: "c", cluster: { server: `http://${site.plain}` } }];
      return [
        write("config", { ...configOf(), clusters, users: null, contexts: [{ name: "x", context: { cluster: "c" } }] }),
      ];
    },
    { prefix: "" },
  ],
  [
    "a plugin beside it, with arguments and variables",
    one({ user: { exec: exec({ args: ["a b"], env: [{ name: "GIVEN", value: "1" }] }) } }),
    told('"GIVEN":"1","args":["a b"]'),
  ],
  [
    "a plugin of the beta version, as cloud tools write it",
    one({ user: { exec: exec({ apiVersion: `${V1}beta1`, interactiveMode: undefined, args: null, env: null }) } }),
    told('"interactive":false'),
  ],
  [
    "a plugin that is told of the cluster",
    one(() => ({
      cluster: {
        "tls-server-name": "api.test",
        "proxy-url": `http://${site.proxy}`,
        "disable-compression": true,
        extensions: [{ name: "client.authentication.k8s.io/exec", extension: { audience: "a", tries: 2 } }],
      },
      user: { exec: exec({ provideClusterInfo: true }) },
    })),
    told('"config":{"audience":"a","tries":2}'),
  ],
  ["a plugin that gives a certificate", one({ user: { exec: exec({ args: ["certificate"] }) } }), { client: "client" }],
  ["a token and a broken plugin", one({ user: { token: "abc", exec: exec({ command: "./gone" }) } }), bearer("abc")],
  [
    "a certificate and a broken plugin",
    one({ user: { ...PAIR, exec: exec({ command: "./gone" }) } }),
    { client: "client" },
  ],
  [
    "several files, where the first name wins and paths start at each file",
    () => [
      join(site.folder, "gone"),
      write("empty", "# Nothing yet.\n# Nor here.\n"),
      write("deep/first", { users: [{ name: "u", user: { tokenFile: "../token" } }], "current-context": "" }),
      write("config", configOf()),
      write("last", { "current-context": "other" }),
    ],
    bearer("from-file"),
  ],
  ["a key that is repeated", edited((text) => `current-context: old\n${text}`), bearer("abc")],
  ["a second document", edited((text) => `---\n${text}---\ncurrent-context: other\n`), bearer("abc")],
  ["a name that looks like a date", edited((text) => text.replaceAll(": x\n", ": 2026-01-02\n")), bearer("abc")],
  ["a merged map", edited((text) => text.replace("token: abc", "<<: { token: merged }")), bearer("merged")],
  [
    "yes for true",
    edited((text) => text.replace("certificate-authority: root.crt", "insecure-skip-tls-verify: yes")),
    bearer("abc"),
  ],
])("a kubeconfig with %s is used as kubectl uses it", async ([, files, expected]) => {
  const paths = files();
  seen.length = 0;
  await kubectl(paths, "version");
  await rouse(paths);
  expect(seen).toHaveLength(2);
  expect(seen[1]).toEqual(seen[0]);
  expect(seen[1]).toMatchObject(expected);
});

test.for([
  ["another CA", one({ cluster: { "certificate-authority": "stranger.crt" } }), /issuer certificate/],
  ["a wrong TLS server name", one({ cluster: { "tls-server-name": "other.test" } }), /other\.test/],
  ["a CA that is no certificate", one({ cluster: { "certificate-authority": "token" } }), /holds no PEM certificate/],
  ["a missing CA", one({ cluster: { "certificate-authority": "gone" } }), /cannot read certificate-authority: ENOENT/],
  ["a missing token file", one({ user: { tokenFile: "gone" } }), /cannot read tokenFile: ENOENT/],
  ["a certificate with no key", one({ user: { "client-certificate": "client.crt" } }), /has no client-key/],
  ["groups but no user to act as", one({ user: { token: "abc", "as-groups": ["a"] } }), /need "as"/],
  ["a field of the wrong type", one({ user: { token: ["hunter2"] } }), /wrong type at users\.0\.user\.token;/],
  ["a proxy of an unknown kind", one({ cluster: { "proxy-url": "ftp://me:hunter2@127.0.0.1" } }), /proxy-url must/],
  ["broken YAML", edited((text) => text.replace("token: abc", "token: hunter2: x")), /not valid YAML at line \d+/],
  [
    "a plugin that is not installed",
    one({ user: { exec: exec({ command: "no-such-plugin", installHint: "Get it\nfrom us." }) } }),
    /plugin no-such-plugin was not found\. Get it from us/,
  ],
  ["a plugin that needs a terminal", one({ user: { exec: exec({ interactiveMode: "Always" }) } }), /needs a terminal/],
  [
    "a plugin that prints no credential",
    one({ user: { exec: exec({ command: "/bin/echo", args: ["hunter2"] }) } }),
    /printed no ExecCredential/,
  ],
])("a kubeconfig with %s is refused, as by kubectl, and the error quotes no secret", async ([, files, cause]) => {
  const paths = files();
  seen.length = 0;
  await expect(kubectl(paths, "version")).rejects.toThrow();
  const { message } = await rouse(paths).catch((error) => error);
  expect(message).toMatch(cause);
  expect(message).not.toContain("hunter2");
  expect(seen).toEqual([]);
});

test("the API server takes Rouse for the same impersonated user as kubectl", async () => {
  const { server, caData, adminToken } = inject("cluster");
  const paths = one({
    cluster: { server, "certificate-authority": undefined, "certificate-authority-data": btoa(caData) },
    user: { token: adminToken, as: "Zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "a.b/c": ["d"] } },
  })();
  const resource = { group: "authentication.k8s.io", version: "v1", plural: "selfsubjectreviews" };
  const { status } = await rouse(paths, { verb: "create", resource, name: "me", body: {} });
  expect(status).toEqual(JSON.parse((await kubectl(paths, "auth", "whoami", "-o=json")).stdout).status);
  expect(status.userInfo).toMatchObject({ username: "Zoë", uid: "7", extra: { "a.b/c": ["d"] } });
});

test("calls that are refused together run the plugin once more between them", async () => {
  const { server, caData, adminToken } = inject("cluster");
  const runs = write("runs", "");
  const script = `test -s "$0" && token=$1 || token=stale; echo run >> "$0"; echo '{"status":{"token":"'$token'"}}'`;
  const [kubeconfig] = one({
    cluster: { server, "certificate-authority": undefined, "certificate-authority-data": btoa(caData) },
    user: { exec: exec({ command: "sh", args: ["-c", script, runs, adminToken] }) },
  })();
  const connection = connect(await kubeconfigAccess({ kubeconfig }));
  onTestFinished(connection.close);
  const replies = await Promise.all([1, 2, 3, 4].map(() => connection.call(GET)));
  expect(replies.map(({ code }) => code)).toEqual([200, 200, 200, 200]);
  expect(readFileSync(runs, "utf8")).toBe("run\nrun\n");
});
