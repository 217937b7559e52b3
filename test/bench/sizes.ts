export const QUICK = {
  repeats: 1,
  starts: 3,
  edits: 30,
  distantEdits: 3,
  restSeconds: 1,
  warmUp: 10,
  creates: 200,
  many: 800,
  load: { refused: 120, primaries: 200, pods: 50, hung: 10, large: 10 },
  fleet: { members: 20, silentSeconds: 24 },
  sweeps: { primaries: 20, idleRuns: 3 },
};

/** The sizes that the targets are set for. */
export const FULL = {
  repeats: 3,
  starts: 7,
  edits: 200,
  distantEdits: 10,
  restSeconds: 10,
  warmUp: 100,
  creates: 5000,
  many: 10_000,
  load: { refused: 200, primaries: 1000, pods: 500, hung: 20, large: 100 },
  fleet: { members: 200, silentSeconds: 360 },
  sweeps: { primaries: 200, idleRuns: 9 },
};
