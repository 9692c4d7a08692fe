"""The guard as an administrator starts it: from its unit, by a real systemd, in the default folders."""

import json
import os
import shlex
import time

import pytest

from support import wait_until
from support.cgroup import child_cgroup
from support.clock import Clock
from support.guard import UNIT, WORK, logged_in, on_card
from support.jobs import ALICE, BOB, PATIENCE
from support.needs import needs_containers
from support.sandbox import Sandbox
from support.sysroot import make_folder

pytestmark = needs_containers

TERMINATED = 128 + 15

# Whatever systemd would change of the machine is read-only or the sandbox's own. It knows only these units.
BOOT = """
mount --bind {base} {base}
cd "$PWD"
for folder in / /sys; do mount -o remount,bind,ro $folder; done
mount --bind -o ro /proc/sys /proc/sys
mkdir /run/lock /dev/pts
for folder in /run/lock /var/tmp; do mount -t tmpfs -o mode=1777 none $folder; done
for folder in /etc/systemd /usr/local/bin /var/lib /var/log; do mount -t tmpfs -o mode=755 none $folder; done
mount -t devpts -o ptmxmode=666 none /dev/pts
ln -s pts/ptmx /dev/ptmx

install {binary} /usr/local/bin
units=/etc/systemd/system
mkdir $units
cp {unit} /lib/systemd/system/systemd-journald.{{service,socket}} $units
for target in sysinit basic multi-user; do
    printf '[Unit]\\nDefaultDependencies=no\\nWants=systemd-journald.service\\n' >$units/$target.target
done

echo 0 >{cgroup}/cgroup.procs
umount --recursive /sys/fs/cgroup
export container=test SYSTEMD_UNIT_PATH=$units SYSTEMD_GENERATOR_PATH=/run/none
exec unshare --cgroup sh -ec '
    mount -t cgroup2 none /sys/fs/cgroup
    echo ready
    exec /lib/systemd/systemd --unit=multi-user.target'
"""


@pytest.fixture
def cards(node):
    return node.add_nvidia(2)


@pytest.fixture
def host(node, cards):
    del node.env["ALLOT_STATE_DIR"]
    with child_cgroup("") as cgroup:
        try:
            setup = BOOT.format(base=node.dir.parent, binary=node.binary, unit=UNIT, cgroup=cgroup)
            sandbox = Sandbox(node, setup)
            sandbox.add_device_nodes()
            wait_until(lambda: sandbox.run("systemctl", "is-system-running").stdout == "running\n")
            yield sandbox
        finally:
            node.end_processes()


def test_the_hardened_unit_lets_it_warn_end_and_charge(node, cards, host):
    clock = Clock(node)  # only now, so that systemd keeps the real time
    standins = [f"{name}={value}" for name, value in node.env.items() if name.startswith(("STANDIN_", "LD_"))]
    drop_in = make_folder(host.path("/etc/systemd/system/allot-guard.service.d")) / "standins.conf"
    drop_in.write_text(f"[Service]\nEnvironment={shlex.join(standins)}\n")

    def asked(*words):
        return json.loads(host.check("allot", *words, "--json"))

    def journal():
        return host.check("journalctl", "--unit=allot-guard", "--output=cat")

    def await_journal(words):
        wait_until(lambda: host.check("systemctl", "reload", "allot-guard") or words in journal())

    host.check("systemctl", "enable", "--now", "allot-guard")
    await_journal("the guard runs in protect mode")
    work = f"echo begun; exec {shlex.join(WORK)}"
    job = host.start("alice", *logged_in(ALICE), "allot", "run", "--device", 0, "--", "sh", "-c", work)
    wait_until(lambda: "begun" in host.log("alice"))
    assert [lease["state"] for lease in asked("ps")["leases"]] == ["running"]
    # The kernel tells starts apart only by the tick.
    time.sleep(2 / os.sysconf("SC_CLK_TCK"))
    intruder, bystander = (
        host.start(name, *logged_in(BOB), "script", "-qec", shlex.join(on_card(card)), "/dev/null")
        for name, card in zip(("intruder", "bystander"), cards, strict=True)
    )
    offence = f"of {BOB}) is on GPU 0, which {ALICE} has leased; it will be ended in 30s"
    await_journal(offence)
    wait_until(lambda: offence in host.log("intruder") and offence in host.log("alice"))
    await_journal("is on GPU 1")
    clock.advance(3600)
    await_journal("with TERM")
    assert intruder.wait(PATIENCE) == TERMINATED

    host.check("systemctl", "stop", "allot-guard")
    assert host.check("systemctl", "show", "--property=Result", "allot-guard") == "Result=success\n"
    assert (asked("ps")["guard"], job.poll(), bystander.poll()) == (None, None, None)
    assert {row["user"] for row in asked("usage")["users"] if row["gpu_seconds"] > 0} == {
        str(ALICE),
        str(BOB),
    }
    assert "cannot" not in journal()
