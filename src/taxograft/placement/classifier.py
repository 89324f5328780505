"""The `Classifier`, which files items such as products under existing categories."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

from taxograft.encoders.hub import DEFAULT_ENCODER
from taxograft.errors import TaxograftError
from taxograft.formats.items import detect_item_roles
from taxograft.methods import CLASSIFIER_METHOD, Assessment
from taxograft.placement.graft import Graft
from taxograft.placement.inputs import convert_terms
from taxograft.placement.items import convert_to_item_placement
from taxograft.placement.model_loading import PlacerSettings
from taxograft.placement.placer import Placer
from taxograft.placement.results import Placement
from taxograft.taxonomy import Taxonomy, Term
from taxograft.utils.cache import Cache

if TYPE_CHECKING:
    from taxograft.llm.consultation import Consultant


class Classifier(Placer):
    """Files items under the categories of one taxonomy. Reuse it, as you would a `Placer`.

    Args:
        taxonomy: The taxonomy, such as `load` returns.
        inner: Whether any category may get items. By default, only the leaves and the categories
            that have examples do.
        **settings: The keyword arguments of `Placer`, other than `method`. The effort "thorough"
            adds a larger encoder. `examples` has items that are already filed, as a path, a data
            frame, dictionaries or `Query`s.

    Raises:
        InputError: If `examples` cannot be read, or names no category of the taxonomy.
    """

    def __init__(
        self, taxonomy: Taxonomy, *, inner: bool = False, **settings: Unpack[PlacerSettings]
    ) -> None:
        if (method := settings.get("method")) not in (None, CLASSIFIER_METHOD):
            raise TaxograftError(f"The method {method} cannot classify items. Leave it out.")
        consultant = None
        if (llm := settings.pop("llm", None)) is not None:
            from taxograft.llm.consultation import Consultant

            # Before the training, so that a missing key or an invalid batch file fails at once.
            consultant = Consultant(llm, Cache(settings.get("cache")))
        settings["method"] = CLASSIFIER_METHOD
        if inner:
            settings["options"] = {**settings.get("options", {}), "inner": True}
        super().__init__(taxonomy, **settings)
        self._attach_consultant(consultant)

    @classmethod
    def from_placer(cls, placer: Placer, examples: Any = None, inner: bool = False) -> Self:
        """Return a classifier with the taxonomy, settings and LLM budget of `placer`."""
        resources, settings = placer.fitted_model.resources, PlacerSettings()
        if placer.method == "thorough" and list(placer.encoder.sources) == [DEFAULT_ENCODER]:
            settings = {"effort": "thorough", "language": "en"}
        else:
            settings = {"encoder": placer.encoder}
        settings["names_only"], settings["device"] = placer.names_only, resources.device
        settings["cache"] = resources.cache.directory
        settings["examples"] = examples
        classifier = cls(placer.taxonomy, inner=inner, **settings)
        classifier._attach_consultant(placer._llm.consultant if placer._llm else None)
        return classifier

    def classify(self, items: Any, top: int = 5) -> list[Placement]:
        """Rank the categories of each item.

        Args:
            items: Titles, `Term`s, dictionaries, or a data frame with a column such as `title`.
            top: The maximum number of candidates for each item.

        Returns:
            One placement for each item, in order. Its status is never "exists".
        """
        return self.place(items, top)

    def place(self, terms: Any, top: int = 5, *, nest: bool = True) -> list[Placement]:
        """The same as `classify`. An item is never put under another, whatever `nest` is."""
        return super().place(convert_terms(terms, detect_item_roles), top, nest=False)

    def stream(self, terms: Any, top: int = 5) -> Iterator[Placement]:
        """Yield the results of `classify` in constant memory."""
        items = convert_terms(terms, detect_item_roles)
        return super().stream(list(items) if isinstance(terms, Sequence) else items, top)

    def _attach_consultant(self, consultant: "Consultant | None") -> None:
        if consultant:
            from taxograft.placement.llm.items import ItemReviser

            self._llm = ItemReviser(consultant, self._model)

    def _assess_terms(
        self, batch: Sequence[tuple[str, Term]], top: int, is_batch: bool
    ) -> tuple[list[tuple[Placement, Assessment]], Graft]:
        results, graft = super()._assess_terms(batch, top, is_batch)
        return [(convert_to_item_placement(p, a), a) for p, a in results], graft
