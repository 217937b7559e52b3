import { expect, test } from "vitest";
import { Alarms } from "../../infra/forwarder/alarms.js";
import { Backlog } from "../../infra/forwarder/backlog.js";
import { virtualClock } from "./simulation/virtual-clock.js";

const HOUR = 3_600_000;

function setUp() {
  const clock = virtualClock();
  const counts = { set: 0, cancelled: 0 };
  const after = (ms, callback) => {
    const cancel = clock.after(ms, callback);
    counts.set++;
    return () => (counts.cancelled++, cancel());
  };
  const alarms = new Alarms({ now: clock.now, after }, new Backlog(clock));
  const start = clock.now();
  const sleepFor = (ms) => {
    const sleeper = {
      alarm: Infinity,
      due: ms,
      woke: [],
      evaluate() {
        const passed = clock.now() - start;
        if (passed >= this.due) this.woke.push(passed);
        this.alarm = alarms.move(this, this.alarm, passed >= this.due ? Infinity : start + this.due);
      },
    };
    sleeper.evaluate();
    return sleeper;
  };
  return { clock, counts, sleepFor };
}

test("each sleeper wakes once, at its own time", async () => {
  const { clock, sleepFor } = setUp();
  const delays = [1, 59_999, 60_000, 60_001, HOUR + 500, HOUR + 500, HOUR + 30_000];
  const sleepers = delays.map(sleepFor);
  await clock.run(2 * HOUR);
  expect(sleepers.map(({ woke }) => woke)).toEqual(delays.map((ms) => [ms]));
});

test("those due within a far minute share a timer, which ends with the last of them", () => {
  const { counts, sleepFor } = setUp();
  const [last, ...others] = Array.from({ length: 100 }, (_, index) => sleepFor(HOUR + index * 500));
  for (const sleeper of others) Object.assign(sleeper, { due: Infinity }).evaluate();
  expect(counts).toEqual({ set: 1, cancelled: 0 });
  Object.assign(last, { due: Infinity }).evaluate();
  expect(counts).toEqual({ set: 1, cancelled: 1 });
});
