import { revision } from './bookmarks.js';
import type { Database } from './database.js';
import type { Session } from './dialects/dialect.js';
import { lockUnchanged, moveRuns, type RunChanges } from './move-runs.js';
import { asReady, queueOf, type ReadyRun, type Run } from './runs.js';
import { joined, sql, type Sql } from './sql.js';

const DEADLINE_MS = 5_000;
const ROWS_PER_INSERT = 500;
const NOT_YET_TRIED = { attempts: 0, snoozed_since: null, debounced_since: null };

export interface Match {
  name: string;
  /** Its process is gone or replaced. The run counts for nothing unless the handler comes back. */
  standsBy: boolean;
}

export interface NewRun extends Pick<Run, 'event_seq' | 'handler' | 'source' | 'type' | 'size' | 'group_key'> {
  state: 'ready' | 'standby';
  order_key: Buffer | null;
  /** For a run that `replay` adds. */
  isReplay?: boolean;
  /** See `SeenRun`. */
  key_error?: string | null;
}

/** A match that was made with an outdated view of the handlers does nothing, however long its worker was frozen. */
function isCurrent(database: Database, seenRevision: number): Sql {
  return sql`${revision(database)} = ${seenRevision}`;
}

export function markUnhandled(database: Database, runs: readonly Run[], seenRevision: number): Promise<number> {
  return moveRuns(database, 'findNoHandler', runs, { onlyIf: isCurrent(database, seenRevision) });
}

/** Puts each run in the queue of the handler that `changes` names. */
export async function assignRuns<T extends Run>(
  database: Database,
  runs: readonly T[],
  changes: (run: T) => Pick<RunChanges, 'handler' | 'order_key' | 'order_lock' | 'debounced_since'>,
): Promise<ReadyRun[]> {
  await moveRuns(database, 'assign', runs, { changes });
  return runs.map((run) => asReady({ ...run, ...changes(run) }));
}

/** Gives each unmatched run to the first of its matches, and adds a run for each other. Gives those that it split. */
export function splitRuns<T extends Run & { matches: readonly Match[] }>(
  database: Database,
  runs: readonly T[],
  seenRevision: number,
): Promise<{ split: T[]; ready: ReadyRun[] }> {
  return database.transaction(async (session) => {
    const split = await lockUnchanged(database, session, runs, isCurrent(database, seenRevision));
    await moveRuns(database, 'assign', split, { session, changes: ({ matches }) => ({ handler: matches[0]?.name }) });
    const added = split.flatMap((run) =>
      run.matches
        .slice(1)
        .map(({ name, standsBy }): NewRun => ({ ...run, handler: name, state: standsBy ? 'standby' : 'ready' })),
    );
    const first = split.map((run) => asReady({ ...run, handler: (run.matches[0] as Match).name }));
    return { split, ready: [...first, ...(await addRuns(database, session, added))] };
  }, DEADLINE_MS);
}

export async function addRuns(database: Database, session: Session, runs: readonly NewRun[]): Promise<ReadyRun[]> {
  const { now } = database;
  const ready: ReadyRun[] = [];
  const values = runs.map((run) => {
    const { event_seq, handler, source, type, size, group_key, state, isReplay } = run;
    const queue = state === 'ready' ? queueOf({ source, handler, ...NOT_YET_TRIED }) : undefined;
    if (queue) ready.push({ event_seq, queue });
    return sql`(${joined([event_seq, handler, source, type, size, group_key, state, queue, now])},
      ${queue && run.order_key}, ${isReplay ? 1 : 0}, ${isReplay ? now : null}, ${run.key_error})`;
  });
  for (let from = 0; from < values.length; from += ROWS_PER_INSERT) {
    await session.run(sql`INSERT INTO ${database.table('run')}
      (event_seq, handler, source, type, size, group_key, state, queue, ready_at, order_key, replays, reopened_at, key_error)
      VALUES ${joined(values.slice(from, from + ROWS_PER_INSERT))}`);
  }
  return ready;
}

/** For a run whose handler takes its type in another build only. */
export function leaveToOthers(database: Database, runs: readonly Run[], delayMs: number): Promise<number> {
  const due_at = sql`${database.now} + ${delayMs}`;
  return moveRuns(database, 'leaveToOthers', runs, { changes: () => ({ due_at }) });
}
