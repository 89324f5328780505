"""Move 30 leaves under random parents, and count how many are in the audit's top 60 findings.

python benchmarks/audit.py TAXONOMY [--seed N]
"""

import argparse
import random
from dataclasses import replace

from taxograft import Placer, Taxonomy, load

MOVED_LEAF_COUNT, TOP_FINDING_COUNT = 30, 60


def count_detected_moves(taxonomy, seed):
    """Move random leaves, and return how many of them are among the audit's top findings."""
    rng = random.Random(seed)
    internal_ids = [id for id in taxonomy if taxonomy.children(id)]
    moved_ids = set(rng.sample(sorted(taxonomy.keys() - internal_ids), MOVED_LEAF_COUNT))
    corrupted_taxonomy = Taxonomy(
        replace(c, parents=(rng.choice(internal_ids),)) if c.id in moved_ids else c
        for c in taxonomy.values()
    )
    findings = Placer(corrupted_taxonomy).audit()[:TOP_FINDING_COUNT]
    return len(moved_ids & {finding.id for finding in findings})


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("taxonomy")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{count_detected_moves(load(arguments.taxonomy), arguments.seed)} of {MOVED_LEAF_COUNT}")


if __name__ == "__main__":
    main()
