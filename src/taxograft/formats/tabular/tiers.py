"""Find tier columns by their values: each one divides the groups of the previous one."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

from taxograft.formats.document import group_by_key, meets_threshold
from taxograft.formats.profiles import ColumnProfile
from taxograft.formats.tabular.io.table import ColumnsByRole

_MIN_NESTED_FRACTION = 0.8
# These names are tiers only next to other tiers, whose values they divide or group.
_RANK = re.compile(
    r"(?:sub|super|infra|great|major|minor|micro) ?\w+|realm|clade|tribe|series|variety|chapter|"
    r"block|field|area|discipline|branch"
)


def find_numbered_tiers(profiles: Sequence[ColumnProfile]) -> list[int]:
    """Return the columns of names whose headings differ only in a number, if they nest."""
    groups = group_by_key(
        (re.sub(r"\d+", "", profile.words), index)
        for index, profile in enumerate(profiles)
        if re.search(r"\d", profile.words) and profile.is_name
    )
    for indices in groups.values():
        indices.sort(key=lambda index: int(re.findall(r"\d+", profiles[index].words)[0]))
        tiers = [profiles[index] for index in indices]
        if tiers[1:] and (has_row_per_ancestor(tiers) or _divides_groups(tiers[0], tiers[1])):
            return indices
    return []


def find_tiers(profiles: Sequence[ColumnProfile], indices: Sequence[int]) -> list[int]:
    """Return the longest run of the columns at `indices` that nests, or [] if there is none."""
    if indices[1:] and has_row_per_ancestor([profiles[index] for index in indices]):
        return list(indices)
    indices = [index for index in indices if profiles[index].is_name]
    for count in range(len(indices), 1, -1):
        if has_row_per_ancestor([profiles[index] for index in indices[:count]]):
            return indices[:count]
    runs = [[index] for index in indices if len(profiles[index].row_by_key) > 1][:1]
    for index in indices[indices.index(runs[0][0]) + 1 :] if runs else ():
        if _divides_groups(profiles[runs[-1][-1]], profiles[index]):
            runs[-1].append(index)
        else:
            runs.append([index])
    return max((run for run in runs if run[1:]), key=len, default=[])


def find_indented_ids(profiles: Sequence[ColumnProfile]) -> list[int]:
    """Return the adjacent columns of ids of which each row fills one, starting with the first."""
    indices = [i for i, p in enumerate(profiles) if p.is_identifier and not all(p.sample)]
    start = max((index for index in indices if profiles[index].sample[0]), default=0)
    run = list(takewhile(indices.__contains__, range(start, len(profiles))))
    rows = zip(*(profiles[index].sample for index in run), strict=True)
    is_indented = meets_threshold((sum(map(bool, cells)) == 1 for cells in rows), 0.9)
    return run if run[1:] and is_indented else []


def are_reversed(tiers: Sequence[ColumnProfile]) -> bool:
    """Whether tiers without numbers run from the leaves up, as in "species, genus, family"."""
    first, last = tiers[0], tiers[-1]
    return (
        not re.search(r"\d", first.words + last.words)
        and all(last.sample)
        and len(set(first.sample)) > len(set(last.sample))
        and _is_nested(last, first)
        and all(
            _is_nested(upper, lower) or not any(lower.values) for lower, upper in pairwise(tiers)
        )
    )


def find_tier_ids(profiles: Sequence[ColumnProfile], tiers: Sequence[int]) -> ColumnsByRole:
    """Return the "tier ids" role if every tier has a column of its ids on the same side."""
    for offset in (-1, 1):
        indices = [tier + offset for tier in tiers]
        if all(
            0 <= index < len(profiles)
            and profiles[index].is_identifier
            and list(map(bool, profiles[index].sample)) == list(map(bool, profiles[tier].sample))
            and _has_one_value_per_key(_zip_values(profiles[index], profiles[tier]))
            for index, tier in zip(indices, tiers, strict=True)
        ):
            return {"tier ids": indices}
    return {}


def extend_tiers(
    profiles: Sequence[ColumnProfile],
    tiers: Sequence[int],
    unassigned_indices: Sequence[int],
    label: ColumnProfile | None,
) -> list[int]:
    """Return `tiers` with the columns between and next to them that are certainly tiers too."""
    tiers, last_index = list(tiers), len(profiles) - 1
    if tiers[0] > tiers[-1]:  # The columns run from the leaves up, so their mirror image is used.
        mirrored = extend_tiers(
            profiles[::-1],
            [last_index - i for i in tiers],
            [last_index - i for i in reversed(unassigned_indices)],
            label,
        )
        return [last_index - index for index in mirrored]
    for index in unassigned_indices if tiers == sorted(tiers) else ():
        above = [profiles[tier] for tier in tiers if tier < index]
        below = [profiles[tier] for tier in tiers if tier > index]
        profile = profiles[index]
        if not profile.is_name or not tiers[0] - 1 <= index <= tiers[-1] + 1:
            continue
        if not above:
            is_tier = _has_tier_name(profile) and _divides_groups(profile, below[0])
        elif below:
            is_tier = has_row_per_ancestor([*above, profile, *below]) or (
                _is_nested(above[-1], profile)
                and (_is_nested(profile, below[0]) or not any(below[0].values))
            )
        elif label:
            pairs = zip(profile.values, label.values, strict=True)
            is_tier = meets_threshold((value == name for value, name in pairs if value), 0.9)
        else:
            is_tier = _is_last_tier(above, profile)
        if is_tier:
            tiers = sorted([*tiers, index])
    return tiers


def find_possible_tier(
    profiles: Sequence[ColumnProfile], tiers: Sequence[int], unassigned_indices: Sequence[int]
) -> int | None:
    """Return a column next to the tiers that could be one more tier, or an attribute."""
    before, after = min(tiers) - 1, max(tiers) + 1
    if after in unassigned_indices and _distinguishes_rows(
        [profiles[i] for i in tiers], profiles[after]
    ):
        return after
    is_above = (
        before in unassigned_indices
        and profiles[before].is_name
        and len(profiles[before].row_by_key) > 1
        and _divides_groups(profiles[before], profiles[tiers[0]])
    )
    return before if is_above else None


def has_row_per_ancestor(tiers: Sequence[ColumnProfile], min_fraction: float = 0.9) -> bool:
    """Whether enough of the nested rows extend another row by one label, or are indented."""
    rows = zip(*(tier.values for tier in tiers), strict=True)
    paths = {"\n".join(cells).rstrip("\n").casefold() for cells in rows}
    prefixes = (path.rpartition("\n")[0] for path in paths if "\n" in path)
    return meets_threshold(
        (prefix in paths or not prefix.strip() for prefix in prefixes), min_fraction
    )


def are_ids_unique(profiles: Sequence[ColumnProfile], pairs: Iterable[tuple[int, int]]) -> bool:
    """Whether most ids have one label, over all the (id column, label column) `pairs`."""
    values = (pair for i, j in pairs for pair in _zip_values(profiles[i], profiles[j]))
    labels_by_id = group_by_key({(id, label.casefold()) for id, label in values if id and label})
    # A few conflicts are typos. Counters that start anew conflict at their first number.
    has_counters = len(labels_by_id.get("1", ())) > 1
    return not has_counters and meets_threshold(len(v) == 1 for v in labels_by_id.values())


def _has_tier_name(profile: ColumnProfile) -> bool:
    return not profile.name or _RANK.fullmatch(profile.words) is not None


def _is_last_tier(above: Sequence[ColumnProfile], profile: ColumnProfile) -> bool:
    """Whether the rows with a value in `profile` are children of the rows without one."""
    if _has_tier_name(profile) and _is_nested(above[-1], profile):
        return True
    if all(profile.sample):
        return False
    rows = list(
        zip(zip(*(tier.values for tier in above), strict=True), profile.values, strict=True)
    )
    parent_paths = {path for path, value in rows if not value}
    return meets_threshold(
        (not any(path) or (path[-1] and path in parent_paths) for path, value in rows if value), 0.9
    )


def _distinguishes_rows(tiers: Sequence[ColumnProfile], profile: ColumnProfile) -> bool:
    rows = zip(*(tier.values for tier in tiers), profile.values, strict=True)
    paths = {path for path in rows if path[-1]}
    prefixes = {path[:-1] for path in paths}
    return len(prefixes) < len(paths) or not all(map(any, prefixes))


def _is_nested(upper: ColumnProfile, lower: ColumnProfile) -> bool:
    """Whether `lower` divides `upper`, or extends only some of its values, unlike a translation."""
    pairs = _zip_values(lower, upper)
    filled_pairs = {pair for pair in pairs if pair[0]}
    is_partial = any(upper_value for _, upper_value in pairs - filled_pairs)
    return _divides_groups(upper, lower) or (
        is_partial and all(map(all, filled_pairs)) and _has_one_value_per_key(filled_pairs)
    )


def _divides_groups(upper: ColumnProfile, lower: ColumnProfile) -> bool:
    """Whether most values of `lower` have one value of `upper`, and some of them share it."""
    # An empty cell repeats the one above, as in a sheet that names each group once.
    pairs, group = set(), ""
    for upper_value, lower_value in zip(upper.values, lower.values, strict=True):
        group = upper_value or group
        if lower_value:
            pairs.add((lower_value.casefold(), group.casefold()))
    groups = [group for _, group in pairs]
    return "" not in groups and len(set(groups)) < len(pairs) and _has_one_value_per_key(pairs)


def _zip_values(first: ColumnProfile, second: ColumnProfile) -> set[tuple[str, str]]:
    return set(zip(first.values, second.values, strict=True))


def _has_one_value_per_key(pairs: set[tuple[str, str]]) -> bool:
    counts = map(len, group_by_key(pairs).values())
    return meets_threshold((count == 1 for count in counts), _MIN_NESTED_FRACTION)
