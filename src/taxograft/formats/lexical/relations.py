"""The relations between synsets other than hypernymy, as the Global WordNet schema names them."""

_MERONYM_KINDS = ("part", "member", "substance", "location", "portion")
_PAIRS = (
    *((f"holo_{kind}", f"mero_{kind}") for kind in _MERONYM_KINDS),
    ("holonym", "meronym"),
    ("domain_topic", "has_domain_topic"),
    ("domain_region", "has_domain_region"),
    ("exemplifies", "is_exemplified_by"),
    ("entails", "is_entailed_by"),
    ("causes", "is_caused_by"),
    *((name, name) for name in ("also", "attribute", "similar")),
)
INVERSE_RELATIONS = {**dict(_PAIRS), **{inverse: name for name, inverse in _PAIRS}}
