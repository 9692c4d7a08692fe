"""The guard and root's containers. All of it runs on a container host of the test's own."""

import fcntl
import os
import struct

import pytest

from containers import ROOT_UID, ContainerHost, make_root
from support import wait_until
from support.guard import NO_LOGIN, WORK, Guard, logged_in
from support.jobs import ALICE, BOB, HOLD, PATIENCE, Job
from support.needs import needs_containers
from support.rules import configure

pytestmark = needs_containers

PODMAN = [
    *("podman", "--runtime=crun", "--storage-driver=vfs", "--cgroup-manager=cgroupfs"),
    *("--events-backend=none", "--network-config-dir=/run/net"),
]
SOCKET = "/run/podman.sock"
TERMINATED = 128 + 15
LOCK = struct.Struct("hhqqi")
MAX_CLIENTS = 256


class Lab:
    def __init__(self, node, rules):
        self.node = node
        self.cards = node.add_nvidia(3)
        self.root = make_root(node, node.binary.parent / "cuda-task")
        node.env["CONTAINERS_CONF"] = "/run/empty.conf"
        host = ContainerHost(node)
        host.check("touch", "/run/empty.conf")
        self.host = host
        # Whatever login the tests run under must not count.
        self.enter = [*logged_in(0, NO_LOGIN), *host.command()]
        configure(node, rules)
        os.chown(node.root / "etc/allot.conf", ROOT_UID, -1)
        self.guard = Guard(node, None, under=self.enter)

    def container(self, card, *options):
        """Podman's arguments. With a shell as its first process, the worker can be ended by TERM."""
        base = self.node.dir.parent
        variables = {name: self.node.env[name] for name in ("STANDIN_MACHINE", "LD_LIBRARY_PATH")}
        variables["CUDA_VISIBLE_DEVICES"] = self.cards[card].uuid
        return [
            *("run", "--rm", "--network=none", "--cgroups=disabled", f"--volume={base}:{base}", *options),
            *(f"--env={name}={value}" for name, value in variables.items()),
            *("--rootfs", self.root, "/bin/sh", "-c", f"{' '.join(WORK)}; exit $?"),
        ]

    def clients(self):
        """Each client of the stand-in driver locks its own byte of a table."""
        with open(self.node.env["STANDIN_MACHINE"] + ".clients") as table:
            questions = (LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, 1, 0) for byte in range(MAX_CLIENTS))
            return {LOCK.unpack(fcntl.fcntl(table, fcntl.F_GETLK, each))[-1] for each in questions} - {0}

    def start(self, *command):
        """Starts what brings one more process to a card, and waits for that."""
        before = self.clients()
        process = self.node.spawn([*self.enter, *command])
        wait_until(lambda: self.clients() - before or process.poll() is not None)
        assert process.poll() in (None, TERMINATED), process.stderr.read()
        return process

    def job(self, user, card, *command):
        return self.start(*logged_in(user), *self.node.command("run", "--device", card, "--", *command))


@pytest.mark.parametrize("mode", ["protect", "strict"])
def test_a_container_that_nobody_leased_is_ended_and_a_jobs_own_is_not(node, mode):
    lab = Lab(node, f"guard = {mode}")
    lab.host.start("service", *PODMAN, "system", "service", "--time=0", f"unix://{SOCKET}")
    wait_until(lab.host.path(SOCKET).exists)
    lab.host.check("chmod", "666", SOCKET)
    lab.host.check("install", "-d", "-o", BOB, "/run/bob")
    client = ["env", "HOME=/run/bob", "XDG_RUNTIME_DIR=/run/bob", "podman", f"--url=unix://{SOCKET}"]

    holder = Job(node, "--device", 0, script=HOLD, under=[*lab.enter, *logged_in(ALICE)]).running()
    innocents = {
        "a job's child": lab.job(0, 1, *PODMAN, *lab.container(1)),
        "a job's, through the daemon": lab.job(BOB, 2, *client, *lab.container(2)),
        "the holder's, under sudo": lab.start(*logged_in(0, ALICE), *PODMAN, *lab.container(0)),
        "marked as the job's": lab.start(*PODMAN, *lab.container(0, f"--env=ALLOT_LEASE={holder.lease}")),
    }
    outsiders = [
        lab.start(*PODMAN, *lab.container(0)),
        lab.start(*logged_in(0, BOB), *PODMAN, *lab.container(0)),
    ]
    lab.guard.settle()
    assert [process.wait(PATIENCE) for process in outsiders] == [TERMINATED] * 2
    assert [why for why, process in innocents.items() if process.poll() is not None] == []
    for owner in ("root", BOB):
        assert f"of {owner}, in a container) is on GPU 0, which {ALICE} has leased" in lab.guard.log
    assert lab.guard.log.count("(pid") == 4, lab.guard.log
    wait_until(lambda: "in a container" in holder.remarks)


def test_a_lease_that_was_taken_inside_a_container_is_protected(node):
    lab = Lab(node, "")
    inside = ["unshare", "--pid", "--fork", "--mount-proc"]
    holder = lab.start(*logged_in(0, ALICE), *inside, *node.command("run", "--device", 0, "--", *WORK))
    lab.guard.check()
    intruder = lab.start(*logged_in(0, BOB), *PODMAN, *lab.container(0))
    lab.guard.settle()
    assert intruder.wait(PATIENCE) == TERMINATED and holder.poll() is None
