"""`python -m ascnet.train` is `ascnet train`."""

import sys

from ascnet.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
