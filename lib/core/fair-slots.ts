import { parseQueueName, type QueueId } from './queue-names.js';

/** Which handlers each source has. */
export type HandlersBySource = ReadonlyMap<string, readonly string[]>;

interface Sum {
  held: number;
}

interface Owner extends QueueId {
  name: string;
  held: number;
  /** The number of the slot that it took last, counted over all owners. */
  lastTaken: number;
  /** How many its source, and its handler, hold. Shared between owners. */
  ofSource: Sum;
  ofHandler: Sum;
}

/**
 * A counted resource that nobody can use up. An owner is a queue's name. Running work cannot be made to give way, so
 * some slots are kept free for the sources, handlers and first attempts that hold none.
 */
export class FairSlots {
  private used: number = 0;
  private taken: number = 0;
  private readonly owners: Map<string, Owner> = new Map();
  private readonly sums: Map<string, Sum> = new Map();
  private readonly sources: { all: Sum; handlers: Sum[] }[];
  private readonly waiting: { owner: string; grant: () => void }[] = [];

  constructor(
    private readonly size: number,
    handlers: HandlersBySource,
  ) {
    this.sources = [...handlers].map(([source, names]) => ({
      all: this.sumOf(source),
      handlers: names.map((name) => this.sumOf(`${source} ${name}`)),
    }));
  }

  get hasWaiting(): boolean {
    return this.waiting.length > 0;
  }

  get isFull(): boolean {
    return this.used === this.size;
  }

  /** Who gets each of the free slots, in turn, if all of `names` want them. Each goes to whoever holds fewest. */
  sharedAmong(names: readonly string[]): string[] {
    const line = names.map((name) => this.ownerNamed(name));
    line.sort((a, b) => a.lastTaken - b.lastTaken);
    const given: Owner[] = [];
    for (let next = this.nextOf(line); next; next = this.nextOf(line)) {
      this.count(next, 1);
      given.push(next);
    }
    for (const one of given) this.count(one, -1);
    return given.map(({ name }) => name);
  }

  /** For a slot that `sharedAmong` has allowed. */
  takeNow(name: string): void {
    const owner = this.ownerNamed(name);
    owner.lastTaken = ++this.taken;
    this.count(owner, 1);
  }

  take(name: string): Promise<void> {
    if (!this.mayTake(this.ownerNamed(name))) return new Promise((grant) => this.waiting.push({ owner: name, grant }));
    this.takeNow(name);
    return Promise.resolve();
  }

  give(name: string): void {
    this.count(this.ownerNamed(name), -1);
    while (this.waiting.length > 0) {
      const line = this.waiting.map(({ owner }) => this.ownerNamed(owner));
      const next = this.nextOf(line);
      if (!next) return;
      for (const { owner, grant } of this.waiting.splice(line.indexOf(next), 1)) {
        this.takeNow(owner);
        grant();
      }
    }
  }

  private nextOf(line: readonly Owner[]): Owner | undefined {
    let next: Owner | undefined;
    for (const owner of line) if ((!next || owner.held < next.held) && this.mayTake(owner)) next = owner;
    return next;
  }

  private mayTake(owner: Owner): boolean {
    const free = this.size - this.used;
    if (free === 0 || owner.ofSource.held === 0) return free > 0;
    let idleSources = 0;
    let hasIdleHandler = false;
    for (const { all, handlers } of this.sources) {
      if (all.held === 0) idleSources++;
      else hasIdleHandler ||= handlers.some(({ held }) => held === 0);
    }
    const forSources = Math.min(idleSources, Math.max(1, Math.floor(this.size / 3)));
    const forHandlers = hasIdleHandler && owner.ofHandler.held > 0 ? 1 : 0;
    const forFirstAttempts = owner.isRetry && owner.held > 0 && owner.held === owner.ofHandler.held ? 1 : 0;
    return free > Math.min(forSources + forHandlers + forFirstAttempts, Math.floor(this.size / 2));
  }

  private count(owner: Owner, change: number): void {
    this.used += change;
    owner.held += change;
    owner.ofSource.held += change;
    owner.ofHandler.held += change;
  }

  private ownerNamed(name: string): Owner {
    let owner = this.owners.get(name);
    if (!owner) {
      const id = parseQueueName(name);
      const [ofSource, ofHandler] = [this.sumOf(id.source), this.sumOf(`${id.source} ${id.handler}`)];
      this.owners.set(name, (owner = { ...id, name, held: 0, lastTaken: 0, ofSource, ofHandler }));
    }
    return owner;
  }

  private sumOf(key: string): Sum {
    let sum = this.sums.get(key);
    if (!sum) this.sums.set(key, (sum = { held: 0 }));
    return sum;
  }
}
