"""Train the pretrained networks of the default method.

    python -m training.pretrain DATA WORK_DIRECTORY [--hold-out RELEASE ...] [--output FILE]

Run it after any change to the ranker's candidates or features. It overwrites
src/taxograft/methods/ranker/prior.safetensors. Finished steps are kept in WORK_DIRECTORY, so that
an interrupted run resumes. Empty it after a change to the code.
"""

import argparse
import pickle
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import safetensors.numpy

from taxograft.encoders import load_encoder
from taxograft.methods.ranker.serialization import (
    PARENT_NETWORK,
    RELATION_NETWORK,
    serialize_networks,
)
from taxograft.utils.cache import Cache
from taxograft.utils.files import write_atomically
from training.datasets.outcome_cases import CaseGenerator
from training.datasets.releases import REAL_RELEASES
from training.datasets.sources import (
    CachingResources,
    build_parent_examples,
    build_release_examples,
    load_sources,
)
from training.networks import train_joint_networks, train_parent_network, train_relation_network

RANKER_WEIGHTS_PATH = Path(__file__).parents[1] / "src/taxograft/methods/ranker/prior.safetensors"


class Pipeline:
    """The steps of pretraining, each of which stores its result in `work_directory`."""

    def __init__(self, data_directory, work_directory):
        self._work_directory = work_directory
        self._resources = CachingResources(load_encoder(), Cache())
        self.sources = self._run_step(
            "sources", lambda: {source.key: source for source in load_sources(data_directory)}
        )
        self._case_generator = CaseGenerator({s.name: s.taxonomy for s in self.sources.values()})

    def get_parent_examples(self, key):
        compute = partial(build_parent_examples, self.sources[key], self._resources)
        return self._run_step(f"parent-examples-{key}", compute)

    def get_parent_network(self):
        """No real release trains this network, so that all can validate the steps after it."""

        def train():
            keys = (key for key, source in self.sources.items() if not source.real_release)
            return train_parent_network([self.get_parent_examples(key) for key in keys])

        return self._run_step("parent-network", train)

    def get_release_examples(self, key):
        def compute():
            masked, network = self.get_parent_examples(key).masked, self.get_parent_network()
            return build_release_examples(
                self.sources[key], masked, network, self._case_generator, self._resources
            )

        return self._run_step(f"release-examples-{key}", compute)

    def _run_step(self, name, compute):
        path = self._work_directory / f"{name}.pickle"
        if not path.exists():
            with write_atomically(path) as file:
                pickle.dump(compute(), file, pickle.HIGHEST_PROTOCOL)
            print(f"Finished {name}.", flush=True)
        return pickle.loads(path.read_bytes())


create_pipeline = cache(Pipeline)


def run_in_worker(directories, step, key):
    step(create_pipeline(*directories), key)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the directory of the data sets and the corpus")
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--hold-out", nargs="+", choices=REAL_RELEASES, default=[])
    parser.add_argument("--output", type=Path, default=RANKER_WEIGHTS_PATH)
    arguments = parser.parse_args()
    arguments.work_directory.mkdir(parents=True, exist_ok=True)
    directories = arguments.data, arguments.work_directory
    pipeline = create_pipeline(*directories)
    # Feature extraction is mostly Python code, so it needs processes to use every core.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:

        def run_for_sources(step):
            list(pool.map(partial(run_in_worker, directories, step), pipeline.sources))

        run_for_sources(Pipeline.get_parent_examples)
        networks = {PARENT_NETWORK: pipeline.get_parent_network()}
        run_for_sources(Pipeline.get_release_examples)
    examples = [
        pipeline.get_release_examples(key)
        for key, source in pipeline.sources.items()
        if not (source.real_release and source.name in arguments.hold_out)
    ]
    networks[RELATION_NETWORK] = train_relation_network(examples)
    networks |= train_joint_networks(examples)
    arguments.output.write_bytes(safetensors.numpy.save(serialize_networks(networks)))


if __name__ == "__main__":
    main()
