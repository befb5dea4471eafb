---
# Every finding code. `make docs` writes docs/findings.md from this, and a test holds it against the source.
# yamllint disable rule:line-length
doctor:
  no-gpu-node:
    severity: error
    means: "No node has a sign of a GPU."
    seen: "`DESIRED 0`"
  card-missing:
    severity: error
    means: "A labelled node's host has no card."
    seen: "`No devices were found`"
  card-lost:
    severity: error
    means: "A card does not answer."
    seen: "`GPU is lost`, `fallen off the bus`"
  card-unhealthy:
    severity: error
    means: "The plugin has taken a card out."
    seen: "`Xid`, `marking device as unhealthy`"
  compute-mode:
    severity: error
    means: "A shared card admits one process, as a killed MPS daemon leaves it."
    seen: "`CUDA-capable device(s) is/are busy or unavailable`"
  driver-missing:
    severity: error
    means: "No driver is installed."
    seen: "`nvidia-smi: command not found`"
  driver-not-loaded:
    severity: error
    means: "The kernel module is not built or not loaded."
    seen: "`couldn't communicate with the NVIDIA driver`"
  driver-mismatch:
    severity: error
    means: "The libraries were upgraded under the loaded module. `install` with `reboot` allowed fixes it."
    seen: "`Driver/library version mismatch`"
  driver-upgrade-stuck:
    severity: error
    means: "The Operator's driver upgrade has failed; a warning while it waits."
    seen: "`Could not unload NVIDIA driver kernel modules`"
  driver-version-ignored:
    severity: warning
    means: "The node's own driver beats the Operator's."
  toolkit-missing:
    severity: error
    means: "NVIDIA's runtime program is not there."
    seen: "`nvidia-container-runtime: no such file`"
  toolkit-leftover:
    severity: error
    means: "containerd uses the runtime of an Operator that has gone."
  toolkit-misdirected:
    severity: error
    means: "The Operator's toolkit is pointed at the wrong containerd, or at K3s's template."
    seen: "`cni plugin not initialized`"
  apt-conflict:
    severity: warning
    means: "Two apt sources name the toolkit's repository."
    seen: "`Conflicting values set for option Signed-By`"
  cdi-spec:
    severity: error
    means: "The CDI spec is missing or stale, or containerd has missed one that was moved into place."
    seen: "`unresolvable CDI devices`, `no CDI spec on the node names`"
  runtime-down:
    severity: error
    means: "No container runtime answers."
  runtime-missing:
    severity: error
    means: "containerd does not know NVIDIA's runtime. K3s looks for it only as it starts."
    seen: "`no runtime for \"nvidia\" is configured`"
  k3s-template:
    severity: error
    means: "A template replaces or breaks K3s's config."
    seen: "`\"containerd-shim\": executable file not found`"
  cgroup-mismatch:
    severity: error
    means: "NVIDIA's runtime and kubelet use different cgroup drivers."
    seen: "`CrashLoopBackOff` of unrelated pods"
  runtimeclass-missing:
    severity: error
    means: "A pod names a RuntimeClass that is not there."
    seen: "`RuntimeClass \"nvidia\" not found`"
  plugin-without-runtime:
    severity: error
    means: "The plugin does not run under NVIDIA's runtime."
    seen: "`could not load NVML library`, `Incompatible strategy detected`"
  device-access-lost:
    severity: error
    means: "A reload of systemd has taken a pod's GPU; a warning where it would."
    seen: "`Failed to initialize NVML: Unknown Error`"
  node-not-ready:
    severity: error
    means: "The node is down."
  label-missing:
    severity: error
    means: "The node lacks a label that its plugin selects."
    seen: "`DESIRED 0`"
  taint-not-tolerated:
    severity: error
    means: "A plugin or workload does not tolerate the node's taint."
    seen: "`untolerated taint`"
  run-cut-off:
    severity: error
    means: "One of our runs has left the node between two plugins."
  stale-resource:
    severity: error
    means: "Kubelet offers a resource whose plugin has gone, so the node stays cordoned. The command that clears it is printed."
  record-damaged:
    severity: error
    means: "One of our annotations cannot be read."
  plugin-missing:
    severity: error
    means: "No device plugin is there."
  two-plugins:
    severity: error
    means: "Two plugins have one node."
    seen: "A count that changes after a reboot"
  pod-security:
    severity: error
    means: "The plugin's namespace is not privileged."
    seen: "`violates PodSecurity`"
  quota-refuses:
    severity: error
    means: "A quota refuses the plugin's pods."
    seen: "`insufficient quota to match these scopes`"
  plugin-failing:
    severity: error
    means: "The plugin has no running pod, for another reason."
    seen: "`ImagePullBackOff`, `CrashLoopBackOff`"
  config-map-missing:
    severity: error
    means: "The ConfigMap is not in the plugin's namespace."
    seen: "`configmap \"…\" not found`"
  config-key-missing:
    severity: error
    means: "A label or the default names no key."
    seen: "`specified config … does not exist`"
  config-not-selected:
    severity: warning
    means: "There is a config that shares, and nothing chooses it."
    seen: "`nvidia.com/gpu: 1` despite `replicas`"
  config-invalid:
    severity: error
    means: "The plugin cannot use its config."
    seen: "`number of replicas must be >= 2`, `no resources specified`"
  config-key-ignored:
    severity: error
    means: "A key is misplaced, misspelt or written twice."
  config-key-case:
    severity: warning
    means: "A key works in spite of its case."
  config-unsupported:
    severity: error
    means: "`devices`, `rename` and `resources` are read and ignored."
    seen: "`is not yet supported in the config. Ignoring...`"
  config-conflict:
    severity: error
    means: "It has both `timeSlicing` and `mps`. A warning for a resource listed twice."
  config-overridden:
    severity: warning
    means: "A chart value beats the config's flag."
  config-shares-nothing:
    severity: error
    means: "It shares a resource that the node lacks."
  config-not-applied:
    severity: error
    means: "The node's count is not the config's."
    seen: "The old count after an edit; `no process found`"
  values-ignored:
    severity: error
    means: "Helm ignores a value."
  mig-mismatch:
    severity: error
    means: "MIG mode, instances and strategy disagree."
    seen: "`with migEnabled=true was not configured correctly`"
  mps-impossible:
    severity: error
    means: "MPS meets MIG, or too many replicas."
    seen: "`maximum allowed replicas exceeded`, `not supported with MPS`"
  mps-daemon-missing:
    severity: error
    means: "The plugin's MPS daemon does not run."
    seen: "`error waiting for MPS daemon`, `error checking MPS daemon health`"
  offers-nothing:
    severity: error
    means: "The plugin runs, and kubelet lacks its devices."
    seen: "`No devices found. Waiting indefinitely.`"
  not-shared:
    severity: note
    means: "The node's cards are whole, or not offered."
  request-invalid:
    severity: error
    means: "A request is fractional, in bytes, misspelt or misplaced."
    seen: "`must be an integer`, `Limit must be set for non overcommitable resources`"
  resource-not-offered:
    severity: error
    means: "No node offers that name."
    seen: "`Insufficient nvidia.com/gpu`, `was requested but not registered`"
  request-too-large:
    severity: error
    means: "No card or node is that large."
  request-refused:
    severity: error
    means: "The plugin refuses more than one slot."
    seen: "`maximum request size for shared resources is 1`"
  request-gains-nothing:
    severity: warning
    means: "Several slots give no more of a card."
  selector-matches-nothing:
    severity: error
    means: "A workload selects no GPU node."
    seen: "`didn't match Pod's node affinity/selector`"
  selector-fragile:
    severity: warning
    means: "Sharing would change the label that it selects."
  runtimeclass-needed:
    severity: error
    means: "A pod gets a slot but no GPU. A note where the evidence does not settle it."
    seen: "`nvidia-smi: not found`, `Found no NVIDIA driver on your system`"
  video-missing:
    severity: error
    means: "The capability or the libraries for video are missing."
    seen: "`Cannot load libnvcuvid.so.1`, `Failed loading nvcuvid`"
  gpu-not-requested:
    severity: note
    means: "A GPU program asks for no GPU."
  gpu-uncounted:
    severity: warning
    means: "A pod can use cards that it did not ask for."
  scheduler-bypassed:
    severity: error
    means: "A pod was placed without a gpushare scheduler; a warning where it will be."
    seen: "`no-gpu-has-10MiB-to-run`"
  rollout-stuck:
    severity: error
    means: "A rolling update has no spare slot; a warning before it begins."
    seen: "`ProgressDeadlineExceeded`"
  no-free-slot:
    severity: warning
    means: "Pods wait for a slot."
    seen: "`Insufficient nvidia.com/gpu`"
  plugin-lost:
    severity: error
    means: "Kubelet offers GPUs and rejects every pod that asks for one, until the plugin's pod is deleted."
    seen: "`endpoint … has been stopped`"
  boot-leftover:
    severity: note
    means: "Pods failed at a reboot, and the node is well again."
    seen: "`UnexpectedAdmissionError`, `no healthy devices present`"
  memory-full:
    severity: error
    means: "A pod ran out of GPU memory; a warning, with who holds it, for a full card."
    seen: "`CUDA out of memory`"
  memory-exceeded:
    severity: warning
    means: "A pod used more than it requested."
    seen: "`GpuMemoryExceeded`"
  memory-not-divided:
    severity: note
    means: "Time-slicing divides no memory."
  autoscaler-miscounts:
    severity: note
    means: "An autoscaler may start a node for each slot."
  metrics-not-per-pod:
    severity: note
    means: "dcgm-exporter cannot tell pods on one card apart."
  job-proves-nothing:
    severity: note
    means: "A parallel Job completes without sharing too."
  file-invalid:
    severity: error
    means: "A file cannot be read, or a field has the wrong type."
    seen: "`mapping values are not allowed in this context`"
  file-unrecognised:
    severity: warning
    means: "A named file is of no known kind."
  not-seen:
    severity: warning
    means: "A permission is missing or a host is silent. An error if nodes, pods or all files are hidden. A note for a placeholder."
  plugin-too-old:
    severity: error
    means: "NVIDIA's plugin is too old for sharing, or for this GPU."
    seen: "`error getting device memory: Not Supported`"
  pod-not-running:
    severity: warning
    means: "A GPU pod does not run, for the reason that is quoted. An error for a pod of the GPU software itself."
    seen: "`OOMKilled`, `StartError`, `Pending`"
  operator-not-ready:
    severity: error
    means: "The ClusterPolicy is not ready."
    seen: "`notReady`"
plan:
  variable-unknown:
    severity: error
    means: "A `gpu_sharing_*` variable is misspelt."
  variable-misplaced:
    severity: error
    means: "A variable about the cluster is set for a host or group instead of `all`."
  variable-invalid:
    severity: error
    means: "A variable has the wrong type or form."
  group-misspelt:
    severity: error
    means: "There is no group `gpu_nodes`, but one that is spelt nearly so."
  limit-skips-cluster:
    severity: error
    means: "`--limit` leaves out `localhost`."
  profiles-missing:
    severity: error
    means: "`gpu_sharing_profiles` is not set or is empty."
  profile-unknown-key:
    severity: error
    means: "A key is misspelt, misplaced, or belongs to another strategy."
  profile-missing-key:
    severity: error
    means: "A required key is missing."
  profile-wrong-type:
    severity: error
    means: "A value is of the wrong kind."
  profile-bad-value:
    severity: error
    means: "A value is out of range or malformed."
  profile-duplicate:
    severity: error
    means: "Two profiles have one name."
  profile-impossible:
    severity: error
    means: "The profile contradicts itself, a node's cards cannot meet it, or it excludes all of them."
  unit-too-fine:
    severity: error
    means: "The unit is below 256Mi, or the node's device list would pass kubelet's 4 MiB limit: `received message larger than max`."
  unit-conflict:
    severity: error
    means: "One resource has two units."
  not-available:
    severity: error
    means: "NVIDIA's strategies need discovery, and `gpu_sharing_discovery` is false."
  profile-unreachable:
    severity: warning
    means: "A profile stands behind one that matches every node."
  profile-matches-nothing:
    severity: warning
    means: "No node takes the profile, or a node or card that it names does not exist."
  host-not-a-node:
    severity: error
    means: "A GPU host is not exactly one of this cluster's nodes."
  driver-not-ready:
    severity: warning
    means: "NVML does not answer on a host. If the node should be shared, `install` does the others and then fails."
  system-unsupported:
    severity: error
    means: "A host needs a driver or toolkit that cannot be installed on its system."
  card-unsupported:
    severity: error
    means: "A card is too old or too new for the branch, or needs the other module."
  driver-unavailable:
    severity: error
    means: "The branch lacks that kernel module, or the fabric manager."
  driver-unmanaged:
    severity: error
    means: "The driver lacks a part that we cannot add, or came from no package and must be replaced. A warning for an upgrade."
  headers-missing:
    severity: error
    means: "No package has the running kernel's headers."
  secure-boot:
    severity: error
    means: "The firmware would refuse the module: `Key was rejected by service`."
  package-missing:
    severity: error
    means: "The host's sources lack a package, or cannot be reached."
  package-conflict:
    severity: error
    means: "The packages cannot be installed, or would remove others."
  packages-busy:
    severity: error
    means: "Another program holds the package lock, or dpkg was interrupted."
  toolkit-too-old:
    severity: error
    means: "The pinned toolkit is below 1.19.1, or a node keeps one from before 1.18, which lacks the plugin's CDI hooks."
  runtime-config:
    severity: error
    means: "containerd's config or K3s's template is broken, or cannot take NVIDIA's keys alone: `drop-in config version 4 higher than root config version 2`, `failed to find plugin`."
  runtime-unsafe:
    severity: error
    means: "A restart would end containers, or put somebody's untried edit into force."
  runtime-manual:
    severity: warning
    means: "The runtime is not one that we configure; the remaining step is printed."
  runtime-needs-toolkit:
    severity: error
    means: "`uninstall` would remove the toolkit from under the default runtime."
  host-unreadable:
    severity: error
    means: "A program that reads the host's state failed."
  needs-drain:
    severity: error
    means: "The role `driver`, on its own, would reboot a host that runs a kubelet."
  card-unknown:
    severity: warning
    means: "The node's profile depends on a card that is not known."
  card-left-out:
    severity: warning
    means: "One of a node's cards is lost, in MIG mode, or otherwise unfit."
  sharing-off:
    severity: warning
    means: "Each of a node's cards becomes one slice."
  share-resized:
    severity: warning
    means: "A share comes to mean another amount, so this workload's next pods get more or less memory."
  reshare-drift:
    severity: warning
    means: "`gpushare reshare` has overridden a node's profile; `install` clears that."
  scheduler-down:
    severity: error
    means: "The gpushare scheduler does not run, so no new gpushare pod starts; the cause is quoted."
  mixed-cards:
    severity: warning
    means: "NVIDIA's plugin would offer different cards under one name."
  foreign-plugin:
    severity: error
    means: "Another device plugin has the node's GPUs. `takeover` in `gpu_sharing_allow` can usually move it."
  foreign-scheduler:
    severity: error
    means: "An older `gpushare-scheduler` cannot be stopped, as its controller would start it again."
  will-take-over:
    severity: warning
    means: "That plugin or discovery will be moved off the node, or that scheduler stopped."
  label-kept:
    severity: note
    means: "A node that was taken over keeps its `nvidia.com/gpu.product`, as a workload selects it."
  pods-counted:
    severity: warning
    means: "Those pods keep the memory that another plugin gave them, and gpushare offers the rest."
  name-sold-twice:
    severity: warning
    means: "Another plugin offers one of our resources on other nodes, so pods that ask for it are not routed to our scheduler."
  plugin-not-back:
    severity: warning
    means: "A node that was taken over is restored, but its earlier plugin or discovery is silent after a minute."
  pod-left-waiting:
    severity: warning
    means: "A waiting pod was rewritten for gpushare, which has gone, and no controller would create it again."
  provider-plugin:
    severity: warning
    means: "A cloud provider's plugin has the pool's GPUs; its own setting is printed. A note if that is in force."
  pool-labels:
    severity: note
    means: "The labels with which a pool's new nodes start shared."
  pool-without-driver:
    severity: warning
    means: "A GKE pool has neither Google's plugin nor `gpu-driver-version=disabled`, so new nodes get no driver."
  needs-operator:
    severity: error
    means: "MIG, or nodes without driver and toolkit, need `gpu_sharing_stack: operator`."
  two-stacks:
    severity: error
    means: "An Operator's plugin or discovery would run beside another."
  operator-unfit:
    severity: error
    means: "A part of the Operator that sharing needs is off or paused, the node has hand-made MIG instances, or a setting would break gpushare's own pods."
  operator-managed:
    severity: error
    means: "A GitOps tool would write the ClusterPolicy back. A warning for Helm, or with `takeover`."
  commit-first:
    severity: error
    means: "A profile differs from the committed ConfigMap."
  config-key-taken:
    severity: error
    means: "A profile has the name of a key that other nodes read."
  config-in-use:
    severity: error
    means: "After `uninstall`, the Operator would read a ConfigMap that is not there. A warning for one node's key."
  needs-reboot:
    severity: error
    means: "A host must be rebooted, or the MIG manager may reboot it, and `reboot` is not allowed."
  needs-takeover:
    severity: error
    means: "The change would replace what somebody has set up, and `takeover` is not allowed."
  foreign-pods:
    severity: error
    means: "Pods still hold GPUs from a plugin that has gone. With `takeover`, gpushare counts them instead."
  cdi-off:
    severity: error
    means: "CDI is off in a host's containerd. Only a warning under NVIDIA's plugin."
  selector-would-break:
    severity: error
    means: "A workload selects a label that no node will have. With `strand` in `gpu_sharing_allow`, this and the next three are warnings."
  runtimeclass-would-vanish:
    severity: error
    means: "A workload names the RuntimeClass that `uninstall` removes."
  resource-would-vanish:
    severity: error
    means: "No node will offer what a workload asks for. A warning if it cannot run today either."
  request-would-fail:
    severity: error
    means: "A workload's request will be refused or too large, it lacks a toleration, or its evicted pods will not all fit again. A warning if it cannot run today either."
  rollout-would-stick:
    severity: warning
    means: "A Deployment's rolling update will have no spare slot."
  discovery-first:
    severity: note
    means: "The plan is incomplete until `install` has run discovery or an Operator."
  foreign-release:
    severity: error
    means: "One of our charts was installed without the playbooks."
  release-pending:
    severity: warning
    means: "Helm has a release in the middle of a change. `install` and `uninstall` take it up; for a user who may not lock the cluster it is an error."
  values-invalid:
    severity: error
    means: "A chart, or the plugin that it runs, refuses the values."
  helm-unusable:
    severity: error
    means: "Helm is missing, or a chart cannot be fetched."
  permissions-missing:
    severity: error
    means: "The kubeconfig's user lacks RBAC permissions that the change needs. A warning from `plan`."
  kubernetes-too-old:
    severity: error
    means: "The cluster is older than 1.30. A warning if a new GPU Operator would meet one older than 1.33."
  namespace-terminating:
    severity: error
    means: "Our namespace is being deleted."
  image-cannot-reach:
    severity: error
    means: "The image can be neither imported on the node nor pulled by it. A warning where it only leaves one node without the monitor."
  node-out-of-reach:
    severity: error
    means: "A change would reach a node that this run must leave alone."
  node-held:
    severity: warning
    means: "The node stays as it is because this run cannot or may not reach it."
  node-down:
    severity: warning
    means: "`uninstall` goes on without a node that is not Ready."
  needs-evict:
    severity: error
    means: "The change would break running pods, or a drain would lose some, and `evict` is not allowed."
  will-evict:
    severity: warning
    means: "Those pods will be evicted."
  eviction-blocked:
    severity: error
    means: "A disruption budget, or missing permissions, forbid an eviction."
  kernel-too-new:
    severity: error
    means: "Debian's own driver, the only one for this GPU or this pin, does not build on the host's kernel."
  driver-old:
    severity: warning
    means: "A working driver is too old for current Ollama or CUDA 13. A note if it only lacks hard limits."
  dra-driver:
    severity: error
    means: "NVIDIA's DRA driver offers the node's GPUs already."
  autoscaler:
    severity: note
    means: "The settings with which Cluster Autoscaler or Karpenter adds nodes for the resource."
