/** What one pass uses of each billed service, with 512 MB of Lambda memory. `npm run bench -- --write` writes this. */
export const PER_PASS = {
  sqs: { sqsRequests: 3, invocations: 1, gbSeconds: 0.0059 },
  relay: { invocations: 2, gbSeconds: 0.0032 },
};
