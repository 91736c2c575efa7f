"""spark-submit one_session.py FILE: runs the jobs that a JSON file lists, which saves starting a JVM for each."""

import json
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    for arguments, expected in json.loads(Path(sys.argv[1]).read_text()):
        sys.argv = arguments
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
            code = 0
        except SystemExit as stop:
            code = stop.code
        assert code == expected, f"{sys.argv} exited with {code}"
