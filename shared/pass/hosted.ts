import type { Controller } from "../author/controller.js";
import { declarationsOf } from "../author/describe.js";
import { checkName, type FunctionDescription } from "../protocol/description.js";
import type { ResourceDefinition } from "../schema/definition.js";
import { isCustomResource } from "../schema/resource.js";
import type { PassHost, PassInput } from "./attempt.js";
import type { Decision } from "./commit.js";
import { decide } from "./decide.js";

/** A function as a host sees it. Only plain data crosses this line, so it may be bundled apart from its host. */
export interface HostedFunction {
  readonly description: FunctionDescription;
  /** The resources that its controllers use, for which Rouse generates CRDs. */
  readonly resources: readonly ResourceDefinition[];
  /** The hint must name one of its controllers. */
  decide(input: PassInput, host: PassHost): Promise<Decision>;
}

function isController(value: unknown): value is Controller {
  return typeof value === "object" && value !== null && "description" in value && "options" in value;
}

/** `exported` is the default export of the function's `index.ts`. */
export function hostFunction(name: string, exported: unknown, epoch: string): HostedFunction {
  checkName("function", name);
  const controllers: unknown[] = Array.isArray(exported) ? exported : [exported];
  if (controllers.length === 0 || !controllers.every(isController)) {
    throw new Error(`the function ${name} must export a controller, or an array of controllers, as its default`);
  }
  const byName = new Map(controllers.map((controller) => [controller.name, controller]));
  if (byName.size < controllers.length) throw new Error(`the function ${name} has two controllers of one name`);

  const kinds = controllers.flatMap(({ options }) => [options.for, ...declarationsOf(options).map(({ kind }) => kind)]);
  return {
    description: { v: 1, name, epoch, controllers: controllers.map(({ description }) => description) },
    resources: [...new Set(kinds.filter(isCustomResource).map(({ definition }) => definition))],
    async decide(input, host) {
      const controller = byName.get(input.hint.controller);
      if (!controller) throw new Error(`the function ${name} has no controller ${input.hint.controller}`);
      return decide(controller, epoch, input, host);
    },
  };
}
