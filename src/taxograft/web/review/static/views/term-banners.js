// The banners below the current term's definition.

import { createElement } from "../dom.js";
import { formatCount, formatPath, quoteText } from "../format.js";
import { isUndecided } from "./filters.js";

function describeFinding({ status, options, duplicates, size, state }) {
  if (state === "written") return "";
  const paths = options
    .filter(({ present, id }) => present && id)
    .map(({ path }) => formatPath(path));
  const duplicatePaths = duplicates.map(({ path }) => formatPath(path)).join("; ");
  return [
    paths.length
      ? `The file has it under ${paths.join("; ")}.`
      : "The file has it at the top level.",
    status === "misplaced" && "Other parents seem to fit it better.",
    duplicatePaths && `It seems to be the same as ${duplicatePaths}. To merge them, edit the file.`,
    paths.length > 1 && "A move replaces these parents, except those that you mark “also”.",
    size > 0 && `A move takes along ${formatCount(size, "concept")} below it.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function createBanners(term) {
  const createBanner = (className, ...children) =>
    createElement(`p.banner.${className}`, {}, children);
  const createButton = (content, command) =>
    createElement("button", { "data-command": command }, content);
  const { awaited: undecidedParent, relisted: termListFields, conflicts } = term;
  const findingText = term.finding && describeFinding(term);
  return [
    conflicts.length > 0 &&
      createBanner(
        "warn",
        `${conflicts.join(" ")} Decide again to settle this.`,
        termListFields && createButton("Use the list’s wording", "useTermListText"),
      ),
    findingText && createBanner("plain", findingText),
    term.state === "written" &&
      createBanner("plain", "This is in the file now. Make any change there."),
    term.error &&
      createBanner("bad", `This term cannot be placed (${term.error}). Edit or reject it.`),
    isUndecided(term) &&
      term.status === "no_fit" &&
      createBanner("plain", "This seems to be from another domain."),
    isUndecided(term) && term.llm_note && createBanner("plain", `Note: ${term.llm_note}.`),
    undecidedParent &&
      createBanner(
        "plain",
        `${term.waiting ? "It waits for" : "It may belong under"} ${quoteText(undecidedParent.label)}, which is still undecided.`,
        createButton(
          ["Go to it ", createElement("kbd", { "aria-hidden": true }, "G")],
          "goToUndecidedParent",
        ),
      ),
    term.namesakes.map((concept) =>
      createBanner("plain", `Named like, but distinct from: ${formatPath(concept.path)}`),
    ),
  ];
}
