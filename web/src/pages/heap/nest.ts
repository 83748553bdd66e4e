export type Nested<Row> = Row & { parent?: Nested<Row>; children: Nested<Row>[] };

/** The top rows of a flat list in which each row is followed by those below it. */
export function nest<Row extends { depth: number }>(rows: Row[]): Nested<Row>[] {
  const top: Nested<Row>[] = [];
  const trail: Nested<Row>[] = [];
  for (const row of rows) {
    const parent = trail[row.depth - 1];
    const nested = { ...row, parent, children: [] };
    (parent?.children ?? top).push(nested);
    trail[row.depth] = nested;
  }
  return top;
}
