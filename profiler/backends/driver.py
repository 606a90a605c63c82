"""A vendor's kernel driver, as the machine's files show it: its GPUs, and what bars their use."""

import contextlib
import grp
import os
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/")

_DISPLAY_CONTROLLER, _ACCELERATOR = "0x03", "0x12"  # classes of PCI device; the MI300 is the latter


class Fault(NamedTuple):
    """What is wrong with a machine, and how to mend it."""

    cause: str
    fix: str


class Driver(NamedTuple):
    """The facts of one driver. Each method looks at the machine whose files are under `root`."""

    module: str
    pci_vendor: str
    device_files: tuple[str, ...]
    """Patterns under /dev, the driver's own file first. Of each, the user needs to open one."""
    container_flags: str
    """What gives those files to a container."""
    serves_integrated_gpus: bool = False

    def has_gpu(self, root: Path = ROOT) -> bool:
        """Whether a GPU of its vendor is in the machine, usable or not."""
        return self.is_running(root) or bool(self._gpu_classes(root))

    def is_running(self, root: Path = ROOT) -> bool:
        return (root / "dev" / self.device_files[0]).exists()

    def may_be_integrated(self, root: Path = ROOT) -> bool:
        """Whether its GPU may be no more than the graphics that are built into the processor."""
        return self.serves_integrated_gpus and _ACCELERATOR not in self._gpu_classes(root)

    def version(self, root: Path = ROOT) -> str | None:
        """Its name and version. A module that came with the kernel has no version of its own."""
        with contextlib.suppress(OSError):
            number = (root / "sys/module" / self.module / "version").read_text()
            return f"{self.module} {number.strip()}"
        return None

    def fault(self, root: Path = ROOT) -> Fault | None:
        """What keeps this user from its device files. None if they are there, and open."""
        for pattern in self.device_files:
            files = sorted(root.glob(f"dev/{pattern}"))
            if not files:
                return self._why_absent(f"/dev/{pattern}", root)
            if not any(os.access(file, os.R_OK | os.W_OK) for file in files):
                cause = f"no permission to open /{files[0].relative_to(root)}"
                return Fault(cause, _access_command(files[0]))
        return None

    def _gpu_classes(self, root: Path) -> set[str]:
        classes = set()
        for device in root.glob("sys/bus/pci/devices/*"):
            with contextlib.suppress(OSError):
                if (device / "vendor").read_text().strip() == self.pci_vendor:
                    classes.add((device / "class").read_text()[: len(_ACCELERATOR)])
        return classes & {_DISPLAY_CONTROLLER, _ACCELERATOR}

    def _why_absent(self, file: str, root: Path) -> Fault:
        if (root / "sys/module" / self.module).exists() or self.is_running(root):
            return Fault(
                f"the {self.module} driver is loaded, but {file} is missing",
                f"in a container, start it with: {self.container_flags}",
            )
        return Fault(f"the {self.module} driver is not loaded", f"sudo modprobe {self.module}")


def _access_command(file: Path) -> str:
    gid = file.stat().st_gid
    try:
        group = grp.getgrgid(gid).gr_name
    except KeyError:  # the host's group has no name inside a container
        return f"start the container with: --group-add {gid}"
    if gid == 0:
        return f"sudo setfacl -m u:$USER:rw {file}"
    return f"sudo usermod -aG {group} $USER, then log in again"
