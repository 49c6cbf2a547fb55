"""The images that the node needs, built from the Dockerfile and saved as archives."""

from concurrent.futures import ThreadPoolExecutor

from syncer import __version__
from tests.deploy.base_image import BASE, buildah_environment, make_base
from tests.deploy.chart import ROOT
from tests.deploy.debian import run

REPOSITORY = "localhost/class-syncer"
PAUSE = "localhost/pause:test"


def check_out(commit, folder):
    folder.mkdir()
    run("git", "-C", ROOT, "archive", f"--output={folder}.tar", commit)
    run("tar", "--extract", f"--file={folder}.tar", "-C", folder)
    return folder


def build(folder, busybox, earlier, earlier_tag):
    """Archives of the pause image, of this tree's image, and of the image of the tree `earlier`."""
    folder.mkdir()
    environment = buildah_environment(folder)

    def buildah(*words):
        return run("buildah", *words, env=environment)

    def build_release(tree, tag):
        image = f"{REPOSITORY}:{tag}"
        variables = ("ENGINE=buildah", f"BASE={BASE}", f"IMAGE={image}", "ARGS=")  # not those of `make e2e`
        run("make", "image", *variables, cwd=tree, env=environment)
        buildah("push", "--disable-compression", image, f"docker-archive:{folder}/{tag}.tar:{image}")

    make_base(environment)
    with ThreadPoolExecutor() as pool:
        list(pool.map(build_release, (ROOT, earlier), (__version__, earlier_tag)))

    pause = buildah("from", "scratch")
    buildah("copy", pause, busybox, "/sleep")
    buildah("config", '--entrypoint=["/sleep", "inf"]', "--user=65535", pause)
    buildah("commit", "--rm", pause, f"docker-archive:{folder}/pause.tar:{PAUSE}")
    return sorted(folder.glob("*.tar"))
