"""Drives a review session in the test's process, with a real store."""

import time

import taxograft
from taxograft.review.choices import ReviewChoice
from taxograft.review.files import ReviewFiles
from taxograft.review.finish import ReviewFinalizer
from taxograft.review.session import ReviewSession
from taxograft.review.store import ReviewStore
from taxograft.web.review import views
from taxograft.web.review.preview_views import serialize_preview
from tests.support.paths import FORMAT_1_DIRECTORY

SUGGESTION_TIMEOUT_SECONDS = 60
FAST_PLACER_OPTIONS = {"method": "nearest-concept", "encoder": FORMAT_1_DIRECTORY / "vectors.txt"}


class ReviewDriver:
    """Methods that take a term's `label` first reload any changed file, as a page load does.

    Without `terms_path`, it is a review of the audit's findings.
    """

    def __init__(
        self,
        taxonomy_path,
        terms_path,
        output_path=None,
        placer_options=FAST_PLACER_OPTIONS,
        **read_options,
    ):
        self.taxonomy_path, self.terms_path = taxonomy_path, terms_path
        self.output_path = output_path
        self.store_path = (terms_path or taxonomy_path).with_suffix(".sqlite")
        self._placer_options, self._read_options = placer_options, read_options
        self.session = None

    def start_session(self):
        """Close the current session, if any, and start a new one on the same store."""
        self.close()
        terms_path = self.terms_path and str(self.terms_path)
        files = ReviewFiles(
            str(self.taxonomy_path), terms_path, self.output_path, self._read_options
        )
        inputs, store = files.read_inputs(), ReviewStore(self.store_path)
        placer = taxograft.Placer(inputs.taxonomy, **self._placer_options)
        try:
            self.session = ReviewSession(files, inputs, store, placer)
        except taxograft.TaxograftError:
            store.close()
            raise
        return self

    def close(self):
        if self.session:
            self.session.suggestion_worker.close()
            self.session.store.close()
        self.session = None

    @property
    def target_path(self):
        return self.session.files.target_path

    def find_entry(self, label):
        self.session.reload_if_outdated()
        return next(e for e in self.session.draft.entries.values() if e.term.label == label)

    def decide_term(self, label, action, *parents, children=()):
        """Like `decide_entry`, but with the labels of concepts or accepted terms for ids."""
        entry = self.find_entry(label)
        concepts = self.session.draft.build_taxonomy().values()
        id_by_label = {concept.label: concept.id for concept in concepts}
        parent_ids = [id_by_label[parent] for parent in parents]
        child_ids = [id_by_label[child] for child in children]
        return self.decide_entry(entry.id, action, *parent_ids, child_ids=child_ids)

    def decide_entry(self, entry_id, action, *parent_ids, child_ids=()):
        """Apply a choice to the entry's current version, and return the undo step's number."""
        version = self.session.draft.entries[entry_id].version
        choice = ReviewChoice(entry_id, version, action, parent_ids, tuple(child_ids))
        return self.session.apply_choices([choice])

    def get_detail(self, label):
        return self.get_entry_detail(self.find_entry(label).id)

    def get_entry_detail(self, entry_id):
        """Return the entry's JSON for the page, after all suggestions are up to date."""
        deadline = time.monotonic() + SUGGESTION_TIMEOUT_SECONDS
        while self.session.suggestion_worker.is_busy:
            assert time.monotonic() < deadline, "Timed out waiting for the suggestion worker."
            time.sleep(0.005)
        return views.serialize_entry(self.session, self.session.draft.entries[entry_id])

    def get_state(self, label):
        detail = self.get_detail(label)
        return "conflict" if detail["conflicts"] else detail["state"]

    def get_preview(self):
        return serialize_preview(ReviewFinalizer(self.session).build_preview())

    def build_download(self, kind, preview_key=None):
        return ReviewFinalizer(self.session).build_download(kind, preview_key)

    def save_changes(self, preview_key=None):
        """Save with `preview_key`, or by default with the key of a new preview."""
        preview_key = preview_key or self.get_preview()["key"]
        ReviewFinalizer(self.session).save_changes(preview_key)

    def load_target(self):
        return taxograft.load(self.target_path)

    def get_saved_ids(self):
        """Return the target file's concept ids by label, and fail on a duplicate label."""
        taxonomy = self.load_target()
        id_by_label = {concept.label: concept.id for concept in taxonomy.values()}
        assert len(id_by_label) == len(taxonomy)
        return id_by_label


def replace_text(path, old_text, new_text):
    text = path.read_text("utf-8")
    assert old_text in text
    path.write_text(text.replace(old_text, new_text), "utf-8")


def append_text(path, text):
    path.write_text(path.read_text("utf-8") + text, "utf-8")
