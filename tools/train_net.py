#!/usr/bin/env python
"""The same as `tqdm-seg train`."""

import sys

from tqdm_seg.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
