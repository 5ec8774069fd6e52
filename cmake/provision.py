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


async def install(specs: list[str], prefix: Path, platform: str, with_dependencies: bool) -> None:
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, platforms=[platform, "noarch"], virtual_packages=system)
    if not with_dependencies:
        names = {spec.split()[0] for spec in specs}
        records = [record for record in records if record.name.normalized in names]
    await rattler.install(records, prefix, platform=rattler.Platform(platform), show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec_file", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--platform", default=str(rattler.Platform.current()))
    parser.add_argument("--no-deps", action="store_true")
    arguments = parser.parse_args()
    specs = arguments.spec_file.read_text().splitlines()
    asyncio.run(install(specs, arguments.prefix, arguments.platform, not arguments.no_deps))
    # rattler's threads can still be calling into Python, which crashes an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
