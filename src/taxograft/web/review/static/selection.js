// The curator's selection for one term, before it is accepted.
//
// An option is a concept with a `kind`: "parent" places the term under the concept, and "same"
// makes the term a synonym of it. A parent option whose `id` is null stands for the top level.

const getOptionKey = (option) => `${option.kind} ${option.id}`;

export class TermSelection {
  /** The options from the saved decision and from the concept picker. */
  #addedOptions;
  /** Null until the curator selects an option. */
  #explicitPrimaryOption;
  /** The parents besides the primary option, by option key. */
  #additionalParents;
  /** The ids of the concepts to move under the term. */
  movedIds;

  constructor(term) {
    const [primaryOption, ...otherOptions] = term.chosen;
    this.term = term;
    this.#addedOptions = term.chosen;
    this.#explicitPrimaryOption = primaryOption ?? null;
    this.#additionalParents = new Map(otherOptions.map((option) => [getOptionKey(option), option]));
    this.movedIds = new Set(term.moved);
  }

  /** The suggestions, then all other added or selected options, so new suggestions remove none. */
  get options() {
    const allOptions = [
      ...this.term.options,
      ...this.term.further,
      ...this.#addedOptions,
      this.#explicitPrimaryOption,
      ...this.#additionalParents.values(),
    ].filter(Boolean);
    return [...Map.groupBy(allOptions, getOptionKey).values()].map((duplicates) => duplicates[0]);
  }

  /** Until the curator selects an option, this is the top-ranked suggestion. */
  get primaryOption() {
    if (!this.#explicitPrimaryOption) return this.options[0];
    const primaryKey = getOptionKey(this.#explicitPrimaryOption);
    return this.options.find((option) => getOptionKey(option) === primaryKey);
  }

  get isSynonym() {
    return this.primaryOption?.kind === "same";
  }

  /** The primary option, followed by the additional parents if it allows any. */
  get selectedOptions() {
    const { primaryOption } = this;
    if (!primaryOption) return [];
    if (this.isSynonym || primaryOption.id === null) return [primaryOption];
    const additionalParents = [...this.#additionalParents.values()];
    return [primaryOption, ...additionalParents.filter(({ id }) => id !== primaryOption.id)];
  }

  /** The decision that accepting would send to the server. */
  get decision() {
    const { id, version } = this.term;
    const parents = this.selectedOptions
      .map((option) => option.id)
      .filter((parentId) => parentId !== null);
    if (this.isSynonym) return { id, version, action: "synonym", parents };
    if (this.term.finding) return { id, version, action: "move", parents };
    // New suggestions may have removed a checked concept, and only displayed ones may be moved.
    const childIds = this.term.children.map((child) => child.id);
    const children = childIds.filter((childId) => this.movedIds.has(childId));
    return { id, version, action: "add", parents, children };
  }

  /** What each accepting input in DECISION_INPUTS would decide, as comparable strings. */
  get outcomesByInput() {
    const digitOutcomes = this.options.map((option, index) => [index + 1, getOptionKey(option)]);
    const { action, parents, children } = this.decision;
    const acceptOutcome = JSON.stringify([action, parents, children]);
    return { ...Object.fromEntries(digitOutcomes), accept: acceptOutcome };
  }

  /** The decision as a phrase that follows the term's label, such as "under tea". */
  get description() {
    const labels = this.selectedOptions.map((option) => option.label);
    if (this.isSynonym) return `as the same as ${labels[0]}`;
    return this.primaryOption?.id === null ? "at the top level" : `under ${labels.join(" and ")}`;
  }

  /** Whether the selected options are exactly the present parents of a finding's concept. */
  get isUnchanged() {
    const presentCount = this.term.options.filter((option) => option.present).length;
    const { selectedOptions } = this;
    const isPresent = ({ id }) => this.term.options.some((o) => o.present && o.id === id);
    return selectedOptions.length === presentCount && selectedOptions.every(isPresent);
  }

  /** What accepting does: a `verb`, and phrases like "Accept under tea", "accepted under tea". */
  get phrases() {
    const findingVerbs = this.isUnchanged ? ["Keep", "kept"] : ["Move", "moved"];
    const [verb, participle] = this.term.finding ? findingVerbs : ["Accept", "accepted"];
    const { description } = this;
    return { verb, command: `${verb} ${description}`, outcome: `${participle} ${description}` };
  }

  isPrimary(option) {
    return getOptionKey(option) === getOptionKey(this.primaryOption);
  }

  isAdditionalParent(option) {
    return this.#additionalParents.has(getOptionKey(option));
  }

  canBeAdditionalParent(option) {
    return option.kind === "parent" && option.id !== null;
  }

  selectOption(option) {
    this.#explicitPrimaryOption = option;
  }

  /** Selects the option at `offset` from the primary option, wrapping around at both ends. */
  selectAdjacentOption(offset) {
    const { options } = this;
    const primaryIndex = options.findIndex((option) => this.isPrimary(option));
    this.selectOption(options.at((primaryIndex + offset) % options.length));
  }

  toggleAdditionalParent(option) {
    const key = getOptionKey(option);
    if (!this.canBeAdditionalParent(option) || this.#additionalParents.delete(key)) return;
    // The primary option is now part of an explicit selection, so it stops following the ranking.
    this.#explicitPrimaryOption ??= this.primaryOption;
    this.#additionalParents.set(key, option);
  }

  toggleMove(conceptId) {
    if (!this.movedIds.delete(conceptId)) this.movedIds.add(conceptId);
  }

  /** Clears the moves if there are any, and otherwise selects all suggested moves. */
  toggleAllMoves() {
    if (this.movedIds.size) this.movedIds.clear();
    else for (const child of this.term.children) this.movedIds.add(child.id);
  }

  /** Adds and selects an option from the concept picker. */
  addOption(option, isAdditional) {
    this.#addedOptions = [...this.#addedOptions, option];
    if (!isAdditional || this.isSynonym || !this.primaryOption?.id) this.selectOption(option);
    else if (!this.isAdditionalParent(option)) this.toggleAdditionalParent(option);
  }
}
