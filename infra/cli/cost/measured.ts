/** What one pass uses of each billed service, with 512 MB of Lambda memory, as `npm run bench` measured it. */
export const PER_PASS = {
  sqs: { sqsRequests: 3, invocations: 1, gbSeconds: 0.011 },
  relay: { invocations: 2, gbSeconds: 0.0041 },
};
