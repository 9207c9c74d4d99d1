#!/usr/bin/env python
"""The same as `tqdm-seg export`."""

import sys

from tqdm_seg.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
