"""The manual names everything that the code offers."""

import re
from pathlib import Path

import pytest

from syncer.cli import main
from syncer.settings import PolicySettings, Settings

ROOT = Path(__file__).parents[2]


def in_source(pattern, *paths):
    assert all(any(ROOT.glob(f"syncer/{path}")) for path in paths), "a file has moved"
    files = [file for path in paths for file in ROOT.glob(f"syncer/{path}")]
    return {found for file in files for found in re.findall(pattern, file.read_text())}


REASON = r'(?:warning\(|Notice\(\s*"\w+",\s|Action\.\w+, |case )\s*"([A-Z]\w+)"'
CLAIM_REASON = r'(?:Diagnosis\(|another_class\(facts, |(?:_REASON|RETRIED) = )"(\w+)"'
FOR_TENANTS = ("plan.py", "messages.py", "retirement.py")
NAMES = {
    "tenants.md": in_source(REASON, "rules/claims/*.py", *(f"rules/classes/{name}" for name in FOR_TENANTS))
    | in_source(CLAIM_REASON, "rules/claims/*.py"),
    "reference.md": {
        *in_source(REASON, "rules/*/operator_messages.py"),
        *in_source(r'"(syncer_[a-z_]+)"', "telemetry.py", "status/metrics.py"),
        *in_source(r'"(class-syncer/[a-z-]+)"', "rules/objects.py", "rules/claims/claim.py"),
        *(field.alias for model in (Settings, PolicySettings) for field in model.model_fields.values()),
        *(option.opts[0] for command in main.commands.values() for option in command.params),
    },
}


@pytest.mark.parametrize("page", NAMES)
def test_every_name_is_documented(page):
    text = (ROOT / "docs" / page).read_text()
    assert len(NAMES[page]) > 15
    assert [name for name in NAMES[page] if name not in text] == []


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#([^)]+)", page.read_text()):
            headings = re.findall(r"(?m)^#+ (.+)", (page.parent / (target or page.name)).read_text())
            assert anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}
