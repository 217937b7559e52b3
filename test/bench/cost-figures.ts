// The dollar amounts that the README and docs/guides/cost.md give. The benchmark writes them, and a test keeps them true.
import { bills } from "../../infra/cli/cost/bill.js";
import { money } from "../../infra/cli/cost/lines.js";
import { PER_INVOCATION } from "../../infra/cli/cost/measured-sweeps.js";
import { PER_PASS } from "../../infra/cli/cost/measured.js";
import { POD_PRICE } from "../../infra/cli/cost/prices.js";

const IDLE = { passesPerDay: 0, operators: 1, replicas: 2, podPrice: POD_PRICE, freeTier: false };
const cases = (option, changes, ...counts) => counts.map((clusters) => ({ option, clusters, ...changes }));
const forEach = (changes) => cases("podless", changes, 1, 3, 10, 100);
const inTen = (option) => [0, 10_000].flatMap((passesPerDay) => cases(option, { passesPerDay }, 10));

/** How each row of a table begins, and what the amounts in it are the cost of, for one cluster and month. */
export const ROWS = {
  "| [No pod]": inTen("podless"),
  "| `local` ": inTen("local"),
  "| [`relay`]": inTen("relay"),
  "| [`sqs`]": inTen("sqs"),
  "| Idle |": forEach({}),
  "| Idle, with metrics off |": forEach({ metrics: false }),
  "| Idle, with a sweep every 5 minutes |": forEach({ sweepMinutes: 5 }),
  "| Idle, with the free tier |": forEach({ freeTier: true }),
  "| 20 edits and 200 passes a day |": forEach({ passesPerDay: 200 }),
  "| A timer is due in every minute |": forEach({ passesPerDay: 1440, editsPerDay: 0 }),
  "| 1,000 edits and 10,000 passes a day |": forEach({ passesPerDay: 10_000 }),
};

/** Rows of those names that hold no amount belong to other tables, and stay as they are. */
export function withCosts(page, perPass = PER_PASS, perInvocation = PER_INVOCATION) {
  function amountOf({ option, ...changes }) {
    const { dollars } = bills({ ...IDLE, ...changes }, perPass, perInvocation).find((bill) => bill.option === option);
    return money(dollars.total / changes.clusters);
  }
  return page.replace(/^\|.*/gm, (row) => {
    const amounts = Object.entries(ROWS)
      .find(([start]) => row.startsWith(start))?.[1]
      .map(amountOf);
    return amounts ? row.replace(/\$\d+\.\d\d/g, () => amounts.shift()) : row;
  });
}
