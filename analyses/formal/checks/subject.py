from analyses.claims.subject import STORED, Subject, Values, float_box, may_be_undefined
from analyses.claims.terms import Box
from analyses.formal.display import label, points_table, with_unit
from analyses.formal.sampling import samples

Subject.table = points_table  # type: ignore[attr-defined]
__all__ = ["STORED", "Box", "Subject", "Values", "float_box", "label", "may_be_undefined", "samples", "with_unit"]
