import tomllib
from pathlib import Path

TESTS = Path(__file__).parents[1]


def exists(entry):
    module, name = entry.split("::")
    area, topic = module.split("/")
    return f"def test_{name}(" in (TESTS / area / f"test_{topic}.py").read_text(encoding="utf-8")


def test_each_known_way_to_fail_has_tests_that_exist():
    kinds = tomllib.loads((TESTS / "failures.toml").read_text(encoding="utf-8"))
    assert [kind for kind, entries in kinds.items() if not entries] == []
    assert [entry for entries in kinds.values() for entry in entries if not exists(entry)] == []
