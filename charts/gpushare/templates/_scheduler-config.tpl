{{- define "gpushare.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: {{ quote .Release.Namespace }}
  resourceName: {{ .Release.Name }}-scheduler
enableProfiling: false
enableContentionProfiling: false
# Otherwise the extender is shown a sample of the nodes, and the one with room may not be in it.
percentageOfNodesToScore: 100
podMaxBackoffSeconds: 4
profiles:
  - schedulerName: gpushare-scheduler
    plugins:
      # These would spread pods against the extender's packing. A pod's own preferences still count, and for more.
      score:
        disabled: [{name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}, {name: ImageLocality}]
      preScore:
        disabled: [{name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}]
    pluginConfig:
      - name: PodTopologySpread
        args: {defaultingType: List, defaultConstraints: []}
extenders:
  - urlPrefix: http://127.0.0.1:9401
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: 1
    httpTimeout: 20s
    nodeCacheCapable: true
    # A node's total says nothing of its cards, and is wrong while slices of two sizes are held.
    managedResources:
      {{- range include "gpushare.resources" . | fromJsonArray }}
      - {name: {{ quote . }}, ignoredByScheduler: true}
      {{- end }}
{{- end }}
