// Runs one project of jest.config.js with the given arguments, and says what it had to leave out. In CI nothing may be left out.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const { env } = process;
const [project, ...options] = process.argv.slice(2);
const folders = (env.PATH ?? '').split(delimiter);
const onPath = (...names) =>
  names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync) ?? '';
env.CHROMIUM_PATH ||= onPath('chromium', 'chromium-browser', 'google-chrome');
env.FIREFOX_PATH ||= onPath('firefox-esr', 'firefox');

const servers = [
  ['PostgreSQL', 'TEST_POSTGRES_URL', 'postgres://user:password@127.0.0.1:5432/postgres'],
  ['MariaDB or MySQL', 'TEST_MARIADB_URL', 'mysql://user:password@127.0.0.1:3306/mysql'],
  ['Redis, for BullMQ', 'TEST_REDIS_URL', 'redis://127.0.0.1:6379'],
];
const browsers = [
  ['The dashboard in Chromium', 'CHROMIUM_PATH', '/path/to/chromium, or chromium on PATH'],
  ['The dashboard in Firefox', 'FIREFOX_PATH', '/path/to/firefox, or firefox on PATH'],
];
const missing = [...servers, ...(project === 'slow' ? browsers : [])]
  .filter(([, variable]) => !env[variable])
  .map(([what, variable, example]) => `  ${what.padEnd(28)}${variable}=${example}`)
  .join('\n');

if (missing && env.CI === 'true') {
  console.error(`With CI=true every test must run. Set:\n${missing}`);
  process.exit(1);
}

const jest = spawnSync(process.execPath, ['node_modules/jest/bin/jest.js', ...options, '--selectProjects', project], {
  stdio: 'inherit',
});
if (missing) console.log(`\nTo test these too, set (a database user must be allowed to create databases):\n${missing}`);
process.exit(jest.status ?? 1);
