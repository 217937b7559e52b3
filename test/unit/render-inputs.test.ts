import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { urlsFor } from "../../infra/cli/delivery-options.js";
import { readDescriptions, relayKeyFrom } from "../../infra/cli/forward-inputs.js";
import { formatRelayKey, newRelayKey } from "../../shared/delivery/relay/key.js";
import { logTo } from "../../shared/runtime/log.js";
import { tempFolder } from "../support/cli.js";

const urls = (...relayUrl) => ["a", "b"].map(urlsFor("relay", { relayUrl }, [{ name: "a" }, { name: "b" }]));

test("each function's URL comes from its name=url, else from the one with {function}", () => {
  expect(urls("https://x.test/{function}?k=v")).toEqual(["https://x.test/a?k=v", "https://x.test/b?k=v"]);
  expect(urls("b=https://b.test/?k=v", "https://x.test")).toEqual(["https://x.test", "https://b.test/?k=v"]);
});

test.for([
  [["https://x.test"], "put {function} in --relay-url"],
  [["a=https://x.test"], "add --relay-url b=URL"],
  [["c=https://x.test"], "names c, which is none of a, b"],
  [["a=https://x.test", "a=https://y.test"], "given twice for a"],
  [["x.test/{function}"], "not an http or https URL"],
  [["https://me:secret@x.test/{function}"], /^the --relay-url of a must not hold a user name or password$/],
])("the URLs %j are refused", ([given, cause]) => expect(() => urls(...given)).toThrow(cause));

test("a description reads the same however it was saved, and a wrong file is not quoted", (context) => {
  const path = join(tempFolder(context), "description.json");
  const description = { v: 1, name: "a", epoch: "e", controllers: [] };
  const text = `\uFEFF${JSON.stringify(description, undefined, 2).replaceAll("\n", "\r\n")}`;
  for (const encoding of ["utf8", "utf16le"]) {
    writeFileSync(path, text, encoding);
    expect(readDescriptions([path])).toEqual([description]);
  }
  expect(() => readDescriptions([path, path])).toThrow("two descriptions are of the function a");
  writeFileSync(path, "hunter2");
  expect(() => readDescriptions([path])).toThrow(
    /json: it is not JSON: see line 1, column 1; "rouse build" writes one$/,
  );
});

test("the relay key follows its file, and the last good one outlives a bad file", (context) => {
  const path = join(tempFolder(context), "key");
  const [first, second] = [newRelayKey(), newRelayKey()];
  const logged = [];
  writeFileSync(path, `\uFEFF${formatRelayKey(first)}\r\n`, "utf16le");
  const key = relayKeyFrom(
    path,
    logTo((level) => logged.push(level)),
  );
  writeFileSync(path, "half");
  expect(key()).toEqual(first);
  rmSync(path);
  expect(key()).toEqual(first);
  writeFileSync(path, formatRelayKey(second));
  expect(key()).toEqual(second);
  expect(logged).toEqual(["warn", "info"]);
});
