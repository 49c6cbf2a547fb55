"""`make release`: builds the wheel, the chart package and the plain manifests, and checks their versions."""

import argparse
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import yaml

from syncer import __version__
from tests.deploy.chart import CHART, MANIFESTS, ROOT, helm, plain_manifests, template


def build(folder, repository):
    """The manifests bring their namespace, and name the image in `repository`."""
    pip = (sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps")
    subprocess.run([*pip, f"--wheel-dir={folder}", ROOT], check=True)
    helm("package", CHART, f"--destination={folder}")
    namespace = MANIFESTS.with_name("namespace.yaml").read_text()
    objects = template(image={"repository": repository}).stdout
    (folder / f"class-syncer-{__version__}.yaml").write_text(namespace + objects)


def versions(folder, changelog):
    """What each artifact says of itself, and the changelog of its newest release."""
    [wheel], [chart], [manifests] = (folder.glob(f"*.{suffix}") for suffix in ("whl", "tgz", "yaml"))
    with zipfile.ZipFile(wheel) as archive:
        [metadata] = (archive.read(name) for name in archive.namelist() if name.endswith("/METADATA"))
    with tarfile.open(chart) as archive:
        described = yaml.safe_load(archive.extractfile("class-syncer/Chart.yaml"))
    return {
        "the wheel": re.search(r"(?m)^Version: (.+)", metadata.decode())[1],
        "the chart": described["version"],
        "the chart's appVersion": described["appVersion"],
        "the manifests' image": re.search(r'image: ".+:(.+)"', manifests.read_text())[1],
        "the changelog": re.search(r"(?m)^## (\S+)", changelog)[1],
    }


def version_in_image(engine, image):
    def output(*words):
        return subprocess.run([engine, *words], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    if Path(engine).name != "buildah":
        return output("run", "--rm", image, "--version").split()[-1]
    container = output("from", "--pull=never", image)
    try:
        return output("run", container, "--", "syncer", "--version").split()[-1]
    finally:
        output("rm", container)


def disagreements(found):
    return [
        f"{what} has version {version}, and syncer/__init__.py has {__version__}"
        for what, version in found.items()
        if version != __version__
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", help="docker, podman or buildah")
    parser.add_argument("image", help="as `make image` built it")
    options = parser.parse_args()
    repository, _, tag = options.image.rpartition(":")
    if tag != __version__:
        sys.exit(f"The chart pulls the tag {__version__}, so IMAGE must end in :{__version__}")
    folder = ROOT / "dist" / __version__
    shutil.rmtree(folder, ignore_errors=True)
    build(folder, repository)
    found = versions(folder, (ROOT / "CHANGELOG.md").read_text())
    problems = disagreements({**found, "the image": version_in_image(options.engine, options.image)})
    if MANIFESTS.read_text() != plain_manifests():
        problems.append("the manifests are not the chart's: run `make manifests`")
    if problems:
        shutil.rmtree(folder)
        sys.exit("\n".join(problems))
    print(*sorted(folder.iterdir()), options.image, sep="\n")


if __name__ == "__main__":
    main()
