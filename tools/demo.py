#!/usr/bin/env python
"""The same as `tqdm-seg demo`."""

import sys

from tqdm_seg.cli import main

if __name__ == "__main__":
    sys.exit(main(["demo", *sys.argv[1:]]))
