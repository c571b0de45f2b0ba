"""`python -m benchmarks.common.timing MODULE.FUNCTION ARGUMENTS FILE`: one call, as JSON."""

import importlib
import importlib.metadata
import json
import sys
from pathlib import Path

from benchmarks.common.timing.measuring import peak_megabytes


def main(target: str, arguments: str, file: str) -> None:
    name, function = target.rsplit(".", 1)
    module = importlib.import_module(f"benchmarks.{name}")
    figures = getattr(module, function)(**json.loads(arguments))
    versions = {package: importlib.metadata.version(package) for package in module.PACKAGES}
    figures = {"peak MB": peak_megabytes(), "versions": versions} | figures
    Path(file).write_text(json.dumps(figures, default=float), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
