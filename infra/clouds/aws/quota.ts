import { createRequire } from "node:module";
import { join } from "node:path";

/** The parts of `@aws-sdk/client-lambda` that are used. */
interface LambdaSdk {
  Lambda: new (config: object) => {
    getAccountSettings(input: object): Promise<{ AccountLimit?: { ConcurrentExecutions?: number } }>;
  };
}

/** Lambda refuses a reservation that would leave the account less than this. */
const UNRESERVED = 100;

/** The account's concurrency quota in the region, or `undefined` if it cannot be read. The SDK is osls's own. */
export async function concurrencyQuota(oslsPath: string, config: object): Promise<number | undefined> {
  const { Lambda } = createRequire(join(oslsPath, "index.js"))("@aws-sdk/client-lambda") as LambdaSdk; // Untyped require.
  const settings = await new Lambda(config).getAccountSettings({}).catch(() => undefined);
  return settings?.AccountLimit?.ConcurrentExecutions;
}

/** CloudFormation would find this out minutes later, and roll back. Other stacks' reservations are not counted. */
export function checkReservation(reserved: number, quota: number | undefined): void {
  if (quota === undefined || reserved + UNRESERVED <= quota) return;
  throw new Error(
    `this account may run ${quota} Lambda instances at once, too few to reserve ${reserved} for the relay and leave ${UNRESERVED}; ` +
      'raise "Concurrent executions" in Service Quotas, or set relayConcurrency in serverless.yml lower or to none',
  );
}
