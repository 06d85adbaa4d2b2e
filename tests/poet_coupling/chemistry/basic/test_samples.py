"""Samples of what benchmarks/rates.py and benchmarks/rate_fuzzing.py count in full."""

from collections import Counter

import pytest

from poet_coupling.chemistry.basic import Definitions
from poet_coupling.chemistry.script import blocks, read_script


@pytest.mark.parametrize(("database", "stride"), [("phreeqc_rates.dat", 1), ("Kinec_v3.dat", 9)])
@pytest.mark.slow
def test_standard_rates_agree_with_phreeqc(script, database, stride):
    rates = script("rates")
    text = read_script(rates.STANDARD / database)
    oracle = rates.Oracle(text + rates.table_rates(blocks(text)))
    names = list(Definitions(oracle.blocks).rates)[::stride]
    counts = rates.survey(database, oracle, [(name,) for name in names], states=1)
    assert counts["translated"] == len(names)
    assert counts["states"] - counts["of rate 0"] > len(names) / 3
    assert counts["wrong"] == 0


def test_random_programs_agree_with_phreeqc(script, oracle):
    counts = Counter()
    assert not list(script("rate_fuzzing").disagreements(oracle, range(40), counts))
    assert counts["compared"] > 30


@pytest.mark.slow
def test_damaged_programs_are_translated_or_refused(script, oracle):
    outcomes = {script("rate_fuzzing").translate_damaged(oracle, seed) for seed in range(150)}
    assert outcomes == {True, False}
