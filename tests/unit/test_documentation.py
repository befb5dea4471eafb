"""What is written in two places must agree."""

import importlib
import json
import re

import pytest
import yaml

from plugins.module_utils._doctor import impact, symptoms
from plugins.plugin_utils._settings import specification
from tests.support import ROOT, run

MODULES = sorted(path.stem for path in (ROOT / "plugins/modules").glob("*.py"))
ROLES = sorted(path.name for path in (ROOT / "roles").iterdir())


def shape(options):
    keys = ("type", "elements", "choices", "default", "required")
    return {
        name: ({key: option.get(key) for key in keys}, shape(option.get("suboptions") or option.get("options") or {}))
        for name, option in options.items()
    }


def test_every_module_has_a_page_that_matches_its_arguments():
    done = run("ansible-doc", "--json", *(f"fractional.gpu.{name}" for name in MODULES), check=True)
    pages = json.loads(done.stdout)
    assert len(pages) == len(MODULES)
    for name in MODULES:
        module = importlib.import_module(f"plugins.modules.{name}")
        if hasattr(module, "ARGUMENTS"):
            assert shape(pages[f"fractional.gpu.{name}"]["doc"]["options"]) == shape(module.ARGUMENTS), name


@pytest.mark.parametrize("role", ROLES)
def test_a_roles_spec_has_each_variable_that_it_reads_as_the_collection_defines_it(role):
    spec = yaml.safe_load((ROOT / "roles" / role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]
    tasks = "".join(path.read_text() for path in (ROOT / "roles" / role).glob("tasks/*.yml"))
    assert {f"gpu_sharing_{name}" for name in re.findall(r"_settings\.(\w+)", tasks)} <= set(spec["options"])
    assert spec["options"] == {name: specification()[name] for name in spec["options"]}


def test_the_manual_lists_every_variable():
    rows = re.findall(r"^\| `(gpu_sharing_\w+)`", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(specification())


def test_the_manual_lists_every_finding_code():
    source = "".join(path.read_text() for path in (ROOT / "plugins").glob("*_utils/**/*.py"))
    in_findings = re.findall(r'(?:ERROR|WARNING|NOTE|severity),\s+"([a-z0-9-]+)"', source)
    in_profiles = re.findall(r'"((?:profile|unit)-[a-z-]+)"', source)
    in_findings += re.findall(r'(?:refuse|warn|NoRecipe)\(\s*"([a-z-]+)"', source)
    in_findings += [symptom.code for symptom in symptoms.SYMPTOMS] + list(impact.HURTS.values())
    rows = re.findall(r"^\| `([a-z0-9-]+)`", (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted({*in_findings, *in_profiles})


@pytest.mark.parametrize("name", ["default", "hosts"])
def test_molecule_finds_all_that_its_sequence_names(name):
    """It passes, with only a warning, where it does not."""
    scenario = ROOT / "molecule" / name
    for step in yaml.safe_load((scenario / "molecule.yml").read_text())["scenario"]["test_sequence"]:
        action, _, folder = step.partition(" ")
        assert action != "verify" or list((scenario / folder).glob("test_*.py"))
        assert action != "side_effect" or (scenario / (folder or "side_effect.yml")).exists()
