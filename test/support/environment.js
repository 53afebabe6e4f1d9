import { AsyncLocalStorage } from 'node:async_hooks';
import { TestEnvironment } from 'jest-environment-node';

const storages = new Set();
for (const name of ['run', 'enterWith']) {
  const original = AsyncLocalStorage.prototype[name];
  AsyncLocalStorage.prototype[name] = function (...parameters) {
    storages.add(this);
    return original.apply(this, parameters);
  };
}

/**
 * Each test file loads the library anew, with storages of its own. Node copies every storage that was ever used to
 * each new promise, so without this a worker of Jest gets slower with each file.
 */
export default class extends TestEnvironment {
  async teardown() {
    for (const storage of storages) storage.disable();
    storages.clear();
    await super.teardown();
  }
}
