"""What the devices can do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ._devices import Device, Inventory, Machine
from ._errors import ImpossibleError, InputError
from ._native import PROBE, Handle, Verdict, decode, encode, library

_VERDICTS: dict[int, Literal["yes", "no", "unknown"]] = {
    Verdict.YES: "yes",
    Verdict.NO: "no",
    Verdict.UNKNOWN: "unknown",
}


@dataclass(frozen=True)
class Answer:
    """True only for a yes. Any other has a reason."""

    verdict: Literal["yes", "no", "unknown"]
    reason: str | None
    remedy: str | None

    def __bool__(self) -> bool:
        return self.verdict == "yes"

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.verdict, self.reason, self.remedy)))


def _ask(inventory: Handle, address: int | None, features: tuple[str, ...], flags: int = 0) -> Answer:
    text = b",".join(encode(feature, "a feature") for feature in features)
    answer = Handle(library().allot_can, library().allot_answer_free, inventory, address, text, flags)
    return Answer(
        _VERDICTS.get(library().allot_answer_verdict(answer), "unknown"),
        decode(library().allot_answer_reason(answer)),
        decode(library().allot_answer_remedy(answer)),
    )


def can(*features: str, device: Device | None = None, probe: bool = False, machine: Machine = None) -> Answer:
    """Whether all the features hold on `device`, or on every usable one. `probe` really tries them."""
    flags = PROBE if probe else 0
    if device is None:
        return _ask(Inventory(machine), None, features, flags)
    if not isinstance(device, Device):
        raise InputError(f"device={device!r} is not a Device", "take one from allot.devices()")
    if machine is not None:
        raise InputError("a device already belongs to a machine", "give either device or machine")
    listed = device._listed()
    return _ask(listed._owner, listed._address, features, flags)


def pick(**alternatives: str | None) -> str:
    """The first label whose features, given by commas, all hold. None always holds."""
    if not alternatives:
        raise InputError(
            "pick needs labels with their features", 'write pick(fast="bf16,graphs", plain=None)'
        )
    inventory = Inventory(None)
    # All are asked, so that a misspelt fallback is found on the machine that does not need it.
    answers = {label: need is None or _ask(inventory, None, (need,)) for label, need in alternatives.items()}
    for label, answer in answers.items():
        if answer:
            return label
    reasons = "; ".join(f"{label}: {answer}" for label, answer in answers.items())
    raise ImpossibleError(
        f"no label has all of its features ({reasons})", "end with one that needs none, as in plain=None"
    )
