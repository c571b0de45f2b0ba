"""Tables, plots and findings that compare methods on the same held-out rows.

>>> from uq_jax import report
>>> result = report.classification([False, True, False], {"entropy": [0.1, 0.9, 0.3]})
>>> result["entropy", "AUROC"]
1.0
"""

from uq_jax.report.classes import classification
from uq_jax.report.estimates import Estimate
from uq_jax.report.finding.segments import Segment
from uq_jax.report.forecasts import Forecast, gaussian, interval
from uq_jax.report.result import Report
from uq_jax.report.values import regression

__all__ = [
    "Estimate",
    "Forecast",
    "Report",
    "Segment",
    "classification",
    "gaussian",
    "interval",
    "regression",
]
