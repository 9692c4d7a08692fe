"""Intel's drivers on a made-up machine."""

from dataclasses import dataclass
from pathlib import Path

from .sysroot import GIB, Sysroot, cpus_of, make_folder

FIRST_MINOR = 200  # clear of AMD's
MAX_1550 = 0x0BD5
MAX_1100 = 0x0BDA
ARC_A770 = 0x56A0
ALDER_LAKE = 0x46A6


@dataclass(eq=False)
class IntelCard:
    pci: str
    tiles: int
    node: Path

    @property
    def ids(self) -> list[str]:
        whole = f"Intel-{self.pci}"
        return [f"{whole}-t{tile}" for tile in range(self.tiles)] if self.tiles > 1 else [whole]


class IntelDriver:
    def __init__(self, sysroot: Sysroot, preload: Path, env: dict[str, str]) -> None:
        self.cards: list[IntelCard] = []
        self._sysroot = sysroot
        self._preload = preload
        self._env = env

    def add(
        self,
        *,
        driver: str = "xe",
        tiles: int = 1,
        memory: int = 16 * GIB,
        used: int = 0,
        integrated: bool = False,
        model: int | None = None,
        address: str | None = None,
    ) -> IntelCard:
        """Adds one card. Each tile has `memory`, and uses `used` times its number plus one."""
        sysroot = self._sysroot
        address = address or ("0000:00:02.0" if integrated else sysroot.next_address())
        model = model or (ALDER_LAKE if integrated else MAX_1550 if tiles > 1 else ARC_A770)
        render = f"renderD{FIRST_MINOR + len(self.cards)}"
        sysroot.add_pci(
            address, vendor=0x8086, device=model, pci_class=0x030000, driver=driver, numa=0, cpus=cpus_of(0)
        )
        folder = sysroot.pci_folder(address)
        sysroot.link(f"sys/class/drm/{render}", make_folder(folder / "drm" / render))
        sysroot.link(f"sys/class/drm/{render}/device", folder)
        # An integrated GPU's media engine is a second GT, but no tile.
        for tile in range(2 if integrated and driver == "i915" else tiles):
            make_folder(folder / (f"tile{tile}" if driver == "xe" else f"drm/card1/gt/gt{tile}"))
        card = IntelCard(address, tiles, sysroot.add_node(f"dri/{render}"))
        if not integrated:
            card.node.write_text("".join(f"{memory} {used * (tile + 1)}\n" for tile in range(tiles)))
        self._env["LD_PRELOAD"] = str(self._preload)
        self.cards.append(card)
        return card

    def open(self, card: IntelCard, pid: int, fd: int, client: int, fields: dict[str, object]) -> None:
        """Gives the process a descriptor of the card, with these fields in its fdinfo."""
        link = make_folder(self._sysroot.path / f"proc/{pid}/fd") / str(fd)
        if not link.is_symlink():
            link.symlink_to(f"/dev/dri/{card.node.name}")
        fields = {"drm-client-id": client, "drm-pdev": card.pci, **fields}
        self._sysroot.write(
            f"proc/{pid}/fdinfo/{fd}", "\n".join(f"{key}:\t{value}" for key, value in fields.items())
        )
