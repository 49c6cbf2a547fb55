"""Single values as people type them. tests/deploy holds the chart's schema to the same tables."""

import json
import re

import pytest

from syncer import settings
from syncer.rules.kinds import KINDS
from syncer.settings import SettingsError
from syncer.supercluster.platforms import PLATFORMS
from tests.unit import spellings


def parse(given):
    text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    return settings.parse(text.encode(), "file", KINDS, PLATFORMS)


@pytest.mark.parametrize(("text", "seconds"), spellings.DURATIONS.items())
def test_a_duration_is_read(text, seconds):
    assert parse({"gracePeriod": text}).grace_period == seconds


@pytest.mark.parametrize(("text", "cause"), spellings.BAD_DURATIONS.items())
def test_a_duration_is_refused_with_the_cause(text, cause):
    with pytest.raises(SettingsError, match=f"gracePeriod: .*{re.escape(cause)}"):
        parse({"gracePeriod": text})


def test_a_single_value_is_a_list_of_one():
    assert parse(spellings.SINGLE_VALUES) == parse(spellings.LISTS_OF_ONE)


@pytest.mark.parametrize(("key", "text"), spellings.PATTERNS)
def test_a_pattern_that_can_match_is_accepted(key, text):
    assert repr(text) in repr(parse(spellings.with_patterns(key, [text])))


@pytest.mark.parametrize(("key", "text", "meant"), spellings.BAD_PATTERNS)
def test_a_pattern_that_can_never_match_is_refused_with_what_was_meant(key, text, meant):
    with pytest.raises(SettingsError, match=rf"{key}\[0\]: .* can never match") as error:
        parse(spellings.with_patterns(key, [text]))
    assert re.findall(r"did you mean (.*)\?\)", str(error.value)) == ([meant] if meant else [])


def test_several_words_in_one_value_are_shown_as_a_list():
    with pytest.raises(SettingsError, match=re.escape("did you mean [secret, vcluster]?")):
        parse("sources: secret, vcluster")


@pytest.mark.parametrize("piece", ["1", "1m", "1m ", " ", "[", "[a]", "a-", "*", "a.", "-", ".*", ","])
def test_a_long_mistake_is_refused_without_backtracking(piece):
    text = "1" + piece * 100_000 + "!"
    patterns = [
        spellings.with_patterns(key, [text[-size:]])
        for key in ("names", "tenants", "dropMetadata")
        for size in (0, 240)
    ]
    for given in ({"gracePeriod": text}, {"exceptions": {"tenants": "*", "until": text}}, *patterns):
        with pytest.raises(SettingsError):
            parse(given)
