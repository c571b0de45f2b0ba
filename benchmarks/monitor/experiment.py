"""Declares the study of the monitors."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from benchmarks.monitor import cases, ours, regression, rivals, tables
from benchmarks.monitor.cases import CLEAN_ROWS, SHIFTED_ROWS, STREAMS, Case
from benchmarks.monitor.ours import CLEAN_STREAMS, FEW_ROWS, LONG_ROWS
from benchmarks.runner import Experiment, Run

_QUICK, _QUICK_ROWS = "digits", 2000
_OF_FALSE_ALARMS = "letter"

METHOD = f"""\
The problems, networks and shifts are those of `shift`, for its first seed. A clean
stream is drawn with replacement from a problem's calibration and test rows, and so are the rows
that every method is calibrated on: as many as the problem has, up to {cases.CALIBRATION_ROWS:,}.
Each of {STREAMS} clean streams of {CLEAN_ROWS:,} rows goes on with {SHIFTED_ROWS} rows of each
shift. A shift is harmful if it raises the error rate by {tables.HARM}. No method gets a label after
calibration. The delay is the number of shifted rows seen at the alarm, and its median is taken over
each shift's streams and then over the harmful shifts. The monitor's constants were
set by reasoning, and none was searched for.

**Rivals.** Kolmogorov-Smirnov tests read each column (of an image, the monitor's three summaries),
each probability and the confidence, with Bonferroni's correction. ADWIN is river's, on the
confidence. The online MMD detector is alibi-detect's, and CBPE is NannyML's estimate of the
accuracy. By default the tests take windows of 100 rows at 5%. The MMD detector has no default, and
is asked for 500 rows between false alarms on windows of 20; it is slow, so it runs on three
streams. For an equal rate of false alarms, each method's limit is the least that none of the
{STREAMS} clean streams passes, so that one more would with a chance of 1 in {STREAMS + 1}. That
takes clean rows and a known length, which no user has. Each rival is then also given the best of
its windows and inputs, with hindsight; a tuned Kolmogorov-Smirnov window slides by a fifth of its
length. Tuned MMD and CBPE are worked out for all rows at once, and
are checked against the packages as they run.

**False alarms** are counted on `{_OF_FALSE_ALARMS}`, with a label for every row. Each stream has
its own {FEW_ROWS} calibration rows. **The error** is estimated from each problem's own calibration
rows, and is compared with the error rate of all rows of the shift. **In order**, Covertype is
streamed as it is stored, which is far from random, to a network that learned from its first part.
Each stretch of {SHIFTED_ROWS} rows then counts as a shift.

{regression.METHOD}"""


def _for_each(measure: Callable[[Run, Case], dict[str, Any]], run: Run) -> dict[str, Any]:
    def one(name: str) -> dict[str, Any]:
        case = cases.case(name, run.data, run.cache)
        rates = [case.error_rate(rows) for rows in (case.test, *case.shifts.values())]
        return {"shifts": list(case.shifts), "error rate": rates} | measure(run, case)

    names = [_QUICK] if run.quick else cases.NAMES
    return {name: run.step(name, partial(one, name)) for name in names}


def _ours(run: Run, case: Case) -> dict[str, Any]:
    return ours.measure(case, _QUICK_ROWS if run.quick else LONG_ROWS)


def _rivals(run: Run, case: Case) -> dict[str, Any]:
    return rivals.measure(case, run.cache, packages=not run.quick)


def _false_alarms(run: Run) -> dict[str, Any]:
    case = cases.case(_QUICK if run.quick else _OF_FALSE_ALARMS, run.data, run.cache)
    fitted, rows = cache(partial(ours.fit, case)), _QUICK_ROWS if run.quick else LONG_ROWS

    def group(seed: int) -> dict[str, Any]:
        return ours.false_alarms(fitted(), case, seed, rows)

    found: dict[str, Any] = {"rows": rows}
    for seed in range(1 if run.quick else CLEAN_STREAMS // ours.AT_ONCE):
        for name, values in run.step(f"group {seed}", partial(group, seed)).items():
            found[name] = found.get(name, []) + values
    return found


EXPERIMENT = Experiment(
    summary="The monitors' false alarms, delays and estimates of the error, beside four detectors.",
    parts={
        "monitor": partial(_for_each, _ours),
        "rivals": partial(_for_each, _rivals),
        "false-alarms": _false_alarms,
        "hetgp": regression.measure,
    },
    tables=tables.tables,
    seeds=(0,),
    method=METHOD,
    pictures=tables.pictures,
)
