import { base } from '../../jest.config.js';

// These install from the registry and take minutes, so `npm test` leaves them to `npm run check:package`.
export default {
  ...base,
  rootDir: '../..',
  roots: ['<rootDir>/test/package'],
  testPathIgnorePatterns: [],
  testTimeout: 900_000,
  maxWorkers: 1,
};
