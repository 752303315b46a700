"""The `warpclock` program."""

import signal
import sys

from . import _native


def main() -> None:
    # The program handles Ctrl-C itself.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["warpclock", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
