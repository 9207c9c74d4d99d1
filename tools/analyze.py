#!/usr/bin/env python
"""The same as `tqdm-seg analyze`."""

import sys

from tqdm_seg.cli import main

if __name__ == "__main__":
    sys.exit(main(["analyze", *sys.argv[1:]]))
