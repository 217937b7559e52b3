/** fast-check's options for a property on the real API server. ROUSE_PROPERTY_SCALE multiplies the number of runs. */
export function runs(count) {
  const { ROUSE_PROPERTY_SCALE = 1, ROUSE_SEED = 1 } = process.env;
  return { numRuns: Math.ceil(count * Number(ROUSE_PROPERTY_SCALE)), seed: Number(ROUSE_SEED) };
}
