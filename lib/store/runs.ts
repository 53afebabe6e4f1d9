import { queueName, UNMATCHED } from '../core/queue-names.js';
import type { RunState } from '../core/run-states.js';
import type { Database } from './database.js';
import type { Session } from './dialects/dialect.js';
import { joined, list, sql, trusted, type Sql } from './sql.js';

/** A run as it was last seen. Every move gives it a new token, so a move based on an old sight does nothing. */
export interface Run {
  id: number;
  token: number;
  event_seq: number;
  handler: string;
  source: string;
  type: string;
  size: number;
  state: RunState;
  /** Empty for none. */
  group_key: string;
  order_key: Buffer | null;
  order_lock: Buffer | null;
  concurrency_key: string | null;
  debounce_key: string | null;
  debounced_since: number | null;
  snoozed_since: number | null;
  attempts: number;
  interruptions: number;
  replays: number;
  list_size: number | null;
  failure: string | null;
}

export const RUN_COLUMNS: Sql = trusted(
  'id, token, event_seq, handler, source, type, size, state, group_key, order_key, order_lock, concurrency_key, ' +
    'debounce_key, debounced_since, snoozed_since, attempts, interruptions, replays, list_size, failure',
);

/** A run that has just become ready, for the workers to hear of. */
export interface ReadyRun {
  event_seq: number;
  queue: string;
}

/** Repeats the condition of the partial index on `state`, which SQLite would not infer. */
export const NOT_DONE: Sql = trusted(`state <> 'done'`);

const PAGE = 500;

export function inStates(states: readonly RunState[]): Sql {
  return trusted(`state IN (${states.map((state) => `'${state}'`).join(', ')})`);
}

type Queued = Pick<Run, 'source' | 'handler' | 'attempts' | 'snoozed_since' | 'debounced_since'>;

/** Whether the run has already had its turn, or its wait. */
export function isRetry(run: Queued): boolean {
  return run.handler !== UNMATCHED && (run.attempts > 0 || run.snoozed_since !== null || run.debounced_since !== null);
}

/** The queue in which the run waits when it is `ready`. */
export function queueOf(run: Queued): string {
  return queueName({ source: run.source, handler: run.handler, isRetry: isRetry(run) });
}

export function asReady(run: Run): ReadyRun {
  return { event_seq: run.event_seq, queue: queueOf(run) };
}

/** A session whose every statement commits by itself, and so holds no connection between them. */
export function eachAlone(database: Database, purpose: 'read' | 'write'): Session {
  return { run: (statement) => database.session(purpose, (session) => session.run(statement)) };
}

export async function readNow(database: Database, session: Session): Promise<number> {
  return (await session.run<{ now: number }>(sql`SELECT ${database.now} AS now`)).rows[0]?.now as number;
}

export function eventSeqsOf(runs: readonly Pick<Run, 'event_seq'>[]): Sql {
  return list([...new Set(runs.map((run) => run.event_seq))]);
}

/** The runs in one state that meet `condition`, oldest first. The run table is called `r` there. */
export async function* pagesOfRuns<Extra = unknown>(
  database: Database,
  state: RunState,
  condition: Sql,
  extraColumns: Sql = trusted('1 AS one'),
): AsyncGenerator<(Run & Extra)[]> {
  const { syntax } = database;
  const { where, columns } = syntax.stretch('state', trusted(`'${state}'`), 'event_seq');
  for (let after = { event_seq: 0, id: 0 }; ;) {
    // Without the outer limit, PostgreSQL expects a long query and takes longer to compile it than to run it.
    const runs = await database.select<Run & Extra>(sql`SELECT * FROM (
      SELECT ${RUN_COLUMNS}, ${extraColumns} FROM ${database.table('run')} r ${syntax.useIndex('run_state')}
      WHERE ${where} AND ${NOT_DONE} AND ${condition}
        AND event_seq >= ${after.event_seq} AND (event_seq > ${after.event_seq} OR id > ${after.id})
      ORDER BY ${joined(columns)}, id LIMIT ${syntax.pageLimit(PAGE)}) AS page LIMIT ${PAGE}`);
    if (runs.length > 0) yield runs;
    if (runs.length < PAGE) return;
    after = runs.at(-1) as Run;
  }
}
