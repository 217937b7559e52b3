/** Each fault, and the odds that it takes a chance. */
const ODDS = {
  slowCall: 0.05,
  lostCall: 0.04,
  slowWatch: 0.1,
  hungWatch: 0.03,
  brokenWatch: 0.03,
  expiredWatch: 0.15,
  queueDown: 0.1,
  droppedHint: 0.1,
  repeatedHint: 0.2,
  lateHint: 0.1,
  crash: 0.1,
  meddledRead: 0.05,
  meddledWrite: 0.25,
  /** Every attempt of a pass meets a conflict. */
  dogged: 0.1,
  /** A child's status moves before every write of a pass. */
  busyChild: 0.3,
  lostCheckIn: 0.3,
};

export const FAULTS = Object.keys(ODDS);

/** A run has only some of the faults: with all at once, the retries after one mend what a bug lost after another. */
export function chaosOf(faults, random) {
  const chaos = { on: true, strikes: (fault) => chaos.on && faults.includes(fault) && random() < ODDS[fault] };
  return chaos;
}
