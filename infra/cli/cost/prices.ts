export const HOURS_A_MONTH = 730;
export const DAYS_A_MONTH = HOURS_A_MONTH / 24;
export const KB_A_GB = 1024 * 1024;

/** AWS list prices in US dollars. */
export const PRICES = {
  region: "us-east-1",
  asOf: "2026",
  each: {
    sqsRequests: 0.5 / 1e6,
    invocations: 0.2 / 1e6,
    gbSeconds: 0.0000133334,
    alarms: 0.1,
    metrics: 0.3,
    logGb: 0.5,
    decryptions: 0.03 / 1e4,
  },
  freeEachMonth: {
    sqsRequests: 1e6,
    invocations: 1e6,
    gbSeconds: 400_000,
    alarms: 10,
    metrics: 10,
    logGb: 5,
    decryptions: 20_000,
  },
  /** For what is sent out of AWS. It depends on where a cluster is, so it is in no total. */
  internetGb: 0.09,
  /** A month of it. Only a function in a VPC may need one, so it is in no total either. */
  natGateway: 33,
  /** Lambda polls each queue even when it is empty, and SQS bills that. */
  idlePollsPerQueue: 648_000,
  fargate: { vcpuHour: 0.04048, gbHour: 0.004445 },
};

/** What a month uses of each billed item, and the GB that sweeps send to their clusters. */
export type Usage = typeof PRICES.each & { trafficGb: number };

export const NOTHING: Usage = {
  sqsRequests: 0,
  invocations: 0,
  gbSeconds: 0,
  alarms: 0,
  metrics: 0,
  logGb: 0,
  decryptions: 0,
  trafficGb: 0,
};

/** A month of the smallest Fargate pod: 0.25 vCPU and 0.5 GB, on x86. */
export const POD_PRICE =
  Math.round((0.25 * PRICES.fargate.vcpuHour + 0.5 * PRICES.fargate.gbHour) * HOURS_A_MONTH * 100) / 100;
