import { nowMs } from '../processes/serve.js';
import { startChild } from './child.js';

export const CONNECTIONS = 64;
export const DEFAULTS = { rounds: 5, seconds: 1.2, events: 1_000_000 };
const WARM_UP_FACTOR = 2;
/** Node goes on compiling for some 10,000 events, and until then spends up to half as much again on each. */
const WARM_UP_BACKLOGS = 4;
/** Not measured. A busy server is slow to accept connections, and those first requests would make up the p99. */
const LEAD_IN_SECONDS = 0.2;

/** The load generator. `send` fails on any reply but 2xx, unless `mayRefuse`. */
export function startLoad() {
  const load = startChild('load.js');
  let bestRate = 10_000;
  return {
    prepare: ({ count, seconds }) => load.call('prepare', count ?? 1.5 * bestRate * seconds),
    stop: () => load.call('stop'),
    async send({ port, label }, { connections = CONNECTIONS, mayRefuse, ...plan }) {
      const sent = await load.call('run', { port, connections, ...plan });
      if (!mayRefuse && sent.ids.length < sent.sent) throw new Error(`${label} said ${JSON.stringify(sent.refused)}`);
      if (sent.signedLate > 0) console.error(`  ${sent.signedLate} requests were signed during a round of ${label}`);
      const rate = sent.ids.length / (sent.elapsedMs / 1000);
      bestRate = Math.max(bestRate, rate);
      return { ...sent, rate };
    },
  };
}

/**
 * A warm-up round, then `rounds` that count, each starting with another entrant. Only one server runs at a time, and
 * its database has settled before the next starts. Gives key → `{ label, isOurs, rounds }`.
 */
export async function interleave(entrants, rounds, measure) {
  const keys = Object.keys(entrants);
  const results = {};
  for (const [key, { label, isOurs }] of Object.entries(entrants)) results[key] = { label, isOurs, rounds: [] };
  for (let round = 0; round <= rounds; round++) {
    for (const turn of keys.keys()) {
      const key = keys[(round + turn) % keys.length];
      const entrant = entrants[key];
      entrant.server.resume();
      const sample = await measure(entrant, round === 0);
      await entrant.settle();
      entrant.server.pause();
      if (round > 0) results[key].rounds.push(sample);
    }
  }
  return results;
}

export function receiveRounds(entrants, { rounds, seconds, connections }) {
  const load = startLoad();
  return interleave(entrants, rounds, async (entrant, isWarmUp) => {
    // The warm-up is on all connections: a single one would take too long to get the code compiled.
    const plan = isWarmUp ? { seconds: WARM_UP_FACTOR * seconds } : { seconds, connections };
    await load.prepare({ seconds: plan.seconds + LEAD_IN_SECONDS });
    const leadIn = await load.send(entrant, { ...plan, seconds: LEAD_IN_SECONDS, keepsOpen: true });
    const cpuPer = await entrant.startCpuClock();
    const { ids, rate, p50, p99 } = await load.send(entrant, plan);
    const cpu = await cpuPer(ids.length);
    await entrant.requireStored(leadIn.ids.concat(ids));
    return { rate, p50, p99, ...cpu };
  });
}

/** Timed from waking the workers, so that nobody's polling interval counts. An entrant's `work` may have its own `count`. */
export function drainRounds(entrants, { rounds, backlog, warmUpBacklogs = WARM_UP_BACKLOGS }) {
  return interleave(entrants, rounds, async (entrant, isWarmUp) => {
    const { count = backlog, ...shape } = entrant.work ?? {};
    entrant.server.pause();
    const filled = await entrant.fill(isWarmUp ? warmUpBacklogs * count : count, shape);
    await entrant.store.query('CHECKPOINT');
    const startedAt = nowMs();
    entrant.server.resume();
    const [cpuPer, delivered] = await Promise.all([entrant.startCpuClock(), entrant.wake()]);
    const ids = filled.concat(delivered);
    await entrant.untilHandled(ids.length);
    const cpu = await cpuPer(ids.length);
    const { lastAt } = await entrant.requireOneEffectEach(ids);
    return { rate: ids.length / ((lastAt - startedAt) / 1000), ...cpu };
  });
}
