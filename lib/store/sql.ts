export type SqlValue = string | number | Buffer | null | undefined;

/** A statement, or a piece of one, with its values kept apart from its text. */
export class Sql {
  constructor(
    readonly texts: readonly string[],
    readonly values: readonly (SqlValue | Sql)[],
  ) {}

  /** `bind` gives the text that stands for one value. */
  render(bind: (value: string | number | Buffer) => string): string {
    let text = this.texts[0] ?? '';
    for (let index = 0; index < this.values.length; index++) {
      const value = this.values[index];
      if (value instanceof Sql) text += value.render(bind);
      else text += value === null || value === undefined ? 'NULL' : bind(value);
      text += this.texts[index + 1];
    }
    return text;
  }
}

export function sql(texts: TemplateStringsArray, ...values: (SqlValue | Sql)[]): Sql {
  return new Sql(texts, values);
}

/** Text that goes into a statement as it is. Never for outside input. */
export function trusted(text: string): Sql {
  return new Sql([text], []);
}

/** Trusted text that is not known until the statement is sent. */
export function trustedLater(text: () => string): Sql {
  return Object.assign(trusted(''), { render: text });
}

export function joined(items: readonly (SqlValue | Sql)[], separator: string = ', '): Sql {
  return new Sql([...items.map((_, index) => (index === 0 ? '' : separator)), ''], items);
}

/** The inside of `IN (…)`. An empty list matches nothing. */
export function list(items: readonly (SqlValue | Sql)[]): Sql {
  return items.length === 0 ? trusted('NULL') : joined(items);
}

/**
 * Makes a statement's text once, to be sent again and again with other numbers. `build` gets stand-ins for those. Each
 * statement that comes of it has the same array as its `texts`.
 */
export function reusable<Name extends string>(
  names: readonly Name[],
  build: (numbers: Record<Name, number>) => Sql,
): (numbers: Record<Name, number>) => Sql {
  const standIns = names.map((_, index) => Number.MIN_SAFE_INTEGER + index);
  const order: Name[] = [];
  const text = build(Object.fromEntries(names.map((name, index) => [name, standIns[index]])) as never).render(
    (value) => {
      const name = names[standIns.indexOf(value as number)];
      return name && order.push(name) ? '\0' : integerLiteral(value as number);
    },
  );
  const texts = text.split('\0');
  return (numbers) =>
    new Sql(
      texts,
      order.map((name) => numbers[name]),
    );
}

/** The servers get numbers as literals, which spares PostgreSQL a cast on each of them. */
export function integerLiteral(value: number): string {
  if (!Number.isSafeInteger(value)) throw new RangeError(`${value} is no integer`);
  return value < 0 ? `(${value})` : String(value);
}
