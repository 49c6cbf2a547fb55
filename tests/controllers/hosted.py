"""A tenant whose claims go to super, and what its claims are told."""

from tests.cluster import platforms
from tests.cluster.helpers import apply
from tests.cluster.platforms import HOME
from tests.cluster.stalls import (
    bind,
    marks,
    reflect,
)
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    DEFAULT,
    NAMESPACES,
    claim,
    published,
)
from tests.support.waiting import eventually

BETA = "volume.beta.kubernetes.io/storage-class"
IN_SUPER = f"{NAMESPACES}/{HOME}/persistentvolumeclaims"


class Hosted:
    """The tenant `red` on one platform, whose syncer the test plays."""

    def __init__(self, sup, tenant, source="vcluster"):
        self.sup, self.tenant, self.source = sup, tenant, source
        self.settings = {"sources": [source], "stallAfter": "3s"}
        sup.create(CLASSES, published("standard", annotations=DEFAULT, allowVolumeExpansion=True))
        getattr(platforms, source)(sup, "red", tenant.config())

    def reflect(self, original, **changes):
        copied = {**original, "spec": original["spec"] | changes}
        return reflect(self.sup, copied, *marks(self.source, "red", original))

    def both(self, name, **spec):
        original = self.tenant.create(CLAIMS, claim(name, **{"storageClassName": "standard", **spec}))
        return original, self.reflect(original)

    def bound(self, name, **spec):
        original, counterpart = self.both(name, **spec)
        return bind(self.tenant, original), bind(self.sup, counterpart)


def told(tenant, name, words):
    """Wait until the claim's only Event has these words, and return it as one line."""

    def check():
        lines = [f"{each['reason']}: {each['message']}" for each in tenant.events(name=name)]
        assert len(lines) == 1, lines
        assert words in lines[0]
        return lines[0]

    return eventually(check, 20)


def warned(tenant, obj):
    result = apply(tenant, obj, "--dry-run=server")
    assert result.returncode == 0, result.stderr
    return result.stderr
