"""One look at super and the tenants, for the commands that end by themselves."""

from syncer.survey.preview import Preview
from syncer.survey.visits import Report, read_super, visit_all

__all__ = ["Preview", "Report", "read_super", "visit_all"]
