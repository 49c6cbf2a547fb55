"""The manual's examples, read from its pages, and a shell that runs them as a reader would."""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from syncer.sandbox import binaries
from syncer.sandbox.process import Process
from tests.deploy.chart import HELM_4, ROOT
from tests.support.daemon import sealed_environment

PAGES = [page.read_text() for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))]
_FENCED = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
BLOCKS = [(language, textwrap.dedent(text)) for page in PAGES for language, text in _FENCED.findall(page)]
SPANS = sorted({span for page in PAGES for span in re.findall(r"`([^`]+)`", _FENCED.sub("", page))})

_PRELUDE = r"""
make() { command make --dry-run ENGINE=buildah "$@" > /dev/null; }
docker() { :; }
[ ! -f variables ] || . ./variables 2> /dev/null
set -o allexport -o pipefail
trap 'echo $? >> statuses' ERR
"""


def blocks(language):
    return [text for each, text in BLOCKS if each == language]


def block(phrase, language="sh"):
    [text] = [text for text in blocks(language) if phrase in text]
    return text


class Reader:
    """Works in a copy of the clone's config. No image is built or pushed, and no pod is entered."""

    def __init__(self, folder, **variables):
        self.folder, self.done = folder, set()
        shutil.copytree(ROOT / "config", folder / "config")
        for name in ("Makefile", "pyproject.toml"):
            shutil.copy(ROOT / name, folder)
        helm = binaries.fetch(f"kubernetes-helm=={HELM_4}")
        self._env = sealed_environment(folder) | variables
        self._env["PATH"] = f"{Path(sys.executable).parent}:{helm}:{self._env['PATH']}"
        self._env["KUBEBUILDER_ASSETS"] = str(binaries.kubernetes())

    def shell(self, script, also=()):
        """What it printed. Each command must exit 0, or with one of `also`. Variables carry over."""
        script = re.sub(r"kubectl .*exec .* -- (?=syncer )", "", script)
        record = self.folder / "statuses"
        record.write_text("")
        command = ["bash", "-c", f"{_PRELUDE}{script}\nexport -p > variables"]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=self.folder, env=self._env, text=True, check=False, **options)
        seen = {done.returncode, *map(int, record.read_text().split())}
        assert seen <= {0, *also}, f"{script}\n{done.stdout}"
        return done.stdout

    def run(self, phrase, also=()):
        """Runs the one example that holds `phrase`."""
        self.done.add(block(phrase))
        return self.shell(block(phrase), also)

    def start(self, phrase, *flags):
        """The same, for an example whose last command stays up. `flags` are added to that."""
        self.done.add(block(phrase))
        *first, last = block(phrase).splitlines()
        lines = [f"cd {shlex.quote(str(self.folder))}", _PRELUDE, *first, f"exec {last} {shlex.join(flags)}"]
        return Process(["bash", "-c", "\n".join(lines)], self.folder / f"{last.split()[1]}.log", self._env)
