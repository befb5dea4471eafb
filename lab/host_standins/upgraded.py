"""Run by the stand-in for libnvidia-ml1 when it replaces another revision."""

from lab.host_standins import kernel

if __name__ == "__main__":
    kernel.replace_libraries()
