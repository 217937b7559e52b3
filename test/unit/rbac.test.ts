import { ConfigMap, Node, Secret } from "rouse";
import { expect, test } from "vitest";
import { grantsFor } from "../../infra/install/rbac.js";
import { widgetController } from "../cluster/core/widget.js";

function granted(identity, options, served) {
  const { description } = widgetController({ owns: [], reconcile() {}, ...options });
  return grantsFor([{ controllers: [description] }], [identity], served).flatMap(({ namespace = "*", rules }) =>
    rules.map(({ resources, resourceNames, verbs }) =>
      [namespace, resources, resourceNames, verbs].filter(Boolean).join(" "),
    ),
  );
}

test("the forwarder may only list and watch, and only what is tracked", () => {
  expect(granted("forwarder", { owns: [ConfigMap], peeks: [Secret] })).toEqual([
    "* configmaps list,watch",
    "* widgets list,watch",
  ]);
});

test("the function gets what it declares, and never a watch", () => {
  expect(granted("function", { owns: [ConfigMap], reads: [Node] }).sort()).toEqual([
    "* configmaps create,delete,get,list,patch",
    "* events create,get,patch",
    "* nodes get,list",
    "* widgets get,patch",
    "* widgets/finalizers update",
    "* widgets/status patch",
  ]);
});

test("served namespaces narrow all but cluster-scoped kinds and kinds with a place of their own", () => {
  expect(granted("forwarder", { reads: [Node, Secret.in("platform").named("registry")] }, ["a"])).toEqual([
    "* nodes list,watch",
    "a widgets list,watch",
    "platform secrets registry list,watch",
  ]);
});
