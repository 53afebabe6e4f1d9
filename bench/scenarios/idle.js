import { setTimeout as sleep } from 'node:timers/promises';
import { Entrant } from '../harness/entrant.js';
import { DEFAULTS, startLoad } from '../harness/rounds.js';
import { median, percentile } from '../harness/statistics.js';
import { figure, target, withRange } from '../report/section.js';

const PAUSE_MS = 50;
/** Past the second of the two sweeps with which a worker starts. Later ones come once a minute. */
const QUIET_AFTER_MS = 8000;

async function sendAndHandle(load, inbox, plan) {
  await load.prepare(plan);
  await inbox.server.call('resetTally', new Map());
  const sent = await load.send(inbox, plan);
  const { startedAt } = await inbox.untilHandled(sent.ids.length);
  await inbox.requireOneEffectEach(sent.ids);
  return { ...sent, waits: sent.ids.map((id, index) => startedAt.get(id) - sent.ackedAt[index]) };
}

export async function handlerStart(options) {
  const { rounds, seconds, profile } = { ...DEFAULTS, ...options };
  const inbox = await Entrant.start('inbox', { handles: true, profile });
  const load = startLoad();
  await sendAndHandle(load, inbox, { seconds });
  await inbox.settle();
  const samples = [];
  while (samples.length < rounds) {
    const { p50, p99, waits } = await sendAndHandle(load, inbox, { seconds, connections: 1, pauseMs: PAUSE_MS });
    samples.push({ ack: [p50, p99], start: [median(waits), percentile(waits, 0.99)] });
  }
  const column = (field, index) => samples.map((sample) => sample[field][index]);
  const row = (label, field) => [label, withRange(column(field, 0), 2), withRange(column(field, 1), 2)];
  const perRound = samples.map(({ ack, start }) => start[0] / ack[0]);
  return [
    {
      title: 'From acknowledgement to handler start, when idle',
      note: `Rounds: ${rounds} of ${seconds} s, with a pause of ${PAUSE_MS} ms after each reply.`,
      table: [
        ['', 'p50 ms', 'p99 ms'],
        row('Request to acknowledgement', 'ack'),
        row('Acknowledgement to handler start', 'start'),
      ],
      targets: [target('Acknowledgement to handler start, against the time to acknowledge', perRound, { atMost: 2 })],
      samples,
    },
  ];
}

export async function idleQueries({ seconds = 60, profile }) {
  const inbox = await Entrant.start('inbox', { handles: true, profile });
  await sendAndHandle(startLoad(), inbox, { count: 100 });
  await sleep(QUIET_AFTER_MS);
  await inbox.server.call('countQueries');
  const cpuPer = await inbox.startCpuClock();
  await sleep(seconds * 1000);
  const { serverUs } = await cpuPer(seconds);
  const rate = (await inbox.server.call('queries')) / seconds;
  return [
    {
      title: 'An idle instance',
      note: `Calls to the PostgreSQL driver during ${seconds} s, from ${QUIET_AFTER_MS / 1000} s after the last event.`,
      table: [
        ['', 'Queries/s', 'Server CPU ms/s'],
        [inbox.label, figure(rate, 2), figure(serverUs / 1000, 1)],
      ],
      targets: [target('Queries of an idle instance', [rate], { atMost: 1, unit: '/s' })],
    },
  ];
}
