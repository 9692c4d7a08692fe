"""The lines of docs/several-machines.md, given to the real Ray, Dask and HyperQueue on two hosts."""

import shutil
import sys

import pytest

from lab import FREE_CARDS, TASKS, Lab
from support import temporary_node
from support.needs import needs_namespaces, needs_two_users
from support.node import REPOSITORY

pytestmark = [needs_namespaces, needs_two_users]

RAY_TASKS = """
import subprocess, ray
ray.init(address="auto")
run = ray.remote(num_gpus=1)(lambda: subprocess.check_call(task))
ray.get([run.remote() for _ in range(count)])
"""

DASK_TASKS = f"""
import subprocess, distributed
with distributed.Client("a:8786") as client:
    client.wait_for_workers({FREE_CARDS})
    client.gather(client.map(subprocess.check_call, [task] * count, pure=False, resources={{"GPU": 1}}))
"""

HYPERQUEUE_SERVER = """
import os, signal, hyperqueue
cluster = hyperqueue.LocalCluster(server_dir=os.path.abspath("hq"))
print("listening", flush=True)
signal.pause()
"""

# The package starts workers only for a server of its own, so that server's link is turned to the real one.
HYPERQUEUE_WORKER = """
import os, signal, sys, tempfile, hyperqueue
from hyperqueue.cluster import WorkerConfig
folder = tempfile.mkdtemp()
cluster = hyperqueue.LocalCluster(server_dir=folder)
os.remove(f"{folder}/hq-current")
os.symlink(f"{sys.argv[1]}/hq-current", f"{folder}/hq-current")
cluster.start_worker(WorkerConfig(cores=1))
signal.pause()
"""

HYPERQUEUE_TASKS = """
import hyperqueue
client, job = hyperqueue.Client("hq"), hyperqueue.Job()
for _ in range(count):
    job.program(task)
client.wait_for_jobs([client.submit(job)])
"""


def from_manual(line):
    assert line in (REPOSITORY / "docs/several-machines.md").read_text()
    return line


@pytest.fixture
def lab(node):
    with temporary_node() as second:
        yield Lab(node, second)


def test_ray(lab):
    # Ray would still report that reporting is off, and without that file would ask clouds' metadata servers.
    lab.set(RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:1/")
    (lab.dir / "ray_bootstrap_config.yaml").write_text("{}")
    lab.a.check(*from_manual("ray get-auth-token --generate").split())
    shutil.copytree(lab.a.node.dir / ".ray", lab.b.node.dir / ".ray")
    small = "--num-cpus 3 --object-store-memory 80000000"
    head = from_manual("allot run -g 2 -- ray start --block --head")
    lab.a.serve("worker", f"{head} {small} --include-dashboard false", until="Ray runtime started")
    other = from_manual("allot run -g 2 -- ray start --block --address a:6379")
    lab.b.serve("worker", f"{other} {small}", until="Ray runtime started")
    lab.submit(RAY_TASKS)
    lab.assert_tasks_kept_apart()
    lab.assert_workers_give_back()


def test_dask(lab):
    lab.a.serve("scheduler", f"{from_manual('dask scheduler')} --no-dashboard")
    lab.start_workers(from_manual("allot map --each -- dask worker a:8786 --nthreads 1 --resources GPU=1"))
    lab.submit(DASK_TASKS)
    lab.assert_tasks_kept_apart()
    lab.assert_workers_give_back()


def test_hyperqueues_python_package_with_a_worker_for_each_card(lab):
    """The package has HyperQueue's server and worker, but no `hq`, and its workers offer only cores."""
    (lab.dir / "server.py").write_text(HYPERQUEUE_SERVER)
    (lab.dir / "worker.py").write_text(HYPERQUEUE_WORKER)
    lab.a.serve("server", f"{sys.executable} server.py", until="listening")
    lab.start_workers(f"allot map --each -- {sys.executable} {lab.dir}/worker.py {lab.dir}/hq")
    lab.submit(HYPERQUEUE_TASKS)
    lab.assert_tasks_kept_apart()
    lab.assert_workers_give_back()


@pytest.mark.skipif(not shutil.which("hq"), reason="hq is not on PATH, and no package registry has it")
@pytest.mark.parametrize(
    ("line", "more"),
    [("allot run -g 2 -- hq worker start", "--cpus 3"), ("allot map --each -- hq worker start --cpus 4", "")],
)
def test_hyperqueues_command(lab, line, more):
    lab.set(HQ_SERVER_DIR=str(lab.dir / "hq"))
    lab.a.serve("server", from_manual("hq server start"), until="Worker port")
    lab.start_workers(f"{from_manual(line)} {more}")
    submit = from_manual("--resource gpus/nvidia=1").split()
    lab.a.check("hq", "submit", "--wait", f"--array=1-{TASKS}", *submit, *lab.task)
    lab.assert_tasks_kept_apart()
    lab.assert_workers_give_back()
