"""A method's options: typed fields with defaults, validated when they are set."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal, Self, get_args, get_origin, get_type_hints

from taxograft.errors import TaxograftError

_BOOLEAN_VALUES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class MethodOptions:
    """The base class of options. Field names are the public names that `--option` accepts."""

    INFERENCE_OPTIONS: ClassVar[tuple[str, ...]] = ()
    """The options that can be changed without retraining."""
    VALUE_RANGES: ClassVar[dict[str, tuple[float, float]]] = {}
    """The inclusive (minimum, maximum) of numeric options. The default range is (0, 1)."""
    IMPLIED_VALUES: ClassVar[dict[str, object]] = {}
    """For each option added after a release, its value in a saved model that lacks it."""

    @classmethod
    def from_stored_values(cls, values: Mapping[str, object]) -> Self:
        """Return a saved model's options. A later default never applies to an earlier model."""
        return cls().replace_values({**cls.IMPLIED_VALUES, **values})

    def replace_values(self, values: Mapping[str, object]) -> Self:
        """Return a copy with `values`, which may be command-line strings, parsed and validated."""
        current_values, type_hints = asdict(self), get_type_hints(type(self))
        for name in values.keys() - current_values.keys():
            choices = (
                f"Its options are: {', '.join(current_values)}."
                if current_values
                else "It has none."
            )
            raise TaxograftError(f"This method has no option {name!r}. {choices}")
        return replace(
            self, **{n: self._parse_value(n, type_hints[n], str(v)) for n, v in values.items()}
        )

    def get_training_values(self) -> dict[str, Any]:
        """Return the values of the options that affect training."""
        return {k: v for k, v in asdict(self).items() if k not in self.INFERENCE_OPTIONS}

    def _parse_value(self, name: str, option_type: Any, text: str) -> Any:
        text = text.strip().lower()
        if option_type is bool or get_origin(option_type) is Literal:
            choices = (
                _BOOLEAN_VALUES
                if option_type is bool
                else {choice: choice for choice in get_args(option_type)}
            )
            if text in choices:
                return choices[text]
            expected = "true or false" if option_type is bool else " or ".join(choices)
        else:
            minimum, maximum = self.VALUE_RANGES.get(name, (0, 1))
            try:
                number = option_type(text)
            except ValueError:
                number = math.nan
            if minimum <= number <= maximum:
                return number
            type_name = "an integer" if option_type is int else "a number"
            expected = f"{type_name} from {minimum} to {maximum}"
        raise TaxograftError(f"The option {name} must be {expected}, not {text!r}.")
