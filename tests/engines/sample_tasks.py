"""Firetasks as a user would write them, with no knowledge of allot. FireWorks' Python imports this."""

import ctypes
import os
import signal
import threading
import time
import uuid
from pathlib import Path

from fireworks import FiretaskBase, Firework, FWAction, ScriptTask, explicit_serialize


def cuda_uuids():
    cuda = ctypes.CDLL("libcuda.so.1")
    count, device, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    assert cuda.cuInit(0) == 0
    assert cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
    for ordinal in range(count.value):
        assert cuda.cuDeviceGet(ctypes.byref(device), ordinal) == 0
        assert cuda.cuDeviceGetUuid_v2(raw, device) == 0
        yield f"GPU-{uuid.UUID(bytes=raw.raw)}"


def with_cards(rates):
    return [f"{rate} on {card}" for rate in rates for card in cuda_uuids()]


@explicit_serialize
class UseCuda(FiretaskBase):
    """Stays on its cards until `company` tasks have arrived, so that they are sure to overlap."""

    def run_task(self, fw_spec):
        start = time.monotonic()
        cards = list(cuda_uuids())
        if "meeting" in self:
            meeting = Path(self["meeting"])
            (meeting / str(uuid.uuid4())).touch()
            while len(os.listdir(meeting)) < self["company"]:
                assert time.monotonic() < start + 60, "the other tasks never ran beside this one"
                time.sleep(0.02)
            time.sleep(0.3)
        return FWAction(stored_data={"cards": cards, "start": start, "end": time.monotonic()})


@explicit_serialize
class Act(FiretaskBase):
    def run_task(self, fw_spec):
        return FWAction(
            stored_data={"fw_id": self.fw_id, "database": self.launchpad.name, "worker": self.fworker.name},
            update_spec={"answer": fw_spec["question"] * 2},
            additions=[Firework(ScriptTask.from_str("true"), name="added")],
        )


@explicit_serialize
class Ask(FiretaskBase):
    def run_task(self, fw_spec):
        return FWAction(update_spec={"question": 21, "bulk": "x" * 1_000_000})


@explicit_serialize
class Recall(FiretaskBase):
    def run_task(self, fw_spec):
        return FWAction(
            stored_data={
                "recalled": [fw_spec["question"], len(fw_spec["bulk"])],
                "mask": os.environ.get("CUDA_VISIBLE_DEVICES"),
            }
        )


class DivergedError(Exception):
    def to_dict(self):
        return {"step": 7}


@explicit_serialize
class Fail(FiretaskBase):
    def run_task(self, fw_spec):
        if self["how"] == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self["how"] == "exits":
            os._exit(0)
        error = DivergedError("the loss is NaN")
        if self["how"] == "unpicklable":
            error.lock = threading.Lock()
        raise error
