"""The files through which a process reaches NVIDIA's GPUs."""

from onnxtop.profiler.backends.driver import Driver

DRIVER = Driver(
    module="nvidia",
    pci_vendor="0x10de",
    device_files=("nvidiactl", "nvidia[0-9]*"),
    container_flags="--gpus all",
)
