import { ConfigMap, Secret } from "rouse";
import { describe, expect, test } from "vitest";
import { CHECK_INS, checkInWrite } from "../../../shared/protocol/check-in.js";
import { Gadget } from "../simulation/system.js";
import { forwarderRig, MINUTE, version } from "./forwarder-rig.js";

describe.for(["relay", "sqs"])("on %s", (delivery) => {
  test("a code-only deploy and its rollback each cost one pass for each primary", async () => {
    const rig = forwarderRig({ delivery });
    await rig.create(5);
    for (const epoch of ["new", "installed"]) {
      rig.deployed.versions = [version(epoch)];
      await rig.clock.run(11 * MINUTE);
      expect(rig.epochs()).toEqual([epoch]);
    }
    expect(rig.seen.passes).toBe(15);
    expect(rig.server.find(CHECK_INS.plural, "gadgets").spec.epoch).toBe("installed");
  });

  test("a forged epoch prompts a check-in, and costs one pass over that primary alone", async () => {
    const rig = forwarderRig({ delivery });
    await rig.create(5);
    const { gadget } = rig.server.find("gadgets", "0").status.receipts;
    rig.patch(Gadget, "0", { status: { receipts: { gadget: gadget.replace('"installed"', '"forged"') } } });
    await rig.clock.run(MINUTE);
    expect(rig.seen).toMatchObject({ checkIns: 2, passes: 6 });
    expect(rig.epochs()).toEqual(["installed"]);
  });

  test("a CheckIn object that answers none of the forwarder's check-ins is not believed", async () => {
    const rig = forwarderRig({ delivery });
    await rig.create();
    const answer = { epoch: "forged", contract: version("forged").fn.description };
    rig.server.call(checkInWrite("ns", "gadgets", { id: "guessed" }, answer, rig.clock.now()));
    await rig.clock.run(5 * MINUTE);
    expect(rig.seen.passes).toBe(1);
  });

  test.for(["off", "ignored", "lost"])("with check-ins %s, the installed epoch counts", async (checkIns) => {
    const rig = forwarderRig({ delivery, checkIns, code: version("new") });
    await rig.create();
    await rig.clock.run(60 * MINUTE);
    // Its receipts never agree, so it is tried ever less often.
    expect(rig.seen.passes).toBeGreaterThan(5);
    expect(rig.seen.passes).toBeLessThanOrEqual(16);
    expect(rig.seen.checkIns === 0).toBe(checkIns === "off");

    rig.deployed.versions = [version("installed")];
    await rig.clock.run(16 * MINUTE);
    expect([rig.epochs(), rig.forwarder.stats().busy]).toEqual([["installed"], 0]);
  });

  test("after a rollback to a function that cannot answer, the installed epoch counts again", async () => {
    const rig = forwarderRig({ delivery, code: version("new") });
    await rig.create(3);
    rig.deployed.versions = [version("installed", { old: true })];
    await rig.clock.run(13 * MINUTE);
    expect([rig.epochs(), rig.seen.passes, rig.forwarder.stats().busy]).toEqual([["installed"], 6, 0]);
  });

  test.for([1, 2, 3])("two versions that both answer for an hour cause bounded work (seed %i)", async (seed) => {
    const rig = forwarderRig({ delivery, seed });
    await rig.create(10);
    rig.deployed.versions = [version("installed"), version("new")];
    rig.patch(Gadget, "0", { spec: { value: "two" } });
    await rig.clock.run(60 * MINUTE);
    expect((rig.seen.passes - 10) / 10, "passes for each primary").toBeLessThanOrEqual(12);

    rig.deployed.versions = [version("new")];
    await rig.clock.run(26 * MINUTE);
    expect([rig.epochs(), rig.forwarder.stats().busy]).toEqual([["new"], 0]);
  });

  test.for(["before the forwarder starts", "while it runs"])(
    "with new code deployed %s, a primary and ten edits of its child cost 11 passes",
    async (when) => {
      const rig = forwarderRig({ delivery, code: version(when === "while it runs" ? "installed" : "new") });
      await rig.clock.run(MINUTE);
      rig.deployed.versions = [version("new")];
      await rig.create();
      for (let edit = 0; edit < 10; edit++) {
        rig.patch(ConfigMap, "0", { data: { value: "tampered" } });
        await rig.clock.run(2 * MINUTE);
      }
      expect([rig.seen.passes, rig.values()]).toEqual([11, ["one"]]);
    },
  );

  test("what the installed contract lacks is logged once, before any pass", async () => {
    const rig = forwarderRig({ delivery, code: version("new", { reads: [Secret] }) });
    await rig.clock.run(25 * MINUTE);
    expect(rig.seen.logs.filter(({ level }) => level === "warn")).toMatchObject([
      {
        message: "the function needs more than is installed",
        missing: "the controller gadget needs to get, list Secret",
      },
    ]);
    expect(rig.seen).toMatchObject({ checkIns: 3, passes: 0 });
  });
});
