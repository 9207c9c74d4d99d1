"""Installs environment.yml into a folder, on a machine that has no conda tool.

The Makefile runs it, with py-rattler (conda's solver as a Python package) and PyYAML on the path.
"""

import asyncio
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


async def create(prefix: str) -> None:
    specs = yaml.safe_load(Path("environment.yml").read_bytes())["dependencies"]
    packages = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(
        packages, target_prefix=Path(prefix).absolute(), show_progress=sys.stderr.isatty()
    )


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1]))
