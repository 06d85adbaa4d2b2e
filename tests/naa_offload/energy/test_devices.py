import os

import pytest

from naa_offload.energy import Bill, Reading, ServiceEnergy, SlurmMeter, client_share, load_settings, slurm
from naa_offload.energy.settings import EnergySettings, PowerLog, PowerModel
from naa_offload.errors import NaaError

MODEL = EnergySettings(PowerModel(core_active_w=5, core_idle_w=2))


def rank(host="a", joules=None, node_cpu_s=20.0, phase="transport"):
    """Ten busy seconds on a node of eight cores."""
    metered = {} if joules is None else {"cpu": {phase: joules}}
    seconds = {phase: 10.0}
    return Reading(host, 8, 1000.0, 1010.0, seconds, seconds, node_cpu_s=node_cpu_s, joules=metered)


def figures(bill):
    return {device.name: (pytest.approx(device.joules), device.source) for device in bill.devices}


def test_ranks_on_one_node_count_its_meter_once():
    bill = Bill([rank("a", 900), rank("a", 900, phase="training"), rank("b", 500, 10.0), rank("c")], MODEL)
    assert figures(bill) == {
        "a/cpu": (900, "measured"),
        "b/cpu": (500, "measured"),
        "c/cpu": (70, "modelled"),
    }
    assert bill.devices[0].by_activity == {"transport": 450, "training": 450}
    assert (bill.devices[0].idle_joules, bill.devices[0].idle_source) == (160, "modelled")


def test_a_shared_node_is_divided_and_no_longer_called_measured():
    bill = Bill([rank(joules=1000, node_cpu_s=50)] * 2, EnergySettings(idle_w={"cpu": 40}))
    assert figures(bill) == {"a/cpu": (400 * 2 / 8 + 600 * 20 / 50, "mixed")}
    assert bill.devices[0].idle_joules == 100
    assert "340 J of the measured 1000 J" in bill.notes[0]


def test_a_counter_that_stands_still_is_no_measurement():
    bill = Bill([rank(joules=0.0)], MODEL)
    assert figures(bill) == {"a/cpu": (70, "modelled")}
    assert "stand still" in bill.notes[0]


def test_a_wall_meter_replaces_the_node_and_a_card_adds_to_it(tmp_path):
    (tmp_path / "log.csv").write_text("1000,300\n1010,300\n")

    def bill(covers, file="log.csv"):
        log = PowerLog("meter", tmp_path / file, covers)
        return Bill([rank(joules=900, node_cpu_s=10)], EnergySettings(power_log=(log,)))

    assert figures(bill("job")) == {"meter": (3000, "measured")}
    assert figures(bill("device")) == {"a/cpu": (900, "measured"), "meter": (3000, "measured")}
    assert figures(bill("job", "missing.csv")) == {"a/cpu": (900, "measured")}
    assert "'meter' was not used" in bill("job", "missing.csv").notes[0]


@pytest.fixture
def sstat(tmp_path, monkeypatch):
    """sstat(first, last) makes a meter in step 77.3 of a Slurm that gives these two answers."""

    def start(first, last):
        (tmp_path / "sstat").write_text(
            f'#!/bin/sh\ncd "$(dirname "$0")"\necho "$@" >> calls\n'
            f'if [ "$(wc -l < calls)" -eq 1 ]; then echo {first}; else echo {last}; fi\n'
        )
        (tmp_path / "sstat").chmod(0o755)
        return SlurmMeter()

    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    monkeypatch.setenv("SLURM_STEP_ID", "3")
    monkeypatch.setattr(slurm, "SHORTEST_RUN_S", 0)
    return start


def test_slurm_stands_in_for_unreadable_counters(sstat, tmp_path):
    bill = Bill([rank("a", node_cpu_s=10), rank("b", node_cpu_s=10)], MODEL, sstat(500, 6500))
    assert figures(bill) == {"nodes": (6000, "measured")}
    assert (tmp_path / "calls").read_text().count("--format=ConsumedEnergyRaw --jobs=77.3") == 2


@pytest.mark.parametrize(
    ("answers", "shortest_s", "cause"),
    [
        ((0, 0), 0, "records no energy"),
        ((0, 2**64 - 2), 0, "gave no energy"),
        ((0, 99), 300, "too seldom"),
        ((900, 40), 0, "was reset"),
        ((900, 2**40), 0, "was reset"),
    ],
)
def test_slurm_without_a_sound_figure_leaves_the_model(sstat, monkeypatch, answers, shortest_s, cause):
    monkeypatch.setattr(slurm, "SHORTEST_RUN_S", shortest_s)
    bill = Bill([rank()], MODEL, sstat(*answers))
    assert figures(bill) == {"a/cpu": (70, "modelled")}
    assert cause in bill.notes[0]


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    monkeypatch.setenv("NAAPOET_ENERGY", str(tmp_path / "energy.toml"))
    return tmp_path / "energy.toml"


def test_an_naa_is_shared_by_the_cells_of_its_clients(powercap, settings_file, monkeypatch):
    monkeypatch.setattr("naa_offload.energy.ledger._node_cpu_s", lambda: 0.0)
    settings_file.write_text('powercap = "powercap"')
    powercap({"intel-rapl:0": ("package-0", 0)})
    service, statuses = ServiceEnergy(), []
    for cells, joules in ((100, 30), (500, 110)):
        powercap({"intel-rapl:0": ("package-0", joules * 10**6)})
        statuses.append({"cells": cells, "energy": service.status()})
    for cells, joules, source in ((400, 80, "measured"), (100, 20, "mixed")):
        (share,) = client_share({"tcp://naa:1": statuses}, cells, "inference")
        assert (share.joules, share.source) == (pytest.approx(joules), source)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[model]\ncore_activ_w = 9", "model.core_activ_w: is no known key"),
        ("[model]\ncore_idle_w = -1", "model.core_idle_w: is negative"),
        ("[idle_w]\ncpu = nan", "idle_w.cpu: .* finite"),
        ('[[power_log]]\nname = "a"\nfile = "a.csv"', "power_log.0.covers"),
        ("cpu: 5", "line 1"),
    ],
)
def test_faulty_settings_name_the_key(settings_file, text, cause):
    settings_file.write_text(text)
    with pytest.raises(NaaError, match=f"energy.toml: .*{cause}"):
        load_settings()
