"""Loads an engine as its server would, and writes what it is to a descriptor. Run by `client`."""

import json
import os
import platform
import sys

from workbench.engine import server

if __name__ == "__main__":
    engine, descriptor = sys.argv[1], server.inherited(sys.argv[2])
    about = {**server.import_quickly(engine).about(), "python": platform.python_version()}
    os.write(descriptor, json.dumps(about).encode())
    os._exit(0)
