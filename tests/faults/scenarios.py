"""What the daemon does to a tenant. Each has classes of its own, so all can run at once."""

from tests.support.objects import CLAIMS, CLASSES, DEFAULT, claim, local_storage, published


class Scenario:
    name = ""

    def offer(self, sup, name, annotations=None, **fields):
        sup.create(CLASSES, published(name, {"scenario": self.name}, annotations, **fields))

    def prepare(self, sup):
        pass

    def prepare_tenant(self, tenant):
        pass

    def change_super(self, sup):
        pass

    def change_tenant(self, tenant):
        pass


class Publish(Scenario):
    name = "publish"

    def change_super(self, sup):
        self.offer(sup, "new")

    def is_done(self, tenant):
        return "new" in tenant.classes()


class Replace(Scenario):
    name = "replace"

    def prepare(self, sup):
        self.offer(sup, "upgraded", parameters={"type": "hdd"})

    def change_super(self, sup):
        sup.delete(CLASSES, "upgraded")
        self.offer(sup, "upgraded", parameters={"type": "ssd"})

    def is_done(self, tenant):
        return tenant.classes().get("upgraded", {}).get("parameters") == {"type": "ssd"}


class MoveDefault(Scenario):
    name = "move-default"

    def prepare(self, sup):
        self.offer(sup, "old-default", DEFAULT)
        self.offer(sup, "next-default")

    def change_super(self, sup):
        sup.patch(CLASSES, "next-default", {"metadata": {"annotations": DEFAULT}})
        sup.patch(CLASSES, "old-default", {"metadata": {"annotations": None}})

    def is_done(self, tenant):
        return tenant.defaults() == ["next-default"]


class Withdraw(Scenario):
    name = "withdraw"

    def prepare(self, sup):
        self.offer(sup, "retired")

    def change_super(self, sup):
        sup.delete(CLASSES, "retired")

    def is_done(self, tenant):
        return "retired" not in tenant.classes()


class Retire(Scenario):
    name = "retire"

    def prepare(self, sup):
        self.offer(sup, "in-use")
        self.offer(sup, "successor")

    def prepare_tenant(self, tenant):
        tenant.create(CLAIMS, claim("data", storageClassName="in-use", volumeName="pv"))

    def change_super(self, sup):
        sup.delete(CLASSES, "in-use")

    def is_done(self, tenant):
        marks = tenant.classes().get("in-use", {}).get("metadata", {}).get("annotations", {})
        return "class-syncer/retiring" in marks and tenant.events("Retiring", "in-use")


class Collect(Scenario):
    name = "collect"

    def change_tenant(self, tenant):
        tenant.create(CLASSES, local_storage())

    def is_done(self, tenant):
        return "local-storage" not in tenant.classes()


SCENARIOS = [Publish(), Replace(), MoveDefault(), Withdraw(), Collect()]
WITH_RETIREMENT = [*SCENARIOS, Retire()]  # it needs a policy of its own
POLICIES = [
    {
        "name": scenario.name,
        "tenantSelector": {"matchLabels": {"scenario": scenario.name}},
        "classSelector": {"matchLabels": {"scenario": scenario.name}},
        "withdrawal": "safe" if isinstance(scenario, Retire) else "prompt",
    }
    for scenario in WITH_RETIREMENT
]
