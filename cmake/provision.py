"""Installs conda-forge packages with py-rattler, for machines that have no micromamba. Provision.cmake runs it."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

try:
    import rattler
except ImportError:
    sys.exit("Camshaft's libraries come from conda-forge: install micromamba, or run `pip install py-rattler`")


async def install(specs: list[str], prefix: Path, with_dependencies: bool) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    if not with_dependencies:
        names = {spec.split()[0] for spec in specs}
        records = [record for record in records if record.name.normalized in names]
    await rattler.install(records, prefix, show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec_file", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--no-deps", action="store_true")
    arguments = parser.parse_args()
    asyncio.run(install(arguments.spec_file.read_text().splitlines(), arguments.prefix, not arguments.no_deps))
    # rattler's threads can still be calling into Python, which crashes an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
