"""An apiserver that knows several users, and a home directory for their kubeconfigs."""

import os
from types import SimpleNamespace

import pytest
import yaml

from tests.cluster.kubeconfigs.helpers import (
    CA_DATA,
    ID_TOKEN,
    encoded,
)
from tests.support.certificates import CA, certify, for_hosts


@pytest.fixture(scope="package")
def site(planes, tmp_path_factory):
    """An apiserver with static tokens. Under two more names, it serves an intermediate CA's certificate."""
    folder = tmp_path_factory.mktemp("site")
    root = certify("root", CA)
    issuing = certify("issuing", CA, signer=root)
    leaf = certify("api", for_hosts("alone.test", "chain.test"), signer=issuing)
    (folder / "key").write_bytes(leaf.key)
    (folder / "alone").write_bytes(leaf.cert)
    (folder / "chain").write_bytes(leaf.cert + issuing.cert)
    (folder / "tokens").write_text(f"t-ann,ann,1\nt-bob,bob,2\n{ID_TOKEN},oidc,3\n")
    flags = [
        f"--tls-sni-cert-key={folder / name},{folder / 'key'}:{name}.test" for name in ("alone", "chain")
    ]
    [plane] = planes.start("kubeconfigs", flags=[*flags, f"--token-auth-file={folder / 'tokens'}"])

    def config(cluster=(), user=None, name="c", **top):
        cluster = {"server": plane.server, CA_DATA: encoded(plane.ca.cert), **dict(cluster)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": {key: value for key, value in cluster.items() if value}}],
            "users": [{"name": name, "user": user or {"token": "t-ann"}}],
            **top,
        }

    yield SimpleNamespace(plane=plane, root=root, issuing=issuing, leaf=leaf, config=config)
    plane.process.stop()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The home and working directory, with none of this machine's kubeconfigs or proxies in reach."""
    for name in list(os.environ):
        if name.startswith("KUBE") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kube").mkdir()
    return tmp_path


@pytest.fixture
def use(home, monkeypatch):
    """Saves kubeconfigs in kube/ and lists them in KUBECONFIG. None stands for a file that is missing."""

    def save(*configs):
        paths = [home / "kube" / f"config-{number}" for number in range(len(configs))]
        for path, config in zip(paths, configs, strict=True):
            path.unlink(missing_ok=True)
            if config is not None:
                path.write_bytes(config if isinstance(config, bytes) else yaml.safe_dump(config).encode())
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(path.relative_to(home)) for path in paths))
        return paths[0]

    return save
