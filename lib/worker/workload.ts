import { FairSlots, type HandlersBySource } from '../core/fair-slots.js';
import { KIB } from '../core/limits.js';
import type { Run } from '../store/runs.js';
import type { Job } from './job.js';
import type { WorkerSettings } from './worker-options.js';

const LARGE_BYTES = 256 * KIB;
const PACE_WINDOW_MS = 100;
const MOST_CLAIMED_AHEAD = 200;
const SUSPECT_HEAD_START_MS = 1_000;

interface Pace {
  windowStart: number;
  current: number;
  previous: number;
}

export interface WaitingJob {
  job: Job;
  start(isStarted: boolean): void;
}

/** What this process has claimed, and so how much more it may claim: by slots, by bytes, and by risk of a crash. */
export class Workload {
  /** By run id, from before the claim is sent until the result is recorded. */
  private readonly held: Map<number, Job | undefined> = new Map();
  private readonly slots: FairSlots;
  /** The owners that have work in the database. Others' claimed jobs leave them their share of the slots. */
  private wanting: ReadonlySet<string> = new Set();
  private readonly waiting: Map<string, WaitingJob[]> = new Map();
  private readonly paces: Map<string, Pace> = new Map();
  private readonly suspects: Map<number, { run: Run; since: number }> = new Map();
  private bytes: number = 0;
  private largeCount: number = 0;

  constructor(
    private readonly settings: WorkerSettings,
    handlers: HandlersBySource,
  ) {
    this.slots = new FairSlots(settings.concurrency, handlers);
  }

  get isEmpty(): boolean {
    return this.held.size === 0;
  }

  get isFull(): boolean {
    return this.held.size >= this.settings.concurrency;
  }

  get hasWaiting(): boolean {
    return this.waiting.size > 0;
  }

  holds(runId: number): boolean {
    return this.held.has(runId);
  }

  jobs(): Job[] {
    return [...new Set(this.held.values())].filter((job) => job !== undefined);
  }

  setWanting(owners: ReadonlySet<string>): void {
    this.wanting = owners;
    this.startWaiting();
  }

  /** The jobs that the owner could start now. */
  freeSlotsFor(owner: string): number {
    return this.waiting.has(owner) ? 0 : this.shareOf(owner);
  }

  /** Those, and for a quick handler as many again as it finishes in a tenth of a second. */
  roomFor(owner: string): number {
    return Math.max(0, this.shareOf(owner) + this.claimedAheadFor(owner) - this.waitingCountOf(owner));
  }

  /** Whether its room is worth a claim. Each claim costs as much as several quick jobs, so it waits for half to be gone. */
  isRunningLow(owner: string): boolean {
    return this.waitingCountOf(owner) <= this.claimedAheadFor(owner) / 2 && this.roomFor(owner) > 0;
  }

  isQuick(owner: string): boolean {
    return this.recentlyFinished(owner) >= this.settings.concurrency;
  }

  fits(run: Run, owner: string): boolean {
    const isWithinBudget = this.bytes + run.size <= this.settings.bodyBudgetBytes;
    const isOnlyOne = run.size > LARGE_BYTES ? this.largeCount === 0 : this.held.size === this.largeCount;
    return (isWithinBudget || isOnlyOne) && (run.interruptions === 0 || this.mayTrySuspect(run, owner));
  }

  hold(run: Run): void {
    this.held.set(run.id, undefined);
    if (run.interruptions > 0) this.suspects.set(run.id, { run, since: performance.now() });
    this.bytes += run.size;
    if (run.size > LARGE_BYTES) this.largeCount++;
  }

  noteJob(job: Job): void {
    for (const { id } of job.runs) this.held.set(id, job);
  }

  drop(run: Run): void {
    if (!this.held.delete(run.id)) return;
    this.suspects.delete(run.id);
    this.bytes -= run.size;
    if (run.size > LARGE_BYTES) this.largeCount--;
  }

  /** Resolves with `true` once the job has a slot, or with `false` if it was turned away. */
  awaitSlot(job: Job): Promise<boolean> {
    return new Promise((start) => {
      if (this.waiting.get(job.owner)?.push({ job, start })) return;
      this.waiting.set(job.owner, [{ job, start }]);
      this.startWaiting();
    });
  }

  giveSlot(owner: string): void {
    this.slots.give(owner);
    this.paceOf(owner).current++;
    this.startWaiting();
  }

  /** Takes out the jobs that have waited for `ms`. Their claims are better given to another instance. */
  takeWaiting(ms: number): WaitingJob[] {
    const latest = performance.now() - ms;
    return [...this.waiting].flatMap(([owner, jobs]) =>
      this.takeFirst(owner, jobs.findLastIndex(({ job }) => job.since <= latest) + 1),
    );
  }

  private shareOf(owner: string): number {
    return this.slots.isFull ? 0 : this.nextOwners(owner).filter((next) => next === owner).length;
  }

  private nextOwners(...asking: string[]): string[] {
    return this.slots.sharedAmong([...asking, ...this.waiting.keys(), ...this.wanting]);
  }

  private startWaiting(): void {
    while (this.hasWaiting && !this.slots.isFull) {
      const owner = this.nextOwners().find((next) => this.waiting.has(next));
      if (owner === undefined) return;
      this.slots.takeNow(owner);
      this.takeFirst(owner, 1)[0]?.start(true);
    }
  }

  private waitingCountOf(owner: string): number {
    return this.waiting.get(owner)?.length ?? 0;
  }

  private claimedAheadFor(owner: string): number {
    return Math.min(this.recentlyFinished(owner), MOST_CLAIMED_AHEAD);
  }

  private takeFirst(owner: string, count: number): WaitingJob[] {
    const jobs = this.waiting.get(owner) ?? [];
    if (count >= jobs.length) this.waiting.delete(owner);
    return jobs.splice(0, count);
  }

  // Runs that were cut off together start apart, so that the next crash shows which of them causes it.
  private mayTrySuspect(run: Run, owner: string): boolean {
    if (this.freeSlotsFor(owner) === 0 && this.recentlyFinished(owner) === 0) return false;
    const latest = performance.now() - SUSPECT_HEAD_START_MS;
    return [...this.suspects.values()].every(
      (other) => other.since <= latest && other.run.interruptions === 1 && run.interruptions === 1,
    );
  }

  private recentlyFinished(owner: string): number {
    const { current, previous } = this.paceOf(owner);
    return Math.max(current, previous, 1) - 1;
  }

  private paceOf(owner: string): Pace {
    const now = performance.now();
    let pace = this.paces.get(owner);
    if (!pace || now - pace.windowStart > PACE_WINDOW_MS) {
      const previous = pace && now - pace.windowStart < 2 * PACE_WINDOW_MS ? pace.current : 0;
      this.paces.set(owner, (pace = { windowStart: now, current: 0, previous }));
    }
    return pace;
  }
}
