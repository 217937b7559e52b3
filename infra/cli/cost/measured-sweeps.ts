/** What one invocation uses of each billed service, with 512 MB of Lambda memory. `npm run bench -- --write` writes this. */
export const PER_INVOCATION = {
  schedule: { gbSeconds: 0.0066, logKb: 0, uploadedKb: 0 },
  idle: { gbSeconds: 0.34, logKb: 0.23, uploadedKb: 25 },
  cold: { gbSeconds: 0.76, logKb: 0.23, uploadedKb: 25 },
  busy: { gbSeconds: 2.5, logKb: 0.46, uploadedKb: 84 },
  nudge: { gbSeconds: 0.37, logKb: 0, uploadedKb: 0 },
  nudged: { gbSeconds: 2.7, logKb: 0.66, uploadedKb: 73 },
};
