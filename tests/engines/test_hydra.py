"""Hydra's sweeps under hydra/launcher=allot."""

import json
import sys

import pytest

from python_tools import assert_apart, use_package
from support.jobs import Job, leases

APPLICATION = """
import glob, json, os, subprocess, sys, time
if "WITHOUT_CLOUDPICKLE" in os.environ:
    sys.modules["cloudpickle"] = None
import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

AT_IMPORT = subprocess.check_output("cuda-devices", text=True).split()
OmegaConf.register_new_resolver("twice", lambda number: 2 * number, replace=True)

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    if config.x == "raises":
        raise ValueError("the loss is NaN")
    if config.x == "dies":
        os._exit(9)
    start = time.monotonic()
    open(f"arrived{config.x}", "w").close()
    while len(glob.glob("arrived*")) < config.company:
        time.sleep(0.01)
    found = {"cards": AT_IMPORT, "pid": os.getpid(), "y": config.y, "start": start, "end": time.monotonic()}
    with open(f"{HydraConfig.get().runtime.output_dir}/found.json", "w") as file:
        json.dump(found, file)
    return config.y

if __name__ == "__main__":
    OmegaConf.register_new_resolver("late", lambda: 7, replace=True)
    main()
"""
CONFIG = """
x: 1
y: ${twice:${x}}
company: 1
hydra: {sweep: {dir: out}}
"""


@pytest.fixture
def sweep(node):
    use_package(node)
    (node.dir / "app.py").write_text(APPLICATION)
    (node.dir / "config.yaml").write_text(CONFIG)
    return lambda *args, **env: node.run(
        [sys.executable, "app.py", "-m", "hydra/launcher=allot", *args], env, timeout=120
    )


def found_by(node, number):
    return json.loads((node.dir / f"out/{number}/found.json").read_text())


def test_each_job_has_a_process_a_folder_and_a_free_card(node, sweep):
    cards = node.add_nvidia(4)
    job = Job(node, "--device", "0").running()
    result = sweep("x=1,2,3,4", "company=2", "hydra.launcher.exclude=[1]", WITHOUT_CLOUDPICKLE=1)
    assert result.returncode == 0, result.stderr
    found = [found_by(node, number) for number in range(4)]
    assert [each["y"] for each in found] == [2, 4, 6, 8]
    assert len({each["pid"] for each in found}) == 4
    assert {tuple(each["cards"]) for each in found} == {(card.uuid,) for card in cards[2:]}
    assert_apart(found)
    assert list(leases(node)) == [job.lease]


def test_a_sweeper_gets_the_results(node, sweep):
    node.add_nvidia(2)
    sweeper = "hydra/sweeper=optuna", "hydra/sweeper/sampler=grid", "hydra.sweeper.n_trials=3"
    result = sweep(*sweeper, "hydra.sweeper.n_jobs=2", "x=choice(5,3,4)", "hydra.launcher.gpus=0.5")
    assert result.returncode == 0, result.stderr
    assert "best_value: 6.0" in (node.dir / "out/optimization_results.yaml").read_text()


def test_failed_jobs_stop_no_other_and_fail_the_sweep(node, sweep):
    node.add_nvidia(2)
    result = sweep("x=raises,dies,3", "y=${late:}")
    assert result.returncode == 1
    assert "ValueError: the loss is NaN" in result.stderr
    assert 'app.py", line' in (node.dir / "out/0/app.log").read_text()
    assert found_by(node, 2)["y"] == 7
    assert "only 2 are usable" in sweep("x=1", "hydra.launcher.gpus=3").stderr


def test_an_application_without_a_guard_is_told_to_add_one(node, sweep):
    node.add_nvidia()
    (node.dir / "app.py").write_text(APPLICATION.replace('__name__ == "__main__"', "True"))
    assert 'under `if __name__ == "__main__":`' in sweep("x=1").stderr.splitlines()[-1]
