#!/usr/bin/env python3
"""The `unflip` command: it becomes the program, which lies in the package beside its libraries."""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("unflip")  # not imported, which would load NumPy
for folder in (package and package.submodule_search_locations) or ():
    if os.path.exists(program := os.path.join(folder, "unflip")):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and so would the program
        os.execv(program, sys.argv)
sys.exit("unflip: the package is not installed for this Python")
