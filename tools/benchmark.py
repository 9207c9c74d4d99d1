#!/usr/bin/env python
"""The same as `tqdm-seg benchmark`."""

import sys

from tqdm_seg.cli import main

if __name__ == "__main__":
    sys.exit(main(["benchmark", *sys.argv[1:]]))
