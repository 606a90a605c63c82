"""The files under /dev and /sys by which a machine shows its GPUs."""


def machine(root, *names, pci=()):
    """Make these empty files, and a PCI device for each pair of vendor and class."""
    files = dict.fromkeys(names, "")
    for slot, (vendor, kind) in enumerate(pci):
        device = f"sys/bus/pci/devices/0000:0{slot}:00.0"
        files |= {f"{device}/vendor": f"{vendor}\n", f"{device}/class": f"{kind}\n"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
