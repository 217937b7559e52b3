import { lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openRegistry } from "../../shared/registry/registry.js";
import { runCli, tempFolder } from "../support/cli.js";

const entry = { v: 1, keys: [{ id: "a", secret: "sécret" }] };
const clean = JSON.stringify({ v: 1, keys: { east: entry }, "settings/fn": { PORT: 80, WORD: "hi" } }, null, 2);

test.for([
  ["plainly", Buffer.from(clean)],
  ["with a BOM and CRLF", Buffer.from(`\ufeff${clean.replaceAll("\n", "\r\n")}`)],
  ["as UTF-16", Buffer.from(`\ufeff${clean}`, "utf16le")],
])("a registry saved %s is read", async ([, bytes], context) => {
  const path = join(tempFolder(context), "registry.json");
  writeFileSync(path, bytes);
  const registry = openRegistry(path);
  expect(await registry.findKey("east", "a")).toBe("sécret");
  expect(await registry.findKey("constructor", "a")).toBeUndefined();
  expect(await registry.settingsOf("fn")()).toMatchObject({ PORT: "80", WORD: "hi" });
});

test("writers at the same time lose nothing, and only the owner can read the file", async (context) => {
  const path = join(tempFolder(context), "new", "registry.json");
  const names = ["a", "b", "c", "d"];
  await Promise.all(names.map((name) => openRegistry(path).store.put("keys", name, JSON.stringify(entry))));
  expect([...(await openRegistry(path).store.list("keys")).keys()].sort()).toEqual(names);
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test("a write goes through a symbolic link, and keeps what it does not know", async (context) => {
  const [real, link] = ["real", "link"].map((name) => join(tempFolder(context), name));
  writeFileSync(real, JSON.stringify({ v: 1, note: "mine", keys: { east: entry, west: { v: 2 } } }));
  symlinkSync(real, link);
  await openRegistry(link).store.remove("keys", "east");
  expect(JSON.parse(readFileSync(real, "utf8"))).toEqual({ v: 1, note: "mine", keys: { west: { v: 2 } } });
  expect(lstatSync(link).isSymbolicLink()).toBe(true);
});

test.for([
  ['{"token": top-secret', /registry \S+ is not JSON: see line 1, column 11$/],
  ['{\r\n  "v": 1,\r\n\r\n}', /is not JSON: remove the trailing comma on line 2$/],
  ['{"v": 1,\n"note": ",]",\n"list": [1,]}', /is not JSON: remove the trailing comma on line 3$/],
  ['{"v": 1\n"keys": {}}', /is not JSON: see line 2, column 1$/],
  ['{"name": "my-package"}', /is not a version 1 registry$/],
])("a file that holds %j is left as it is", async ([content, problem], context) => {
  const folder = tempFolder(context);
  writeFileSync(join(folder, "file"), content);
  await expect(openRegistry(join(folder, "file")).store.put("keys", "a", "{}")).rejects.toThrow(problem);
  expect([readdirSync(folder), readFileSync(join(folder, "file"), "utf8")]).toEqual([["file"], content]);
});

test.for(["ssm:", "ssm:rouse", "ssm://rouse", "ssm:/a b"])("%s is refused as a location", (location) => {
  expect(() => openRegistry(location)).toThrow("such as ssm:/rouse/prod");
});

test("a mistyped registry is named, and a command that starts one says so", async (context) => {
  const cwd = tempFolder(context);
  const rouse = (line) => runCli(context, [...line.split(" "), "--registry=regsitry.json"], { cwd });
  for (const result of await Promise.all(["cluster list", "cluster remove edge", "key retire edge"].map(rouse)))
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("no registry file regsitry.json;") });
  expect(readdirSync(cwd)).toEqual([]);

  const { stdout, stderr } = await rouse("key new edge");
  expect(stderr).toContain("no registry file regsitry.json, so it was made");
  expect((await rouse(`key retire edge ${stdout.split(".")[0]}`)).stderr).toMatch(
    /Next: rouse key new edge --registry regsitry.json\n$/,
  );
  expect(await rouse("cluster list")).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^No clusters in regsitry.json/),
  });
});
