export function percentile(values, rank) {
  const sorted = values.toSorted((a, b) => a - b);
  const position = ((sorted.length - 1) * rank) / 100;
  const below = sorted[Math.floor(position)];
  return below + (sorted[Math.ceil(position)] - below) * (position % 1);
}

/** Gives `undefined` for what was not measured. */
export const medianOf = (samples, who, measure) => samples[who]?.[measure] && percentile(samples[who][measure], 50);
