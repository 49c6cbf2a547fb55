"""Seeded properties of the planner and of admission, over random offers and tenants."""

from copy import deepcopy

from hypothesis import given
from hypothesis import strategies as st

from syncer.rules import admission, objects
from syncer.rules.classes import copies
from syncer.rules.classes.plan import Action
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed
from tests.support.objects import PUBLIC, storage_class
from tests.unit.builders import available_in, converged, defaults_of, offer_of, step_for, stored, take

NAMES = "abc"
GA, BETA = STORAGE_CLASS.default_annotations
names = st.sampled_from(NAMES)
labels = st.dictionaries(st.sampled_from(["tier", "team"]), st.sampled_from("xy"), max_size=2)
marks = st.dictionaries(st.sampled_from([GA, BETA, "note"]), st.sampled_from(["true", "false"]), max_size=2)
contents = st.fixed_dictionaries(
    {"labels": labels, "annotations": marks, "provisioner": st.sampled_from("pq")},
    optional={"allowVolumeExpansion": st.booleans()},
)
rules = st.fixed_dictionaries(
    {"mode": st.sampled_from(["enforce", "warn", "allow"]), "tenantChoosesDefault": st.booleans()},
    optional={
        "defaultClass": st.sampled_from(["", *NAMES]),
        "classSelector": st.just({"matchLabels": {"tier": "x"}}),
        "keep": st.just({"names": ["a"]}),
    },
)
classes = st.dictionaries(names, contents).map(
    lambda found: {n: storage_class(n, **c) for n, c in found.items()}
)
edits = st.one_of(
    st.tuples(
        st.just("labels"),
        st.sampled_from(["tier", "mine", objects.MANAGED]),
        st.sampled_from(["x", "z", None]),
    ),
    st.tuples(
        st.just("annotations"),
        st.sampled_from([GA, BETA, "note", "mine"]),
        st.sampled_from(["true", "false", None]),
    ),
    st.tuples(st.just("spec"), st.just("allowVolumeExpansion"), st.sampled_from([True, None])),
)


@st.composite
def offers(draw):
    sources = draw(classes).values()
    for source in sources:
        source["metadata"]["labels"] |= PUBLIC
    return offer_of(*sources, **draw(rules))


@st.composite
def tenants(draw):
    """Copies of some earlier offer, with classes of the tenant's own among them."""
    return converged(draw(offers())) | {name: stored(obj) for name, obj in draw(classes).items()}


def edited(obj, edit):
    section, key, value = edit
    new = deepcopy(obj)
    place = new if section == "spec" else new["metadata"].setdefault(section, {})
    place.pop(key, None)
    if value is not None:
        place[key] = value
    return new


@given(offers(), tenants(), st.randoms(use_true_random=False))
def test_steps_in_any_order_converge_and_never_add_a_second_default(offer, tenant, random):
    for _ in range(30):
        steps = {name: step_for(offer, name, tenant) for name in NAMES}
        writes = [name for name, step in steps.items() if step and step.action is not Action.REPORT]
        if not writes:
            break
        name, before = random.choice(writes), defaults_of(tenant)
        take(steps[name], name, tenant)
        assert defaults_of(tenant) <= before or len(defaults_of(tenant)) == 1
    assert not writes
    assert offer.objects.keys() <= tenant.keys()
    own = {name for name, obj in tenant.items() if offer.is_tenant_made(Observed.of(STORAGE_CLASS, obj))}
    if defaults_of(tenant) & own:
        assert defaults_of(tenant) <= own
    elif offer.objects and not offer.policy.rules.tenant_chooses_default:  # with none, the copies are held
        assert defaults_of(tenant) == offer.defaults - own


@given(offers(), tenants())
def test_admission_lets_every_write_of_the_planner_pass_on_content_alone(offer, tenant):
    for name in NAMES:
        step = step_for(offer, name, tenant)
        if step and step.body:
            old = tenant[name] if step.action is Action.UPDATE else None
            assert admission.judge_class(available_in(offer, tenant), step.body, old).refusal is None


@given(offers(), tenants(), names, contents)
def test_a_create_is_refused_exactly_when_the_planner_would_remove_or_demote_it(offer, tenant, name, content):
    tenant, new = converged(offer, tenant), storage_class(name, **content)
    tenant.pop(name, None)
    refusal = admission.judge_class(available_in(offer, tenant), new, None).refusal
    tenant[name] = stored(new)
    step = step_for(offer, name, tenant)
    removed = step is not None and step.action is Action.REMOVE
    demoted = bool(step and step.body) and name in defaults_of(tenant) - defaults_of({name: step.body})
    assert (refusal is not None) == (removed or demoted)


@given(offers(), tenants(), names, edits)
def test_an_update_is_refused_exactly_when_the_planner_would_take_it_back(offer, tenant, name, edit):
    tenant = converged(offer, tenant)
    if name not in tenant:
        return
    old, new = tenant[name], edited(tenant[name], edit)
    refusal = admission.judge_class(available_in(offer, tenant), new, old).refusal
    # Without our label, a copy that is no longer offered is tenant-made, and may be removed as such.
    after = converged(offer, {**tenant, name: new}).get(name, new)
    taken_back = {*copies.changes(STORAGE_CLASS, old, new)} & {*copies.changes(STORAGE_CLASS, new, after)}
    assert (refusal is not None) == bool(taken_back)
    assert admission.judge_class(available_in(offer, tenant), None, old).refusal is None
