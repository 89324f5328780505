// Formatting of numbers, labels and concept paths for display.

export const formatNumber = (value) => value.toLocaleString("en");
export const formatCount = (count, noun) =>
  `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
export const quoteText = (text) => `“${text}”`;

export const PATH_SEPARATOR = " › ";

/** `path` lists concepts from the top level down. */
export const formatPath = (path) => path.map((concept) => concept.label).join(PATH_SEPARATOR);
export const formatParentPath = (concept) => formatPath(concept.path.slice(0, -1));

/** The epsilon absorbs floating-point error: 0.29 * 100 is slightly less than 29. */
export const toPercentage = (probability) => probability * 100 + 1e-9;

/** Rounds down, so that a term displayed as 90% meets a threshold of 90%. */
export function formatPercentage(probability) {
  const percentage = Math.floor(toPercentage(probability));
  return percentage < 1 ? "<1%" : `${Math.min(percentage, 99)}%`;
}
