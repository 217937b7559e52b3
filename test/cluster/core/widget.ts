import { ConfigMap, defineController, Event } from "rouse";
import { receiptOf } from "../../../shared/protocol/receipt-homes.js";
import { Widget } from "./resources.js";

export const widgetController = (options) =>
  defineController({ name: "widget", for: Widget, owns: [ConfigMap], ...options });

export const configMap = (name, data = {}) => ConfigMap.of({ metadata: { name }, data });

/** Copies `spec.value` to a ConfigMap of the same name, and to the status. */
export const mirror = widgetController({
  async reconcile(widget, ctx) {
    const child = await ctx.apply(configMap(widget.metadata.name, { value: widget.spec.value }));
    ctx.status.value = child.data.value;
  },
});

export const createWidget = (rouse, spec = {}, name = "w") => rouse.create(Widget, { metadata: { name }, spec });
export const editWidget = (rouse, spec, name = "w") => rouse.patch(Widget, name, { spec });
export const poke = (rouse, name = "w", kind = Widget) =>
  rouse.patch(kind, name, { metadata: { annotations: { poke: String(Math.random()) } } });
export const widgetReceipt = async (rouse, name = "w") => receiptOf(await rouse.get(Widget, name), "widget");

/** It writes more of the status than a receipt. */
export const isStatusWrite = (call) =>
  call.subresource === "status" && Object.keys(call.body.status).some((key) => key !== "receipts");
export const isReceiptWrite = (call) =>
  call.verb === "patch" &&
  (call.body.status?.receipts?.widget ?? call.body.metadata?.annotations?.["receipt.rouse.dev/widget"]) !== undefined;
/** Each call as its verb and target, such as `patch widgets/status`. */
export const summaryOf = (calls) =>
  calls.map(
    ({ verb, resource, subresource }) => `${verb} ${[resource?.plural, subresource].filter(Boolean).join("/")}`,
  );
export const reasonsOf = async (rouse) => (await eventsOf(rouse)).map(({ reason }) => reason).sort();
export const callsOn = (calls, kind) => calls.filter((call) => call.resource?.plural === kind.resource.plural);

/** Runs `action` once, just before the first call that `matches`. */
export function before(rouse, matches, action) {
  rouse.intercept = async (call, proceed) => {
    if (matches(call)) {
      rouse.intercept = undefined;
      await action();
    }
    return proceed();
  };
}

export function forget(rouse) {
  rouse.hints.length = 0;
  rouse.calls.length = 0;
}

export const eventsOf = async (rouse) =>
  (await rouse.list(Event)).filter(({ source }) => source.component === "rouse-widget");
