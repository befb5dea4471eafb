from __future__ import annotations

DOCUMENTATION = r"""
module: sharing_test
short_description: Prove with real pods that GPUs are shared
version_added: 0.1.0
description:
  - Starts probe pods that each compute on the GPU, check the answer, and hold their CUDA context until all have
    reported. A node is V(shared) when two of them did so on one GPU UUID.
  - Where only one slot is free, a running workload that uses the same GPU counts as the other pod.
  - Under MPS each probe must also be attached to the daemon and fail to allocate past its slice.
  - A node whose profile is exclusive is V(exclusive) when each probe got a GPU of its own.
  - No free slot, or no GPU node, is V(unproven). All else is V(failed), with the scheduler's or kubelet's reason.
  - The pods are always removed. In check mode none is started, and the task is skipped.
author: The fractional.gpu authors
extends_documentation_fragment: fractional.gpu._cluster
options:
  workload:
    description:
      - What runs after the probes, on the nodes that passed. It can only worsen a verdict.
      - V(vectoradd) is NVIDIA's CUDA sample, which must pass again and again in pods that overlap on one GPU.
      - V(dcgmproftester) measures the gflops of each such pod, and of one of them alone. Without a rate it fails.
      - A workload that finds no slot or too little GPU memory is V(unproven).
    type: str
    choices: [probe, vectoradd, dcgmproftester]
    default: probe
  workload_image:
    description: The image of V(vectoradd) or V(dcgmproftester), in place of NVIDIA's. O(registry) does not apply to it.
    type: str
  nodes:
    description: The nodes to test. The default is those with a profile or, if none has one, all that show a GPU.
    type: list
    elements: str
  sample:
    description:
      - Start pods on at most this many nodes of each profile, drawn anew in each run. V(0) is all.
      - Every node must still be Ready and offer its slots.
    type: int
    default: 0
    version_added: 0.2.0
  namespace:
    description: Where the pods run. If it does not exist, it is created for the test and removed again.
    type: str
    default: gpu-sharing
  registry:
    description: A mirror to take the stock Python image and NVIDIA's workload image from.
    type: str
  image_pull_secrets:
    description: Secrets in O(namespace) for that mirror.
    type: list
    elements: str
    default: []
  timeout:
    description: Seconds to wait for the probes, the pull of their image included, and as long again for a workload.
    type: int
    default: 300
  json_file:
    description: Write RV(verdict), RV(reason) and RV(nodes) to this file as JSON.
    type: path
  junit_file:
    description: Write a JUnit report with one case for each node to this file.
    type: path
  fail_on:
    description: The verdicts that fail the task.
    type: list
    elements: str
    choices: [failed, unproven]
    default: [failed, unproven]
"""

EXAMPLES = r"""
- name: Prove that the GPUs are shared
  fractional.gpu.sharing_test:
    junit_file: /tmp/gpu-sharing.xml

- name: Measure what a pod gets, alone and in company
  fractional.gpu.sharing_test:
    workload: dcgmproftester
"""

RETURN = r"""
verdict:
  description: The worst of the nodes' verdicts.
  type: str
  choices: [shared, exclusive, unproven, failed]
  returned: unless in check mode
reason: {description: Why., type: str, returned: unless in check mode}
nodes:
  description: Each tested node by name.
  type: dict
  returned: unless in check mode
  contains:
    verdict: {description: The node's verdict., type: str, choices: [shared, exclusive, unproven, failed]}
    reason: {description: Why., type: str}
    evidence:
      description: One entry for each GPU that a probe computed on, then one for each that the workload ran on.
      type: list
      elements: dict
      contains:
        gpu: {description: The GPU's UUID., type: str}
        resource: {description: What the probes asked for., type: str}
        probes: {description: The probes that held a context on it at once., type: list, elements: str}
        workloads: {description: The running pods that count as a lone probe's company., type: list, elements: str}
        used_by_others_mib: {description: Memory in use on it before the first probe's context., type: int}
        workload: {description: The workload that the pods in C(probes) ran., type: str, returned: for a workload}
        program: {description: The binary that they ran., type: str, returned: for a workload}
        passes: {description: Each pod's right answers while all were at work., type: dict, returned: for vectoradd}
        gflops_together:
          description: Each pod's median rate while it had company on this GPU.
          type: dict
          returned: for dcgmproftester
        gflops_alone:
          description: One pod's median rate with no other pod of the test on this GPU. Null if it was not measured.
          type: float
          returned: for dcgmproftester
untested:
  description: By profile, the nodes that O(sample) has left out.
  type: dict
  returned: if there are any
  version_added: 0.2.0
table: {description: The verdicts as lines of text for people., type: list, elements: str, returned: with a verdict}
"""

import functools
from collections.abc import Callable
from typing import Any

from ..module_utils._base import ansible_entry
from ..module_utils._base.findings import GpuError
from ..module_utils._base.names import PYTHON_IMAGE, mirrored
from ..module_utils._kube.client import CONNECTION_OPTIONS, Cluster
from ..module_utils._verify import nvidia_samples, proof, reports, sample_run

_BAD = ["failed", "unproven"]
ARGUMENTS = {
    **CONNECTION_OPTIONS,
    "workload": {
        "type": "str",
        "choices": [nvidia_samples.PROBE, *nvidia_samples.WORKLOADS],
        "default": nvidia_samples.PROBE,
    },
    "workload_image": {"type": "str"},
    "nodes": {"type": "list", "elements": "str"},
    "sample": {"type": "int", "default": 0},
    "namespace": {"type": "str", "default": "gpu-sharing"},
    "registry": {"type": "str"},
    "image_pull_secrets": {"type": "list", "elements": "str", "default": []},
    "timeout": {"type": "int", "default": 300},
    "json_file": {"type": "path"},
    "junit_file": {"type": "path"},
    "fail_on": {"type": "list", "elements": "str", "choices": _BAD, "default": _BAD},
}


def work(
    params: dict[str, Any], check_mode: bool, restart_plugins: Callable[[list[str]], None] | None = None
) -> dict[str, Any]:
    if check_mode:
        return {"skipped": True, "msg": "Check mode starts no pods."}
    image = mirrored(PYTHON_IMAGE, params["registry"])
    setup = proof.Setup(params["namespace"], image, params["image_pull_secrets"], params["timeout"], restart_plugins)
    sequel = None
    if params["workload"] != nvidia_samples.PROBE:
        workload = nvidia_samples.choose(params["workload"], params["registry"], params["workload_image"])
        sequel = functools.partial(sample_run.measure, workload)
    try:
        cluster = Cluster(params["kubeconfig"], params["context"])
        result = reports.summary(*proof.prove(cluster, setup, params["nodes"], sequel, params["sample"]))
    except GpuError as error:
        # A pipeline must not find an earlier run's report in place of this failure.
        reports.write(reports.aborted(error), params["json_file"], params["junit_file"])
        raise GpuError(str(error), **reports.aborted(error)) from None

    reports.write(result, params["json_file"], params["junit_file"])
    result["table"] = reports.as_table(result)
    if result["verdict"] in params["fail_on"]:
        raise GpuError(result["reason"], **result)
    warnings = [f"Sharing is not proven: {result['reason']}"] if result["verdict"] == "unproven" else []
    if params["workload_image"] and not sequel:
        warnings.append(f"{params['workload_image']} was not used: choose the workload vectoradd or dcgmproftester.")
    return {**result, "warnings": warnings}


if __name__ == "__main__":
    ansible_entry.run(ARGUMENTS, work)
