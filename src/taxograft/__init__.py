"""Place new terms in a taxonomy.

>>> placer = taxograft.Placer(taxograft.load("drinks.csv"))
>>> placer.place(["flat white"])[0].candidates[0].path
"""

import lazy_loader

# NumPy is slow to import, so each layer is loaded only when __init__.pyi's names need it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
