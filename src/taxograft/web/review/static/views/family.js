// The line about the terms that wait for the current term, or are proposed under or beside it.

import { getElement } from "../dom.js";
import { listFamily } from "../families.js";
import { formatCount, quoteText } from "../format.js";

export function renderFamily(selection) {
  const { descendants, siblings } = listFamily(selection);
  const waitingRows = descendants.map(({ row }) => row).filter((row) => row.waiting);
  const describeOpenTerms = (members, position) => {
    const count = members.filter(({ row }) => row.state === "open").length;
    return count && `${formatCount(count, "term")} ${position}`;
  };
  const proposals = [
    describeOpenTerms(descendants, "under it"),
    describeOpenTerms(siblings, "beside it"),
  ].filter(Boolean);
  const otherText = waitingRows.length > 1 ? ` and ${waitingRows.length - 1} more` : "";
  const sentences = [
    waitingRows.length && `Waiting for it: ${quoteText(waitingRows[0].label)}${otherText}.`,
    proposals.length && `Proposed: ${proposals.join(", and ")}.`,
  ].filter(Boolean);
  getElement("#relatives").hidden = !sentences.length;
  getElement("#relatives span").textContent = sentences.join(" ");
  getElement("#relatives button").hidden = !proposals.length;
}
