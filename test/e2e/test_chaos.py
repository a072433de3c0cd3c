"""Short runs of `make chaos`."""

from chaos.plants import PLANTS
from chaos.run import run


def test_one_fault_of_each_kind_does_no_harm():
    checker = run(seed=1, events=15_000, faults=17)
    assert {kind: found[:3] for kind, found in checker.findings.items() if found} == {}
    assert checker.owed > 10_000


def test_the_checker_finds_each_planted_fault():
    checker = run(seed=1, events=8_000, faults=0, plants=list(PLANTS))
    assert {kind for kind, found in checker.findings.items() if found} == PLANTS.keys()
