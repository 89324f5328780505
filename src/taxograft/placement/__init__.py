"""Turn a method's rankings into placements with paths and statuses, and write them out."""

from taxograft.placement.audit import Finding
from taxograft.placement.model_loading import PlacerSettings
from taxograft.placement.output import save, save_findings
from taxograft.placement.placer import Placer
from taxograft.placement.results import Candidate, Placement

__all__ = ["Candidate", "Finding", "Placement", "Placer", "PlacerSettings", "save", "save_findings"]
