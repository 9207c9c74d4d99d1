#!/usr/bin/env python
"""The same as `tqdm-seg check-data`."""

import sys

from tqdm_seg.cli import main

if __name__ == "__main__":
    sys.exit(main(["check-data", *sys.argv[1:]]))
