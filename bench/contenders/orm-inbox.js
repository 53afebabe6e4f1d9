import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { databaseOption, ORMS } from '../../test/orms/open-orm.js';
import { PATH, SECRET, TYPE } from '../harness/event.js';
import { ROOT } from '../harness/install.js';
import { applyEffect } from './effect.js';
import { decorateMethod } from './verifying-controller.js';

export { countOpen, countStored, fill, label, tables } from './inbox.js';

/** The inbox in an app on `orm`. */
export async function wire({ connection: { url }, poolSize, orm, build = ROOT }) {
  const library = pathToFileURL(join(build, 'dist/esm'));
  const { stripe, WebhookHandler, WebhookModule } = await import(`${library}/index.js`);
  const opened = ORMS[orm](url, poolSize);
  const writer = { insert: (_entity, row) => opened.client.insert('effect', row) };
  class Payments {
    handle(event) {
      return applyEffect(writer, event.payload);
    }
  }
  decorateMethod(Payments, 'handle', WebhookHandler('stripe', TYPE));
  const database = await databaseOption(orm, opened, url, library);
  const inbox = WebhookModule.forRoot({
    sources: { stripe: stripe({ secret: SECRET }) },
    route: { aliases: { [PATH]: 'stripe' } },
    database,
  });
  return { imports: [inbox], providers: [Payments] };
}
