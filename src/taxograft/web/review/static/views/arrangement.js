// The order of the queue's lines. A line is {row, depth} for a term, or {heading} for a concept.

import { compareLabels, sortByLabel, walkFamily } from "../families.js";

const UNPLACED_HEADING = { label: "Not placed", path: [] };

export function arrangeAsList(rows) {
  return rows.toSorted((a, b) => b.confidence - a.confidence).map((row) => ({ row }));
}

export const hasPosition = (row) =>
  row.state !== "rejected" && row.status !== "error" && (row.parent !== null || !row.same);

/** Groups the terms under their concepts in the taxonomy's order, with new terms nested. */
export function arrangeAsTree(rows) {
  const rowsByParent = Map.groupBy(rows.filter(hasPosition), (row) => row.parent);
  const ids = new Set(rows.filter(hasPosition).map((row) => row.id));
  const visitedRows = new Set();
  const createGroup = (heading, groupRows) => {
    const lines = sortByLabel(groupRows).flatMap((row) => [
      ...walkFamily(row, rowsByParent, visitedRows),
    ]);
    return lines.length ? [{ heading }, ...lines] : [];
  };
  // Groups under a listed term come last, and have unvisited rows only if they form a cycle.
  const groups = [...rowsByParent].sort(
    ([a, [aRow]], [b, [bRow]]) => ids.has(a) - ids.has(b) || comparePaths(aRow.path, bRow.path),
  );
  const unplacedRows = rows.filter((row) => !hasPosition(row));
  return [
    ...groups.flatMap(([, groupRows]) => createGroup(createHeading(groupRows[0].path), groupRows)),
    ...createGroup(UNPLACED_HEADING, unplacedRows),
  ];
}

const createHeading = (path) => ({ label: path.at(-1) ?? "Top level", path: path.slice(0, -1) });

function comparePaths(a, b) {
  const depth = a.findIndex((label, index) => label !== b[index]);
  return depth < 0 || depth === b.length ? a.length - b.length : compareLabels(a[depth], b[depth]);
}
