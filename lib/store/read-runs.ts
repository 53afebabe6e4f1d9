import { revision } from './bookmarks.js';
import type { Database } from './database.js';
import type { Session } from './dialects/dialect.js';
import { eachAlone, RUN_COLUMNS, type Run } from './runs.js';
import { sql, type Sql } from './sql.js';

/** A run with what a worker needs to place it. */
export interface SeenRun extends Run {
  /** From the same snapshot, so that the worker knows whether its view of handlers and pauses is current. */
  revision: number;
  /** Why its source's `groupBy` or `orderBy` failed on the event. */
  key_error: string | null;
  /** How long it has been ready. */
  ready_ms: number | null;
}

export interface QueuePage {
  queue: string;
  /** The group that had the last turn. */
  lastGroup: string;
  limit: number;
}

export interface RunOfEvent extends SeenRun {
  is_due: number;
  reply: string | null;
}

function seenColumns(database: Database): Sql {
  return sql`${RUN_COLUMNS}, ${revision(database)} AS revision, ${database.now} - ready_at AS ready_ms,
    key_error`;
}

/**
 * The next runs of each queue. Groups take turns: a page begins with the group after `lastGroup`, and goes round.
 * Inside a group the oldest come first.
 */
export async function readQueues(
  database: Database,
  pages: readonly QueuePage[],
  session: Session = eachAlone(database, 'read'),
): Promise<SeenRun[][]> {
  if (pages.length === 0) return [];
  const { syntax } = database;
  const columns = seenColumns(database);
  const selectPage = (page: number | Sql, queue: string | Sql, lastGroup: string | Sql, limit: number | Sql): Sql => {
    const half = (side: Sql): Sql => sql`SELECT * FROM (
      SELECT ${page} AS page, ${columns} FROM ${database.table('run')} ${syntax.useIndex('run_queue')}
      WHERE queue = ${queue} AND group_key ${side} ${lastGroup}
      ORDER BY group_key, event_seq LIMIT ${syntax.pageLimit(limit)}) AS half`;
    return sql`SELECT * FROM (${half(sql`>`)} UNION ALL ${half(sql`<=`)} LIMIT ${limit}) AS whole`;
  };
  const values = pages.map(({ queue, lastGroup, limit }, page) => [page, queue, lastGroup, limit] as const);
  // Without the outer limit, PostgreSQL expects a long query of a large backlog, and compiles it.
  const { rows } = await session.run<SeenRun & { page: number }>(
    sql`${syntax.forEach(values, selectPage)} LIMIT ${pages.reduce((sum, { limit }) => sum + limit, 0)}`,
  );
  const read = pages.map((): SeenRun[] => []);
  for (const row of rows) read[row.page]?.push(row);
  return read;
}

export function readRunsOfEvent(database: Database, seq: number): Promise<RunOfEvent[]> {
  return database.select(sql`
    SELECT ${seenColumns(database)}, reply, CASE WHEN due_at <= ${database.now} THEN 1 ELSE 0 END AS is_due
    FROM ${database.table('run')} WHERE event_seq = ${seq} ORDER BY id`);
}
