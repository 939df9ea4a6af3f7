"""Measures which bit flips hurt a model, and runs it protected.

>>> model = unflip.Model("sentence-transformers/all-MiniLM-L6-v2")
>>> vectors = model.encode(texts)
>>> model.scan(texts, by="role,bit", protect=["none", "repair"]).to_pandas()
"""

from unflip._c import VERSION as __version__
from unflip._choice import Choice
from unflip._errors import (
    Error,
    FaultError,
    FileError,
    FormatError,
    LimitError,
    OutOfMemoryError,
    ResultWarning,
    UnsupportedError,
    UsageError,
)
from unflip._fault_model import FaultModel, StruckSite
from unflip._guard import RECOMPUTE, REFUSE, Guard, GuardedSite
from unflip._metric import Metric
from unflip._model import Model
from unflip._options import Faults, Options, ReportOptions, StudyOptions
from unflip._packs import PackInfo, mend_pack, verify_pack
from unflip._records import Box, Counts, Info, Label, Port, Prediction, Run, Site, Token
from unflip._reports import Figure, Plan, Report, Results, StressResults, Trace

__all__ = [
    "RECOMPUTE",
    "REFUSE",
    "Box",
    "Choice",
    "Counts",
    "Error",
    "FaultError",
    "FaultModel",
    "Faults",
    "Figure",
    "FileError",
    "FormatError",
    "Guard",
    "GuardedSite",
    "Info",
    "Label",
    "LimitError",
    "Metric",
    "Model",
    "Options",
    "OutOfMemoryError",
    "PackInfo",
    "Plan",
    "Port",
    "Prediction",
    "Report",
    "ReportOptions",
    "ResultWarning",
    "Results",
    "Run",
    "Site",
    "StressResults",
    "StruckSite",
    "StudyOptions",
    "Token",
    "Trace",
    "UnsupportedError",
    "UsageError",
    "__version__",
    "mend_pack",
    "verify_pack",
]
