"""Other commits of this project, taken from its git history and run with today's dependencies."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
FORMAT_1 = "3a1635a"  # the release that stored version 1 of the formats
LAST_0_1 = "2c62ff8"  # the last release before 0.2.0, which changed defaults
PREVIOUS = "d4cc0d8"  # the release before this one


class Commit:
    def __init__(self, name, folder):
        self.name, self.root = name, folder / "commit"
        self.root.mkdir(parents=True)
        archive = ["git", "-C", ROOT, "archive", "--end-of-options", name, "syncer", "config"]
        done = subprocess.run(archive, capture_output=True, check=False)
        assert done.returncode == 0, f"{name} is not in this clone (is it shallow?): {done.stderr.decode()}"
        subprocess.run(["tar", "-x", "-C", self.root], input=done.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", self.root / "syncer"], check=True)
        # -P keeps the current folder, and so today's package, off the path.
        self.command = ["env", f"PYTHONPATH={self.root}", sys.executable, "-P", "-m", "syncer"]
