"""The agent's memory, idle processor time and time to end a breach; and the idle scheduler's memory."""

import statistics
import time
import urllib.request

from tests.bench import usage
from tests.cluster.lab import Lab
from tests.cluster.release import NODE, installed
from tests.support import DEFAULT, eventually, run

# Recorded, not measured here: the lab has only a stand-in for that plugin.
NVIDIA_PLUGIN_MIB = 54
PODS, SCRAPES, SCRAPE_SECONDS = 10, 3, 15
OFFENDERS = 5


def processor_share(release, expected):
    agent = release.pod("agent")
    before, start = usage.of(release, "agent")["agent"], time.monotonic()
    for _ in range(SCRAPES):
        with urllib.request.urlopen(f"http://{agent['status']['podIP']}:9400/metrics") as response:
            assert expected in response.read()
        time.sleep(SCRAPE_SECONDS)
    after, seconds = usage.of(release, "agent")["agent"], time.monotonic() - start
    return after, (after.cpu_seconds - before.cpu_seconds) / seconds


def milliseconds(*command):
    def once():
        start = time.monotonic()
        run(*command, check=True)
        return 1000 * (time.monotonic() - start)

    return statistics.median(once() for _ in range(7))


def measure(release):
    after, share = processor_share(release, b"holder-0")
    print(f"agent, with {PODS} pods on 2 cards, enforce: kill, and a scrape every {SCRAPE_SECONDS} s")
    print(f"  {after.memory()}")
    ratios = [mib / NVIDIA_PLUGIN_MIB for mib in (after.working_set_mib, after.resident_mib)]
    print(f"  {ratios[0]:.2f} and {ratios[1]:.2f} times the {NVIDIA_PLUGIN_MIB} MiB of NVIDIA's plugin (target 1.25)")
    print(f"  {share:.2%} of a core, which includes the simulated driver's work")
    ours, plain = milliseconds("gpushare", "devices"), milliseconds("kubectl", "get", "pods")
    print(f"gpushare devices: {ours:.0f} ms (target 1,000); kubectl get pods: {plain:.0f} ms")
    print("scheduler, with 3 nodes")
    for name, used in usage.of(release, "scheduler").items():
        print(f"  {name}: {used.memory()}")


def seconds_to_kill(lab):
    script = "read began _ </proc/uptime; hold 2000 >/dev/null; read ended _ </proc/uptime; echo $began $ended"
    lab.start("offender", NODE, 1, command=["sh", "-c", script], restartPolicy="Never")
    try:
        eventually(lambda: lab.get("pod", "offender")["status"]["phase"] == "Succeeded")
        began, ended = lab.output("offender").split()[-2:]
        return float(ended) - float(began)
    finally:
        lab.kubectl("delete", "pod", "offender")


def main():
    lab = Lab()
    with installed(lab, [{**DEFAULT, "enforce": "kill"}]) as release:
        time.sleep(SCRAPE_SECONDS)
        _, share = processor_share(release, b"gpushare_gpu_info")
        print(f"agent, idle and with a scrape every {SCRAPE_SECONDS} s: {share:.2%} of a core (target 1%)")
        names = [f"holder-{number}" for number in range(PODS)]
        try:
            for name in names:
                lab.start(name, NODE, 4, command=["hold", "3000"])
            for name in names:
                lab.output(name)
            measure(release)
        finally:
            lab.kubectl("delete", "pods", "--ignore-not-found", *names)
        times = [seconds_to_kill(lab) for _ in range(OFFENDERS)]
        print(
            f"from an offender's start to its end, {OFFENDERS} times: {min(times):.1f} to {max(times):.1f} s (target 5)"
        )


if __name__ == "__main__":
    main()
