"""The promises of a deferral rule and of a report, on simulated rows."""

from benchmarks.decisions import deferral, segments
from benchmarks.runner import Experiment

_TABLES = {"deferral": deferral.table, "segments": segments.table}

EXPERIMENT = Experiment(
    summary="Deferral rules keep their bounds, and reports name the segment that was planted.",
    parts={"deferral": deferral.measure, "segments": segments.measure},
    tables=lambda figures: [_TABLES[part](found) for part, found in figures.items()],
    seeds=(0, 1, 2, 3, 4),
    method=(
        "**Deferral.** The classes are normal in six columns, and the model is the best "
        "classifier, for seven classes with its logits doubled. Each calibration has new rows, of "
        f"which about {deferral.NAMED_ROWS} are of the named class. Every rule has a `max_miss` of "
        f"{deferral.MAX_MISS} for it and a `confidence` of {deferral.CONFIDENCE}. It is judged on "
        "20,000 rows by their true chances, and one that accepts nothing counts as 0. The best "
        "rule knows those chances, and is found by a linear program. **Segments.** Each seed fits "
        "and calibrates on 1,000 rows each, of eight columns, with noise that follows one of "
        "them. Each report is on new rows. A planted segment is the top tenth of another column, "
        "with its noise doubled. It counts as named if the two share over half of their union."
    ),
)
