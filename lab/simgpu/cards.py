"""The card models. Names and memory sizes are those that real cards report."""

from dataclasses import dataclass

# The values of nvmlBrandType_t and nvmlDeviceArchitecture_t.
QUADRO, GEFORCE, NVIDIA = 1, 5, 14
PASCAL, TURING, AMPERE, ADA, HOPPER = 4, 6, 7, 8, 9


@dataclass(frozen=True)
class Card:
    name: str
    total_mib: int
    reserved_mib: int | None  # None: the card does not report it.
    pci_device_id: int  # Without the vendor, which is always 0x10DE.
    brand: int
    architecture: int
    compute_capability: tuple[int, int]
    power_limit_watts: int
    mig: bool = False

    @property
    def unsupported(self) -> list[str]:
        """The fields that this model cannot report even when healthy."""
        missing = {
            "serial": self.brand == GEFORCE,
            "memory_v2": self.reserved_mib is None,
            "mps_processes": self.architecture == PASCAL,
            "mig": not self.mig,
        }
        return [field for field, is_missing in missing.items() if is_missing]


CARDS = {
    "rtx3060": Card("NVIDIA GeForce RTX 3060", 12288, 368, 0x2504, GEFORCE, AMPERE, (8, 6), 170),
    "rtx3060-laptop": Card("NVIDIA GeForce RTX 3060 Laptop GPU", 6144, 197, 0x2520, GEFORCE, AMPERE, (8, 6), 80),
    "rtx3090": Card("NVIDIA GeForce RTX 3090", 24576, 316, 0x2204, GEFORCE, AMPERE, (8, 6), 350),
    "rtx4090": Card("NVIDIA GeForce RTX 4090", 24564, 346, 0x2684, GEFORCE, ADA, (8, 9), 450),
    "p2000": Card("Quadro P2000", 5120, 66, 0x1C30, QUADRO, PASCAL, (6, 1), 75),
    "p400": Card("Quadro P400", 1998, None, 0x1CB3, QUADRO, PASCAL, (6, 1), 30),
    "t4": Card("Tesla T4", 15360, 388, 0x1EB8, NVIDIA, TURING, (7, 5), 70),
    "a10g": Card("NVIDIA A10G", 23028, 435, 0x2237, NVIDIA, AMPERE, (8, 6), 300),
    "l40s": Card("NVIDIA L40S", 46068, 609, 0x26B9, NVIDIA, ADA, (8, 9), 350),
    "a100-40": Card("NVIDIA A100-SXM4-40GB", 40960, 605, 0x20B0, NVIDIA, AMPERE, (8, 0), 400, mig=True),
    "a100-80": Card("NVIDIA A100-SXM4-80GB", 81920, 869, 0x20B2, NVIDIA, AMPERE, (8, 0), 400, mig=True),
    "h100": Card("NVIDIA H100 80GB HBM3", 81559, 479, 0x2330, NVIDIA, HOPPER, (9, 0), 700, mig=True),
    "h200": Card("NVIDIA H200", 143771, 614, 0x2335, NVIDIA, HOPPER, (9, 0), 700, mig=True),
}
