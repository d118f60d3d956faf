# Generated from charts/tidegate by e2e/generate.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {"argocd.argoproj.io/sync-options":"Delete=false,Prune=false","helm.sh/resource-policy":"keep","kustomize.toolkit.fluxcd.io/prune":"disabled"}
  name: autoscalingpolicies.tidegate.dev
spec:
  group: tidegate.dev
  names:
    categories:
    - tidegate
    kind: AutoscalingPolicy
    plural: autoscalingpolicies
    shortNames:
    - asp
    singular: autoscalingpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.nodes.ready
      name: Nodes
      type: integer
    - jsonPath: .status.pendingPods
      name: Pending
      type: integer
    - jsonPath: .status.unplacedPods
      name: Unplaced
      type: integer
    - jsonPath: .status.paused
      name: Paused
      type: string
    - jsonPath: .status.hourlyCost
      name: Cost
      type: number
    - jsonPath: .status.realizedHourlySavings
      name: Saving
      type: number
    - jsonPath: .status.unrequestedHourlyCost
      name: Unrequested
      priority: 1
      type: number
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Says when Tidegate adds and removes the nodes of the templates that name it.
        properties:
          spec:
            default: {}
            description: |-
              The rules for adding, removing and replacing nodes. The rules apply to the
              node groups of every NodeGroupTemplate whose policyName names this policy.
              An empty spec is valid.
            properties:
              budgets:
                description: |-
                  Limits on how many of the policy's nodes Tidegate may be removing at once.
                  Where several entries apply to a removal, the strictest entry wins. Where no
                  entry applies, the limit is 10% of the policy's nodes.
                items:
                  description: One limit on how many nodes Tidegate may be removing at once.
                  properties:
                    nodes:
                      description: |-
                        How many nodes Tidegate may be removing at once. Write a number such as 3,
                        or a percentage such as 20%, which is taken of the policy's registered nodes
                        and rounded up. With 0, no removal that the entry covers can start.
                      maximum: 4294967295
                      minimum: 0
                      pattern: ^([0-9]{1,9}|(100|[0-9]{1,2})%)$
                      x-kubernetes-int-or-string: true
                    reasons:
                      description: |-
                        The kinds of removal that this budget counts and limits. The default is all
                        kinds.

                        Empty and Underutilized are scale-downs. Unhealthy removes a broken node.
                        Replaced swaps a node for cheaper or higher-priority nodes. Drifted replaces
                        a node that differs from what its group now launches. Expired replaces a
                        node at refresh.maxNodeAge. Requested removes a node at a user's request, or
                        after an early warning from the cloud.
                      items:
                        enum:
                        - Empty
                        - Underutilized
                        - Unhealthy
                        - Replaced
                        - Drifted
                        - Expired
                        - Requested
                        type: string
                      type: array
                    window:
                      description: |-
                        The recurring period in which this budget applies, such as office hours. By
                        default the budget always applies.
                      properties:
                        cron:
                          description: |-
                            When the window opens, as the five cron fields: minute, hour, day of the
                            month, month and day of the week. For example, "0 9 * * 1-5" is 09:00 on
                            weekdays. The forms @hourly, @daily, @weekly, @monthly and @yearly also
                            work.
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: "must look like \"0 9 * * 1-5\": minute, hour, day, month and weekday"
                            rule: >-
                              self.matches(r'^\s*(@(yearly|monthly|weekly|daily|hourly)|(\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,(\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*\s+(\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,(\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*\s+(\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,(\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*\s+(\*|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/[1-9][0-9]?)?(,(\*|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/[1-9][0-9]?)?)*\s+(\*|([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat))(-([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/[1-9][0-9]?)?(,(\*|([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat))(-([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/[1-9][0-9]?)?)*)\s*$')
                        duration:
                          description: |-
                            How long the window stays open each time, such as 8h. The duration is
                            elapsed time, so daylight saving changes do not affect it.
                          maxLength: 48
                          type: string
                          x-kubernetes-validations:
                          - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                            rule: >-
                              self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                          - message: must be longer than 0s
                            rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                        timeZone:
                          default: UTC
                          description: |-
                            The time zone of the window's cron schedule, as an IANA name such as
                            Europe/Berlin. The default is UTC.
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must look like Europe/Berlin, an IANA name
                            rule: self.matches(r'^[A-Z][-+/_A-Za-z0-9]*$')
                          - message: write an IANA name, such as Europe/Berlin
                            rule: "!(self.matches(r'^[A-Z][-+/_A-Za-z0-9]*$')) || (self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0)"
                      required:
                      - cron
                      - duration
                      type: object
                  required:
                  - nodes
                  type: object
                maxItems: 32
                type: array
              capacityBuffers:
                description: |-
                  Allows teams to ask for spare capacity in the policy's node groups by
                  creating CapacityBuffer objects, and sets limits for each namespace. If this
                  field is left out, the policy ignores CapacityBuffers.
                properties:
                  namespaces:
                    description: |-
                      The namespaces whose CapacityBuffers get spare capacity from this policy.
                      The default is all namespaces.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    maxItems: 256
                    type: array
                  podsPerNamespace:
                    description: |-
                      The maximum number of spare pods that all the CapacityBuffers of one
                      namespace may keep capacity for. A spare pod may need a whole node, so this
                      number also bounds a namespace's spare nodes.
                    format: int64
                    maximum: 10000
                    minimum: 0
                    type: integer
                  resourcesPerNamespace:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0
                      pattern: >-
                        ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$|(B|b|I|K|g|t|s|ki|mi|gi|ti)$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number with an optional suffix, such as 4, 500m, 16Gi or 16G
                        rule: >-
                          type(self) in [int] || !(self.endsWith('B') || self.endsWith('b') ||
                          self.endsWith('I') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ||
                          self.endsWith('s') || self.endsWith('ki') || self.endsWith('mi') ||
                          self.endsWith('gi') || self.endsWith('ti'))
                    description: |-
                      The maximum amount of each resource that all the CapacityBuffers of one
                      namespace may keep free, such as {cpu: "40", nvidia.com/gpu: "2"}. This
                      field sets no limit on a resource that is not listed.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                        optional prefix such as example.com/
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    - message: "there is no such resource: write cpu, memory, ephemeral-storage, pods, hugepages-SIZE, or a name with its prefix, such as nvidia.com/gpu"
                      rule: >-
                        self.all(key,
                        key.matches('^(cpu|memory|ephemeral-storage|pods|(hugepages|attachable-volumes)-.+|.+/.+)$'))
                required:
                - podsPerNamespace
                type: object
              clusterAutoscalers:
                description: |-
                  Additional places in which Tidegate looks for a running Cluster Autoscaler.
                  Tidegate always looks in kube-system, under Cluster Autoscaler's default
                  names. While Cluster Autoscaler is running, the policy changes nothing
                  unless runBesideClusterAutoscaler is true.
                items:
                  description: |-
                    The Lease and the status ConfigMap of one Cluster Autoscaler installation.
                    Tidegate takes Cluster Autoscaler to be running while either object is being
                    renewed.
                  properties:
                    leaseName:
                      default: cluster-autoscaler
                      description: |-
                        The name of Cluster Autoscaler's Lease, as set by Cluster Autoscaler's
                        --leader-elect-resource-name flag. The default is cluster-autoscaler.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    namespace:
                      default: kube-system
                      description: |-
                        The namespace of Cluster Autoscaler's Lease and status ConfigMap, as set by
                        Cluster Autoscaler's --namespace flag. The default is kube-system.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    statusConfigMapName:
                      default: cluster-autoscaler-status
                      description: |-
                        The name of Cluster Autoscaler's status ConfigMap, as set by Cluster
                        Autoscaler's --status-config-map-name flag. The default is
                        cluster-autoscaler-status. Add any other name to the chart's
                        clusterAutoscalerStatusNames, so that Tidegate may list and watch the
                        ConfigMap.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                  type: object
                maxItems: 8
                type: array
              drain:
                default:
                  blockOn:
                    customControllers: true
                    jobs: true
                    lastReplica: true
                    localStorage: true
                    systemPods: true
                  loadBalancerDelay: 0s
                  loadBalancerTimeout: 6m
                  surge: true
                  timeout: 1h
                  volumeDetachTimeout: 2m
                description: |-
                  How Tidegate moves the pods off a node before removing the node. A
                  NodeGroupTemplate can override each of these settings.
                properties:
                  blockOn:
                    default:
                      customControllers: true
                      jobs: true
                      lastReplica: true
                      localStorage: true
                      systemPods: true
                    description: |-
                      The kinds of pod that prevent the removal of their node. A pod with the
                      annotation cluster-autoscaler.kubernetes.io/safe-to-evict: "true" is exempt
                      from these settings.
                    properties:
                      customControllers:
                        default: true
                        description: |-
                          Whether a pod with a custom controller prevents the removal of its node. A
                          custom controller is any owner other than a ReplicaSet,
                          ReplicationController, Job, StatefulSet or DaemonSet. The default is true.
                        type: boolean
                      jobs:
                        default: true
                        description: |-
                          Whether a Job's pod prevents the removal of its node until the pod finishes.
                          A Job whose podFailurePolicy ignores disruptions is exempt. This setting
                          also covers gang-scheduled pods, such as pods with spec.schedulingGroup. The
                          default is true.
                        type: boolean
                      lastReplica:
                        default: true
                        description: |-
                          Whether a workload's only ready pod prevents the removal of its node when a
                          successor cannot start first, as in a StatefulSet. A pod whose
                          PodDisruptionBudget allows the eviction is exempt. The default is true.
                        type: boolean
                      localStorage:
                        default: true
                        description: |-
                          Whether a pod with local storage prevents the removal of its node. Local
                          storage is a hostPath volume, an emptyDir on disk, or a persistent volume
                          that is tied to the node. The default is true.
                        type: boolean
                      systemPods:
                        default: true
                        description: |-
                          Whether a pod in kube-system that has no PodDisruptionBudget prevents the
                          removal of its node until the pod is an hour old. The default is true.
                        type: boolean
                    type: object
                  loadBalancerDelay:
                    default: 0s
                    description: |-
                      How long a drain waits before its first eviction, after labelling the node
                      node.kubernetes.io/exclude-from-external-load-balancers. Set this delay for
                      load balancers that no TargetGroupBinding manages. The default is 0s.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  loadBalancerTimeout:
                    default: 6m
                    description: |-
                      How long a drain waits for a node or a pod to finish deregistering from a
                      load balancer's target group. The default, 6m, is extended where needed to
                      the target group's deregistration delay plus one minute. Any other value is
                      a fixed limit, and 0s turns the wait off.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  maxPodGracePeriod:
                    description: |-
                      The longest termination grace period that a pod gets during a drain, such as
                      10m. By default each pod gets its own terminationGracePeriodSeconds.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  surge:
                    default: true
                    description: |-
                      Whether Tidegate starts a successor before evicting a Deployment's last
                      ready pod. The old pod is then evicted only once the new pod is ready. The
                      default is true.
                    type: boolean
                  timeout:
                    default: 1h
                    description: |-
                      How long a node's evictions may keep being refused, as by a
                      PodDisruptionBudget, before Tidegate calls the removal off. This time also
                      limits the waits for capacity, for Jobs to finish and for the provider to
                      accept the termination. Tidegate never forces an eviction. The default is
                      1h.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  volumeDetachTimeout:
                    default: 2m
                    description: |-
                      How long Tidegate waits for a drained node's volumes to detach before
                      terminating the machine. The default is 2m, and 0s turns the wait off.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                type: object
              headroom:
                description: |-
                  Spare capacity that Tidegate keeps free, so that future pods need not wait
                  for a new node. Tidegate runs no placeholder pods for headroom. By default
                  no spare capacity is kept.
                items:
                  description: Spare capacity for a number of identical pods that do not exist yet.
                  properties:
                    name:
                      description: |-
                        The name of this headroom entry, which must be unique in the policy. The
                        policy's status.headroom reports the entry under this name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    nodeSelector:
                      additionalProperties:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                          rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      description: |-
                        The labels that a node must have for its free capacity to count toward this
                        headroom, as in a pod's nodeSelector. By default no label is required.
                      maxProperties: 64
                      type: object
                      x-kubernetes-validations:
                      - message: >-
                          each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                          optional prefix such as example.com/
                        rule: >-
                          self.all(key,
                          key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    replicas:
                      description: |-
                        The number of spare pods, at most 10000, for which Tidegate keeps capacity
                        free.
                      format: int64
                      maximum: 10000
                      minimum: 0
                      type: integer
                    requests:
                      additionalProperties:
                        maxLength: 64
                        minimum: 0
                        pattern: >-
                          ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$|(B|b|I|K|g|t|s|ki|mi|gi|ti)$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: write a number with an optional suffix, such as 4, 500m, 16Gi or 16G
                          rule: >-
                            type(self) in [int] || !(self.endsWith('B') || self.endsWith('b') ||
                            self.endsWith('I') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ||
                            self.endsWith('s') || self.endsWith('ki') || self.endsWith('mi') ||
                            self.endsWith('gi') || self.endsWith('ti'))
                      description: |-
                        The resources that Tidegate keeps free for each spare pod, such as
                        {cpu: "2", memory: 4Gi}.
                      maxProperties: 64
                      type: object
                      x-kubernetes-validations:
                      - message: >-
                          each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                          optional prefix such as example.com/
                        rule: >-
                          self.all(key,
                          key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    tolerations:
                      description: |-
                        The taints that the spare pods tolerate, written as in a pod's spec. By
                        default the spare pods tolerate no taint.
                      items:
                        description: A toleration, written as in a pod's spec.
                        properties:
                          effect:
                            description: |-
                              The effect of the taint to tolerate: NoSchedule, PreferNoSchedule or
                              NoExecute. By default every effect matches.
                            enum:
                            - NoSchedule
                            - PreferNoSchedule
                            - NoExecute
                            type: string
                          key:
                            description: |-
                              The key of the taint to tolerate. With the operator Exists, leave the key
                              out to match every key.
                            maxLength: 317
                            type: string
                            x-kubernetes-validations:
                            - message: >-
                                must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                                prefix such as example.com/
                              rule: >-
                                self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                          operator:
                            default: Equal
                            description: |-
                              How the toleration matches a taint. Equal, the default, needs the taint's
                              key and value to match. Exists matches any value.
                            enum:
                            - Equal
                            - Exists
                            type: string
                          value:
                            description: |-
                              The value of the taint to tolerate. Leave the value out if the operator is
                              Exists.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                              rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        type: object
                        x-kubernetes-validations:
                        - message: Equal needs a key, and Exists takes no value
                          rule: "self.operator == 'Exists' ? !has(self.value) || self.value == '' : has(self.key)"
                      maxItems: 64
                      type: array
                    window:
                      description: |-
                        The recurring period in which Tidegate keeps this spare capacity. By default
                        the capacity is always kept.
                      properties:
                        cron:
                          description: |-
                            When the window opens, as the five cron fields: minute, hour, day of the
                            month, month and day of the week. For example, "0 9 * * 1-5" is 09:00 on
                            weekdays. The forms @hourly, @daily, @weekly, @monthly and @yearly also
                            work.
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: "must look like \"0 9 * * 1-5\": minute, hour, day, month and weekday"
                            rule: >-
                              self.matches(r'^\s*(@(yearly|monthly|weekly|daily|hourly)|(\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,(\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*\s+(\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,(\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*\s+(\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,(\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*\s+(\*|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/[1-9][0-9]?)?(,(\*|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/[1-9][0-9]?)?)*\s+(\*|([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat))(-([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/[1-9][0-9]?)?(,(\*|([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat))(-([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/[1-9][0-9]?)?)*)\s*$')
                        duration:
                          description: |-
                            How long the window stays open each time, such as 8h. The duration is
                            elapsed time, so daylight saving changes do not affect it.
                          maxLength: 48
                          type: string
                          x-kubernetes-validations:
                          - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                            rule: >-
                              self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                          - message: must be longer than 0s
                            rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                        timeZone:
                          default: UTC
                          description: |-
                            The time zone of the window's cron schedule, as an IANA name such as
                            Europe/Berlin. The default is UTC.
                          maxLength: 64
                          type: string
                          x-kubernetes-validations:
                          - message: must look like Europe/Berlin, an IANA name
                            rule: self.matches(r'^[A-Z][-+/_A-Za-z0-9]*$')
                          - message: write an IANA name, such as Europe/Berlin
                            rule: "!(self.matches(r'^[A-Z][-+/_A-Za-z0-9]*$')) || (self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0)"
                      required:
                      - cron
                      - duration
                      type: object
                  required:
                  - name
                  - replicas
                  - requests
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              interruptionTaints:
                default:
                - aws-node-termination-handler/spot-itn
                - aws-node-termination-handler/scheduled-maintenance
                - aws-node-termination-handler/asg-lifecycle-termination
                - cloud.google.com/impending-node-termination
                description: |-
                  The keys of the taints that other programs put on a node when the cloud is
                  about to reclaim the machine. Tidegate adds capacity for such a node's pods,
                  and leaves their eviction to the program that set the taint. The keys of all
                  Active policies apply to every node. The default lists
                  aws-node-termination-handler's taints for spot interruptions, scheduled
                  maintenance and Auto Scaling terminations, and GKE's taint for an impending
                  termination.
                items:
                  maxLength: 317
                  type: string
                  x-kubernetes-validations:
                  - message: >-
                      must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                      prefix such as example.com/
                    rule: >-
                      self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                maxItems: 32
                type: array
              limits:
                default: {}
                description: |-
                  Upper limits on the total size of the policy's node groups. Machines that
                  have been requested but are not nodes yet count toward the limits. By
                  default there are no limits.
                properties:
                  nodes:
                    description: |-
                      The maximum number of nodes in all of the policy's node groups together. By
                      default there is no limit.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  resources:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0
                      pattern: >-
                        ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$|(B|b|I|K|g|t|s|ki|mi|gi|ti)$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number with an optional suffix, such as 4, 500m, 16Gi or 16G
                        rule: >-
                          type(self) in [int] || !(self.endsWith('B') || self.endsWith('b') ||
                          self.endsWith('I') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ||
                          self.endsWith('s') || self.endsWith('ki') || self.endsWith('mi') ||
                          self.endsWith('gi') || self.endsWith('ti'))
                    description: |-
                      The maximum total of each allocatable resource in all of the policy's node
                      groups together, such as {cpu: "800", nvidia.com/gpu: "16"}. A resource that
                      is not listed has no limit.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                        optional prefix such as example.com/
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    - message: "there is no such resource: write cpu, memory, ephemeral-storage, pods, hugepages-SIZE, or a name with its prefix, such as nvidia.com/gpu"
                      rule: >-
                        self.all(key,
                        key.matches('^(cpu|memory|ephemeral-storage|pods|(hugepages|attachable-volumes)-.+|.+/.+)$'))
                type: object
              mode:
                default: Active
                description: |-
                  Whether the policy acts or only reports. Active, the default, adds and
                  removes nodes. DryRun reports each decision in the policy's status and
                  events, starts nothing, and calls off the removals whose machines are not
                  yet being terminated.
                enum:
                - Active
                - DryRun
                type: string
              refresh:
                default:
                  onDrift: false
                  readyTimeout: 10m
                description: |-
                  When Tidegate replaces working nodes that are out of date or too old. By
                  default no such node is replaced. A NodeGroupTemplate can override each of
                  these settings.
                properties:
                  maxNodeAge:
                    description: |-
                      The age at which Tidegate replaces a node, such as 720h for 30 days. A node
                      may be replaced up to 10% sooner, so that nodes of one age do not expire
                      together. By default, and with 0s, nodes do not expire.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  onDrift:
                    default: false
                    description: |-
                      Whether Tidegate replaces nodes that differ from what their group now
                      launches, such as nodes of an older launch template. Tidegate reports such
                      nodes in the NodeGroupTemplate's status either way. The default is false.
                    type: boolean
                  readyTimeout:
                    default: 10m
                    description: |-
                      How long a pod that was moved off an outdated node may take to become ready,
                      before Tidegate stops replacing the group's nodes. The timeout applies only
                      during the trial, which lasts until the first new node is healthy and runs
                      moved pods that stay ready. The default is 10m.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                type: object
              retry:
                default:
                  initialDelay: 200ms
                  maxDelay: 30s
                description: |-
                  How soon Tidegate tries again after failing to reconcile this resource. The
                  delay starts at initialDelay, and doubles with each failure up to maxDelay.
                properties:
                  initialDelay:
                    default: 200ms
                    description: |-
                      How long Tidegate waits after the first failed reconcile before trying
                      again. The delay doubles with each further failure. The default is 200ms.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  maxDelay:
                    default: 30s
                    description: |-
                      The longest delay between attempts to reconcile, including jitter. This
                      limit also applies to initialDelay. The default is 30s.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                type: object
              runBesideClusterAutoscaler:
                default: false
                description: |-
                  Whether the policy acts while Cluster Autoscaler is running. The default is
                  false. Set true only if Tidegate and Cluster Autoscaler manage different
                  node groups.
                type: boolean
              scaleDown:
                default:
                  delayAfterScaleUp: 10m
                  enabled: true
                  ignoreDaemonSetUtilization: false
                  minSavingsPercent: 15
                  replaceWithCheaper: false
                  returnToPreferred: false
                  unneededFor: 10m
                  unreadyFor: 20m
                  utilizationThresholdPercent: 50
                description: |-
                  When Tidegate removes nodes that are not needed, or swaps nodes for cheaper
                  ones. A NodeGroupTemplate can override each of these settings.
                properties:
                  delayAfterScaleUp:
                    default: 10m
                    description: |-
                      How long Tidegate waits after a node group has grown before scaling that
                      group down. Other groups can still shrink meanwhile. The default is 10m.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  enabled:
                    default: true
                    description: |-
                      Whether Tidegate removes empty, underutilized and unready nodes. The default
                      is true. This setting does not affect the replacements that refresh or a
                      HealthProbePolicy asks for.
                    type: boolean
                  ignoreDaemonSetUtilization:
                    default: false
                    description: |-
                      Whether a node's utilization leaves out DaemonSet pods. If true, their
                      requests are subtracted from both the requested and the allocatable amounts.
                      The default is false.
                    type: boolean
                  minSavingsPercent:
                    default: 15
                    description: |-
                      The smallest saving for which replaceWithCheaper swaps nodes, as a
                      percentage of the old nodes' price. The default is 15.
                    format: int64
                    maximum: 100
                    minimum: 0
                    type: integer
                  replaceWithCheaper:
                    default: false
                    description: |-
                      Whether Tidegate swaps underutilized nodes for cheaper new nodes. The old
                      and the new nodes need prices that you have stated or that the cloud
                      reports, not estimates. A swap never moves pods to a node group of lower
                      priority. The default is false.
                    type: boolean
                  returnToPreferred:
                    default: false
                    description: |-
                      Whether Tidegate moves pods to a node group of higher priority once that
                      group can run them, as when spot capacity returns. The pods move whatever
                      the price, and however well their present nodes are utilized. The default is
                      false.
                    type: boolean
                  unneededFor:
                    default: 10m
                    description: |-
                      How long a Ready node must stay unneeded before Tidegate removes the node. A
                      node is unneeded while its utilization is at or below
                      utilizationThresholdPercent and its pods can move to other nodes. The
                      default is 10m.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  unreadyFor:
                    default: 20m
                    description: |-
                      How long a node that is not Ready must stay eligible for removal before
                      Tidegate removes the node. The default is 20m.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  utilizationThresholdPercent:
                    default: 50
                    description: |-
                      The utilization, from 0 to 100, at or below which Tidegate may remove a
                      node. Utilization is the percentage of the node's allocatable CPU or memory
                      that pods request, whichever is higher. On a node with GPUs, only the GPUs
                      count. The default is 50.
                    format: int64
                    maximum: 100
                    minimum: 0
                    type: integer
                type: object
              scaleUp:
                default:
                  balanceSimilarGroups: true
                  batchWindow: 100ms
                  expendableBelowPriority: -10
                  maxProvisionTime: 15m
                  newPodDelay: 0s
                  strategy: Cheapest
                description: |-
                  When Tidegate adds nodes for pending pods, and how Tidegate chooses the node
                  groups to grow.
                properties:
                  balanceIgnoreLabels:
                    description: |-
                      The keys of node labels that may differ between node groups that
                      balanceSimilarGroups treats as similar. The labels for zone, region and the
                      clouds' node pool names may always differ.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  balanceSimilarGroups:
                    default: true
                    description: |-
                      Whether Tidegate keeps similar node groups, such as one group for each zone,
                      at similar sizes by growing the smallest first. Groups are similar if their
                      nodes have nearly equal sizes and prices, and matching taints and labels.
                      The default is true.
                    type: boolean
                  batchWindow:
                    default: 100ms
                    description: |-
                      How long Tidegate waits for more pending pods before planning a scale-up.
                      Each new pending pod restarts the wait, up to a total of 20 times this
                      duration. The default is 100ms and the maximum is 1m. The shortest value
                      among all policies applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be at most 1m; to make pods wait longer, set newPodDelay
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) <= duration('1m'))"
                  expendableBelowPriority:
                    default: -10
                    description: |-
                      The pod priority below which a pod is expendable. Tidegate adds no node for
                      an expendable pod, and may remove the pod's node even if the pod fits
                      nowhere else. The default is -10.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  maxProvisionTime:
                    default: 15m
                    description: |-
                      How long a new machine may take, from its launch, to become a Ready node
                      without startup taints. A machine that takes longer counts as a failed
                      launch. The default is 15m.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  newPodDelay:
                    default: 0s
                    description: |-
                      How old a pending pod must be before Tidegate adds a node for the pod, such
                      as 30s. The default is 0s.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  strategy:
                    default: Cheapest
                    description: |-
                      How Tidegate chooses among the node groups of highest priority that can run
                      a pending pod. Cheapest, the default, minimizes the price of the new nodes.
                      LeastWaste minimizes their idle CPU and memory. FewestNodes minimizes their
                      number.
                    enum:
                    - Cheapest
                    - LeastWaste
                    - FewestNodes
                    type: string
                type: object
              steering:
                default:
                  movedPods: true
                  waitingPods: true
                description: |-
                  Whether Tidegate tells the scheduler which node was planned for a pod.
                  Steering is only a preference, so the scheduler may still choose another
                  node.
                properties:
                  movedPods:
                    default: true
                    description: |-
                      Whether a pod that replaces a drained pod gets a preferred node affinity for
                      the node that Tidegate planned for it. This setting needs Tidegate's
                      webhook. The default is true.
                    type: boolean
                  waitingPods:
                    default: true
                    description: |-
                      Whether Tidegate sets status.nominatedNodeName on a pending pod once the
                      node that was added for the pod has registered. The scheduler then tries
                      that node first, and reserves the pod's capacity there. The default is true.
                    type: boolean
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: |-
              The state of the policy's nodes, their cost and the cluster's pending pods,
              as Tidegate last observed them.
            properties:
              conditions:
                description: |-
                  The conditions of this resource. Ready is True when the last reconcile
                  succeeded. Reconciling is present while Tidegate is waiting or retrying, and
                  Stalled is present while a problem needs a user's action. Each kind of
                  resource also has conditions of its own.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      format: date-time
                      type: string
                    message:
                      description: An explanation of the condition's status, for people to read.
                      type: string
                    observedGeneration:
                      description: The metadata.generation of the spec on which the condition is based.
                      format: int64
                      type: integer
                    reason:
                      description: |-
                        The cause of the condition's status, as one CamelCase word such as Succeeded
                        or InvalidSpec.
                      type: string
                    status:
                      description: "Whether the condition holds: True, False or Unknown."
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: |-
                        The aspect of the resource that the condition describes, such as Ready,
                        Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              headroom:
                description: How much spare capacity exists for each entry in spec.headroom.
                items:
                  properties:
                    available:
                      description: The number of spare pods that fit on existing nodes.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    coming:
                      description: The number of spare pods that will fit on nodes that are being added.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    message:
                      description: Why Tidegate adds no node for the spare pods that fit nowhere.
                      type: string
                    name:
                      description: The name of the entry in spec.headroom that this status describes.
                      type: string
                    wanted:
                      description: |-
                        The number of spare pods for which Tidegate should keep capacity now. The
                        number is the headroom entry's replicas, or 0 outside the entry's window.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                  required:
                  - available
                  - coming
                  - name
                  - wanted
                  type: object
                type: array
              hourlyCost:
                description: |-
                  The hourly price of the policy's node groups at their desired sizes. The sum
                  includes estimates, and converts no currency. Each NodeGroupTemplate's
                  status says where its prices come from.
                format: double
                type: number
              hourlySavings:
                description: |-
                  The amount per hour that upcoming removals will save. The amount is the
                  price of the nodes that are unneeded or being removed to save money, minus
                  the price of their replacements.
                format: double
                type: number
              nodes:
                description: |-
                  The number of machines in each state, in all of the policy's node groups
                  together.
                properties:
                  leaving:
                    description: The number of machines that are being removed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ordered:
                    description: |-
                      The number of machines that have been requested from the provider and have
                      not registered as nodes yet.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ready:
                    description: The number of nodes that are Ready and usable, and are not being removed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  starting:
                    description: |-
                      The number of new nodes that have registered and are not usable yet, for
                      example because they are not Ready or still have a startup taint.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unready:
                    description: |-
                      The number of machines that are broken, have lost their Node, or did not
                      become usable nodes within scaleUp.maxProvisionTime.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                required:
                - leaving
                - ordered
                - ready
                - starting
                - unready
                type: object
              nodesStaying:
                additionalProperties:
                  format: int64
                  maximum: 4294967295
                  minimum: 0
                  type: integer
                description: |-
                  The number of nodes that Tidegate is not removing, by reason, such as
                  NotUnderutilized. The NotScaledDown events on the nodes have the details.
                type: object
              observedGeneration:
                default: -1
                description: |-
                  The metadata.generation of the spec that this status describes. The value is
                  -1 until Tidegate has seen the resource.
                format: int64
                type: integer
              observedMode:
                description: The mode, Active or DryRun, in which Tidegate last handled this resource.
                enum:
                - Active
                - DryRun
                type: string
              paused:
                description: |-
                  What the policy's tidegate.dev/paused annotation has stopped. The value
                  removals means that Tidegate adds nodes but removes none. The value all
                  means that the policy acts as in DryRun. This field is absent while the
                  policy is not paused.
                type: string
              pendingPods:
                description: |-
                  The number of pods in the whole cluster that are waiting for a node with
                  enough capacity.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              realizedHourlySavings:
                description: |-
                  The amount per hour that past removals are saving now. The amount is the
                  price of the nodes that Tidegate removed to save money, minus the price of
                  the nodes that the policy has needed since.
                format: double
                type: number
              retry:
                description: |-
                  The state of Tidegate's retries, present only while reconciling this
                  resource fails. Tidegate updates this field when the error changes, and
                  otherwise at most every 30 seconds.
                properties:
                  attempts:
                    description: |-
                      The number of consecutive attempts to reconcile this resource that have
                      failed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    description: |-
                      The error from the most recent failed reconcile, as of the last status
                      update.
                    type: string
                  nextAttemptTime:
                    description: |-
                      When the next attempt to reconcile was due, as of the last status update.
                      The time may be in the past, because not every attempt updates the status.
                    format: date-time
                    type: string
                required:
                - attempts
                - lastError
                - nextAttemptTime
                type: object
              topReasonsToStay:
                description: |-
                  The five reasons for not removing nodes that account for the highest hourly
                  cost.
                items:
                  properties:
                    example:
                      description: The name of one node that Tidegate is not removing for this entry's reason.
                      type: string
                    hourlyCost:
                      description: |-
                        The total hourly price of the nodes that Tidegate is not removing for this
                        entry's reason.
                      format: double
                      type: number
                    nodes:
                      description: The number of nodes that Tidegate is not removing for this entry's reason.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        The reason why Tidegate is not removing these nodes, such as
                        NotUnderutilized or NoPlaceToMovePods.
                      type: string
                  required:
                  - example
                  - hourlyCost
                  - nodes
                  - reason
                  type: object
                type: array
              unplacedPods:
                description: |-
                  The number of pending pods that fit on no existing node, and for which no
                  node is being added. A node group in DryRun adds no node, so pods that need
                  such a group are counted here.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              unrequestedHourlyCost:
                description: |-
                  The part of the policy's hourlyCost that pays for capacity which no pod
                  requests, rounded to two significant digits.
                format: double
                type: number
              wouldAdd:
                additionalProperties:
                  format: int64
                  maximum: 4294967295
                  minimum: 0
                  type: integer
                description: |-
                  The number of nodes that Tidegate would add now to each node group that is
                  in DryRun. At most 50 groups are listed.
                type: object
              wouldLeaveUnplaced:
                description: |-
                  The number of pending pods that would still fit on no node if the node
                  groups in DryRun added the nodes in status.wouldAdd.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              wouldRemove:
                description: |-
                  The nodes that Tidegate would remove now from node groups that are in
                  DryRun. At most 50 nodes are listed.
                items:
                  properties:
                    node:
                      description: The name of the node that Tidegate would remove.
                      type: string
                    reason:
                      description: |-
                        Why Tidegate would remove the node.

                        Empty and Underutilized are scale-downs. Unhealthy means that the node is
                        broken. Replaced means a swap for cheaper or higher-priority nodes.
                        Interrupted means that the cloud is reclaiming the machine. Drifted means
                        that the node differs from what its group now launches. Expired means that
                        the node has reached refresh.maxNodeAge. Requested means that a user asked
                        for the removal, or that the cloud gave an early warning.
                      enum:
                      - Empty
                      - Underutilized
                      - Unhealthy
                      - Replaced
                      - Interrupted
                      - Drifted
                      - Expired
                      - Requested
                      type: string
                  required:
                  - node
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        title: AutoscalingPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {"argocd.argoproj.io/sync-options":"Delete=false,Prune=false","helm.sh/resource-policy":"keep","kustomize.toolkit.fluxcd.io/prune":"disabled"}
  name: nodegrouptemplates.tidegate.dev
spec:
  group: tidegate.dev
  names:
    categories:
    - tidegate
    kind: NodeGroupTemplate
    plural: nodegrouptemplates
    shortNames:
    - ngt
    singular: nodegrouptemplate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policyName
      name: Policy
      type: string
    - jsonPath: .status.size
      name: Size
      type: integer
    - jsonPath: .status.nodes.ready
      name: Nodes
      type: integer
    - jsonPath: .status.hourlyCost
      name: Hourly cost
      type: number
    - jsonPath: .status.conditions[?(@.type=="CanGrow")].reason
      name: Growth
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Names or discovers groups of machines for Tidegate to resize. Deleting it
          removes no node.
        properties:
          spec:
            description: |-
              The node groups that Tidegate may resize, and what their nodes are like. A
              node group is a set of like machines that a provider manages, such as an EC2
              Auto Scaling group or a Cluster API MachineDeployment.
            properties:
              atomic:
                default: false
                description: |-
                  Whether each of the template's node groups scales all at once, between zero
                  and its maximum size. An atomic group shrinks only when all of its nodes can
                  be removed. The default is false.
                type: boolean
              drain:
                description: |-
                  Overrides the AutoscalingPolicy's drain settings for this template's node
                  groups. A setting that is left out comes from the policy.
                properties:
                  blockOn:
                    description: |-
                      The kinds of pod that prevent the removal of their node. A pod with the
                      annotation cluster-autoscaler.kubernetes.io/safe-to-evict: "true" is exempt
                      from these settings. A setting that is left out comes from the
                      AutoscalingPolicy.
                    properties:
                      customControllers:
                        description: |-
                          Whether a pod with a custom controller prevents the removal of its node. A
                          custom controller is any owner other than a ReplicaSet,
                          ReplicationController, Job, StatefulSet or DaemonSet. By default the
                          AutoscalingPolicy's value applies.
                        type: boolean
                      jobs:
                        description: |-
                          Whether a Job's pod prevents the removal of its node until the pod finishes.
                          A Job whose podFailurePolicy ignores disruptions is exempt. This setting
                          also covers gang-scheduled pods, such as pods with spec.schedulingGroup. By
                          default the AutoscalingPolicy's value applies.
                        type: boolean
                      lastReplica:
                        description: |-
                          Whether a workload's only ready pod prevents the removal of its node when a
                          successor cannot start first, as in a StatefulSet. A pod whose
                          PodDisruptionBudget allows the eviction is exempt. By default the
                          AutoscalingPolicy's value applies.
                        type: boolean
                      localStorage:
                        description: |-
                          Whether a pod with local storage prevents the removal of its node. Local
                          storage is a hostPath volume, an emptyDir on disk, or a persistent volume
                          that is tied to the node. By default the AutoscalingPolicy's value applies.
                        type: boolean
                      systemPods:
                        description: |-
                          Whether a pod in kube-system that has no PodDisruptionBudget prevents the
                          removal of its node until the pod is an hour old. By default the
                          AutoscalingPolicy's value applies.
                        type: boolean
                    type: object
                  loadBalancerDelay:
                    description: |-
                      How long a drain waits before its first eviction, after labelling the node
                      node.kubernetes.io/exclude-from-external-load-balancers. Set this delay for
                      load balancers that no TargetGroupBinding manages. Write a duration such as
                      30s. By default the AutoscalingPolicy's value applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  loadBalancerTimeout:
                    description: |-
                      How long a drain waits for a node or a pod to finish deregistering from a
                      load balancer's target group. The value 6m is extended where needed to the
                      target group's deregistration delay plus one minute. Any other value is a
                      fixed limit, and 0s turns the wait off. By default the AutoscalingPolicy's
                      value applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  maxPodGracePeriod:
                    description: |-
                      The longest termination grace period that a pod gets during a drain, such as
                      10m. By default the AutoscalingPolicy's value applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  surge:
                    description: |-
                      Whether Tidegate starts a successor before evicting a Deployment's last
                      ready pod. The old pod is then evicted only once the new pod is ready. By
                      default the AutoscalingPolicy's value applies.
                    type: boolean
                  timeout:
                    description: |-
                      How long a node's evictions may keep being refused, as by a
                      PodDisruptionBudget, before Tidegate calls the removal off. This time also
                      limits the waits for capacity, for Jobs to finish and for the provider to
                      accept the termination. Tidegate never forces an eviction. Write a duration
                      such as 1h. By default the AutoscalingPolicy's value applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  volumeDetachTimeout:
                    description: |-
                      How long Tidegate waits for a drained node's volumes to detach before
                      terminating the machine, such as 2m. The value 0s turns the wait off. By
                      default the AutoscalingPolicy's value applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                type: object
              expectedNode:
                description: |-
                  What a new node will be like, so that Tidegate can tell which pods will fit
                  before the node exists. This field does not configure the node, and Tidegate
                  reports a real node that differs. Whatever is left out comes from the
                  provider or from the group's real nodes.
                properties:
                  allocatable:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0
                      pattern: >-
                        ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$|(B|b|I|K|g|t|s|ki|mi|gi|ti)$
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: write a number with an optional suffix, such as 4, 500m, 16Gi or 16G
                        rule: >-
                          type(self) in [int] || !(self.endsWith('B') || self.endsWith('b') ||
                          self.endsWith('I') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ||
                          self.endsWith('s') || self.endsWith('ki') || self.endsWith('mi') ||
                          self.endsWith('gi') || self.endsWith('ti'))
                    description: |-
                      The node's allocatable resources, such as {cpu: "4", memory: 15Gi}. Do not
                      subtract the requests of DaemonSet pods.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                        optional prefix such as example.com/
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  devices:
                    description: |-
                      The devices that Dynamic Resource Allocation (DRA) drivers will publish for
                      the node in ResourceSlices. Once a real node of the group has published a
                      driver's devices, Tidegate expects the published devices instead.
                    items:
                      description: A number of identical devices that one DRA driver publishes for the node.
                      properties:
                        attributes:
                          additionalProperties:
                            description: |-
                              The value of a device's attribute. Set exactly one of string, int, bool and
                              version.
                            maxProperties: 1
                            minProperties: 1
                            properties:
                              bool:
                                description: The value of a device attribute that is true or false.
                                type: boolean
                              int:
                                description: The value of a device attribute that is an integer.
                                format: int64
                                type: integer
                              string:
                                description: The value of a device attribute that is a string, such as gpu.
                                type: string
                              version:
                                description: The value of a device attribute that is a semantic version, such as 8.0.0.
                                maxLength: 64
                                type: string
                                x-kubernetes-validations:
                                - message: must look like 8.0.0, with three numbers
                                  rule: self.matches(r'^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}([-+][-+.0-9A-Za-z]+)?$')
                            type: object
                          description: |-
                            The attributes of each device, written as in a ResourceSlice, such as
                            {type: {string: gpu}}. By default the devices have no attributes.
                          maxProperties: 32
                          type: object
                        capacity:
                          additionalProperties:
                            maxLength: 64
                            minimum: 0
                            pattern: >-
                              ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$|(B|b|I|K|g|t|s|ki|mi|gi|ti)$
                            x-kubernetes-int-or-string: true
                            x-kubernetes-validations:
                            - message: write a number with an optional suffix, such as 4, 500m, 16Gi or 16G
                              rule: >-
                                type(self) in [int] || !(self.endsWith('B') || self.endsWith('b') ||
                                self.endsWith('I') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ||
                                self.endsWith('s') || self.endsWith('ki') || self.endsWith('mi') ||
                                self.endsWith('gi') || self.endsWith('ti'))
                          description: |-
                            The capacities of each device, such as {memory: 80Gi}. By default the
                            devices have no capacities.
                          maxProperties: 32
                          type: object
                        count:
                          description: |-
                            The number of identical devices that this entry describes on one node, from
                            1 to 128.
                          format: uint8
                          maximum: 128
                          minimum: 1
                          type: integer
                        driver:
                          description: |-
                            The name of the DRA driver that publishes the devices, such as
                            gpu.nvidia.com.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                            rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                      required:
                      - count
                      - driver
                      type: object
                    maxItems: 16
                    type: array
                  labels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                        rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                    description: |-
                      The labels that the node will have, such as {pool: gpu}. List the labels
                      that pods select on, so that a group without nodes can grow for those pods.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                        optional prefix such as example.com/
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  startupTaints:
                    description: |-
                      The taints that a new node has only while starting, and that another program
                      then removes. The node counts as usable once these taints are gone. Pods
                      need not tolerate them to cause a scale-up.
                    items:
                      properties:
                        effect:
                          description: |-
                            The effect of the taint on pods that do not tolerate it: NoSchedule,
                            PreferNoSchedule or NoExecute.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The key of the taint, such as nvidia.com/gpu.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        value:
                          description: The value of the taint. The default is an empty value.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                            rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 64
                    type: array
                  taints:
                    description: |-
                      The taints that stay on the node after startup. Tidegate adds such a node
                      only for pods that tolerate the taints.
                    items:
                      properties:
                        effect:
                          description: |-
                            The effect of the taint on pods that do not tolerate it: NoSchedule,
                            PreferNoSchedule or NoExecute.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The key of the taint, such as nvidia.com/gpu.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        value:
                          description: The value of the taint. The default is an empty value.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                            rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 64
                    type: array
                  volumeLimits:
                    additionalProperties:
                      format: int64
                      maximum: 65535
                      minimum: 0
                      type: integer
                    description: |-
                      The maximum number of volumes that the node can attach, by CSI driver name,
                      such as {ebs.csi.aws.com: 25}. If no limit is known, Tidegate assumes that a
                      new node can attach any number.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                        optional prefix such as example.com/
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              groups:
                additionalProperties:
                  description: The price and the priority of one node group, which override the template's.
                  properties:
                    hourlyPrice:
                      description: |-
                        The hourly price of one node of this group, such as 0.12. By default the
                        price comes from the group's tidegate.dev/hourly-price tag, then from
                        spec.hourlyPrice, then from the provider or an estimate.
                      format: double
                      maximum: 1000000000
                      minimum: 0
                      type: number
                    priority:
                      description: |-
                        The priority of this node group in a scale-up, where a higher number is
                        preferred. By default the priority comes from the group's
                        tidegate.dev/priority tag, or else from spec.priority.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                  type: object
                description: |-
                  Prices and priorities for individual node groups, keyed by the group's name
                  as shown in status.groups. A value here overrides the group's tags, which in
                  turn override spec.hourlyPrice and spec.priority.
                maxProperties: 500
                type: object
              hourlyPrice:
                description: |-
                  The hourly price of one node, such as 0.19, in the currency of the cloud's
                  prices. This price overrides the cloud's, and is itself overridden by
                  spec.groups or a group's tidegate.dev/hourly-price tag. If no price is
                  known, Tidegate estimates one from the node's size.
                format: double
                maximum: 1000000000
                minimum: 0
                type: number
              launchRetry:
                default:
                  initialDelay: 30s
                  maxDelay: 10m
                description: |-
                  How long Tidegate stops growing a node group after the group fails to launch
                  a node. Tidegate tries other groups at once.
                properties:
                  initialDelay:
                    default: 30s
                    description: |-
                      How long Tidegate stops growing a node group after the group's first failed
                      launch. The pause doubles with each further failure. The default is 30s.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  maxDelay:
                    default: 10m
                    description: |-
                      The longest time for which Tidegate stops growing a node group after a
                      failed launch. This limit also applies to initialDelay. The default is 10m.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                type: object
              maxSize:
                description: |-
                  The maximum number of machines in each of the template's node groups. A
                  group that is already larger only stops growing. The default is the
                  provider's maximum, and a value outside the provider's bounds is clamped to
                  them.
                format: int64
                maximum: 100000
                minimum: 0
                type: integer
              minSize:
                description: |-
                  The minimum number of machines in each of the template's node groups.
                  Tidegate grows a smaller group to this size. The default is the provider's
                  minimum, and a value outside the provider's bounds is clamped to them.
                format: int64
                maximum: 100000
                minimum: 0
                type: integer
              mode:
                default: Active
                description: |-
                  Whether Tidegate resizes the template's node groups or only reports. Active,
                  the default, resizes the groups, unless the AutoscalingPolicy is in DryRun.
                  DryRun reports what would happen to the groups, and changes nothing else.
                enum:
                - Active
                - DryRun
                type: string
              policyName:
                default: default
                description: |-
                  The name of the AutoscalingPolicy that decides when the template's node
                  groups grow and shrink. If this field is left out, the policy named
                  "default" applies.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                  rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
              priority:
                default: 0
                description: |-
                  The priority of the template's node groups in a scale-up, where a higher
                  number is preferred. A pod gets a node from a group of lower priority only
                  if no group of higher priority can run the pod. The default is 0.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              provider:
                description: |-
                  The provider that runs the machines, and the node groups to manage there.
                  Set exactly one of aws, alibabaCloud, clusterAPI, externalGRPC and
                  simulated.
                properties:
                  alibabaCloud:
                    description: |-
                      Node groups that are Alibaba Cloud Auto Scaling (ESS) scaling groups. Set
                      exactly one of scalingGroupID and discover.
                    properties:
                      discover:
                        description: |-
                          Finds node groups by their tags, instead of naming a single group. Tidegate
                          manages every group in the region that has the tags
                          k8s.io/cluster-autoscaler/enabled and k8s.io/cluster-autoscaler/NAME, where
                          NAME is clusterName.
                        properties:
                          clusterName:
                            description: |-
                              The cluster's name in the groups' tags. With the name prod, Tidegate
                              discovers the groups that have the tags k8s.io/cluster-autoscaler/prod and
                              k8s.io/cluster-autoscaler/enabled.
                            maxLength: 1000
                            type: string
                            x-kubernetes-validations:
                            - message: must look like prod
                              rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9_.]{0,99}$')
                          tags:
                            additionalProperties:
                              type: string
                            description: |-
                              Additional tags that a group must have to be discovered, such as
                              {pool: spot}. An empty value matches any value of the tag.
                            maxProperties: 50
                            type: object
                        required:
                        - clusterName
                        type: object
                      region:
                        description: The Alibaba Cloud region of the scaling groups, such as cn-hangzhou.
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: must look like us-east-1 or cn-hangzhou
                          rule: self.matches(r'^[a-z]{2,4}(-[a-z0-9]{1,16}){1,4}$')
                      scalingGroupID:
                        description: |-
                          The ID of a single scaling group to scale, such as asg-bp14wlu85wrpchm0. Set
                          exactly one of scalingGroupID and discover.
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: must look like asg-bp14wlu85wrpchm0
                          rule: self.matches(r'^asg-[A-Za-z0-9-]{1,64}$')
                    required:
                    - region
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of scalingGroupID and discover
                      rule: has(self.scalingGroupID) != has(self.discover)
                  aws:
                    description: |-
                      Node groups that are EC2 Auto Scaling groups, including the groups behind
                      EKS managed node groups. Set exactly one of autoScalingGroup and discover.
                    properties:
                      autoScalingGroup:
                        description: |-
                          The name, not the ARN, of a single Auto Scaling group to scale. Set exactly
                          one of autoScalingGroup and discover.
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: "must look like workers: its name, and not its ARN"
                          rule: self.matches(r'^[ -9;-~]{1,255}$')
                      discover:
                        description: |-
                          Finds node groups by their tags, instead of naming a single group. Tidegate
                          manages every group in the region that has the tags
                          k8s.io/cluster-autoscaler/enabled and k8s.io/cluster-autoscaler/NAME, where
                          NAME is clusterName.
                        properties:
                          clusterName:
                            description: |-
                              The cluster's name in the groups' tags. With the name prod, Tidegate
                              discovers the groups that have the tags k8s.io/cluster-autoscaler/prod and
                              k8s.io/cluster-autoscaler/enabled.
                            maxLength: 1000
                            type: string
                            x-kubernetes-validations:
                            - message: must look like prod
                              rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9_.]{0,99}$')
                          tags:
                            additionalProperties:
                              type: string
                            description: |-
                              Additional tags that a group must have to be discovered, such as
                              {pool: spot}. An empty value matches any value of the tag.
                            maxProperties: 50
                            type: object
                        required:
                        - clusterName
                        type: object
                      interruptions:
                        description: |-
                          The SQS queue from which Tidegate reads spot warnings, scheduled
                          maintenance, instance state changes and termination lifecycle hooks.
                          Tidegate uses the notices to drain a node before AWS terminates the
                          instance. By default no queue is read.
                        properties:
                          queue:
                            description: |-
                              The name, not the URL, of a standard SQS queue in the same region and
                              account as the Auto Scaling groups. Several templates may name one queue.
                            maxLength: 1000
                            type: string
                            x-kubernetes-validations:
                            - message: "must look like prod-interruptions: its name, and not its URL"
                              rule: self.matches(r'^[-A-Za-z0-9_]{1,80}$')
                          rebalanceRecommendations:
                            default: false
                            description: |-
                              Whether Tidegate also replaces a node when EC2 sends a rebalance
                              recommendation for the instance. The default is false.
                            type: boolean
                        required:
                        - queue
                        type: object
                      region:
                        description: The AWS region of the Auto Scaling groups, such as us-east-1.
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: must look like us-east-1 or cn-hangzhou
                          rule: self.matches(r'^[a-z]{2,4}(-[a-z0-9]{1,16}){1,4}$')
                    required:
                    - region
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of autoScalingGroup and discover
                      rule: has(self.autoScalingGroup) != has(self.discover)
                  clusterAPI:
                    description: |-
                      Node groups that Cluster API manages: MachineDeployments, MachineSets or
                      MachinePools. Set name and namespace for a single group. Without a name,
                      Tidegate discovers every matching group whose annotation
                      cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size is above 0.
                    properties:
                      clusterName:
                        description: |-
                          The name of the Cluster API Cluster whose node groups Tidegate discovers.
                          The default is the Cluster that this cluster's nodes belong to.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                          rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      kind:
                        description: |-
                          The kind of Cluster API object to scale: MachineDeployment, MachineSet or
                          MachinePool. The default is MachineDeployment if name is set. Otherwise the
                          default is to discover all three kinds.
                        enum:
                        - MachineDeployment
                        - MachineSet
                        - MachinePool
                        type: string
                      kubeconfigSecretName:
                        description: |-
                          The name of a Secret in Tidegate's namespace that holds the management
                          cluster's kubeconfig, under the key "value" or "kubeconfig". Also list the
                          Secret in the chart's clusterAPI.kubeconfigSecretNames. By default Tidegate
                          looks for the groups in the cluster where the operator runs.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                      name:
                        description: |-
                          The name of a single MachineDeployment, MachineSet or MachinePool to scale.
                          A name needs namespace, and cannot be combined with clusterName or selector.
                          Leave the name out to discover groups.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                      namespace:
                        description: |-
                          The namespace of the Cluster API node groups. The namespace is required if
                          name is set. Otherwise the default is to search every namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                      selector:
                        description: |-
                          Limits discovery to the Cluster API node groups that have certain labels. By
                          default a group's labels do not matter.
                        properties:
                          matchLabels:
                            additionalProperties:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                                rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                            description: |-
                              The labels that a MachineDeployment, MachineSet or MachinePool must all have
                              to be discovered, such as {pool: spot}.
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                                optional prefix such as example.com/
                              rule: >-
                                self.all(key,
                                key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        required:
                        - matchLabels
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: name needs namespace, and cannot go with clusterName or selector
                      rule: "!has(self.name) || (has(self.__namespace__) && !has(self.clusterName) && !has(self.selector))"
                  externalGRPC:
                    description: |-
                      Node groups that are managed through a server of Cluster Autoscaler's
                      externalgrpc protocol. Use this provider for a cloud that Tidegate does not
                      support directly.
                    properties:
                      address:
                        description: |-
                          The host and port of the gRPC server, such as provider.kube-system:8086.
                          With TLS, the server's certificate must name the host.
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: must look like provider.kube-system:8086
                          rule: >-
                            self.matches(r'^([A-Za-z0-9][-A-Za-z0-9.]{0,252}|\[[0-9A-Fa-f:.]{2,45}\]):[0-9]{1,5}$')
                      nodeGroup:
                        description: |-
                          The ID of a single node group on the gRPC server. By default Tidegate
                          manages every group that the server lists.
                        maxLength: 512
                        minLength: 1
                        type: string
                      resizeTimeout:
                        default: 2m
                        description: |-
                          How long Tidegate waits for the gRPC server to answer a call that resizes a
                          group or deletes a machine. Some servers answer only once the new machines
                          exist. The default is 2m.
                        maxLength: 48
                        type: string
                        x-kubernetes-validations:
                        - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                          rule: >-
                            self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                        - message: must be longer than 0s
                          rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                      timeout:
                        default: 5s
                        description: |-
                          How long Tidegate waits for the gRPC server to answer a call that only
                          reads. The default is 5s.
                        maxLength: 48
                        type: string
                        x-kubernetes-validations:
                        - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                          rule: >-
                            self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                        - message: must be longer than 0s
                          rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                      tlsSecretName:
                        description: |-
                          The name of a Secret in Tidegate's namespace with the keys tls.crt, tls.key
                          and ca.crt, for mutual TLS with the gRPC server. Also list the Secret in the
                          chart's externalGRPC.tlsSecretNames. Without a Secret, the connection is not
                          encrypted.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    required:
                    - address
                    type: object
                  simulated:
                    description: |-
                      A simulated node group for demos and tests, whose machines exist only as
                      Node objects. Pods on these nodes run nothing, so do not use this provider
                      in a cluster with real workloads.
                    properties:
                      bootTime:
                        default: 2s
                        description: |-
                          How long a simulated machine takes from its launch until its node registers.
                          The default is 2s.
                        maxLength: 48
                        type: string
                        x-kubernetes-validations:
                        - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                          rule: >-
                            self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      image:
                        description: |-
                          A name that stands for the simulated group's launch template, such as v2.
                          Changing the name makes the existing machines out of date, so that you can
                          try refresh.onDrift.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                          rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      neverJoin:
                        description: |-
                          The simulated machines that never register as nodes, by their position in
                          launch order, counting from 1. By default every machine registers.
                        items:
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        maxItems: 64
                        type: array
                      node:
                        description: |-
                          What the simulated nodes are really like. Set this field to simulate nodes
                          that differ from spec.expectedNode. By default the nodes match
                          spec.expectedNode.
                        properties:
                          allocatable:
                            additionalProperties:
                              maxLength: 64
                              minimum: 0
                              pattern: >-
                                ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$|(B|b|I|K|g|t|s|ki|mi|gi|ti)$
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: write a number with an optional suffix, such as 4, 500m, 16Gi or 16G
                                rule: >-
                                  type(self) in [int] || !(self.endsWith('B') || self.endsWith('b') ||
                                  self.endsWith('I') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ||
                                  self.endsWith('s') || self.endsWith('ki') || self.endsWith('mi') ||
                                  self.endsWith('gi') || self.endsWith('ti'))
                            description: |-
                              The node's allocatable resources, such as {cpu: "4", memory: 15Gi}. Do not
                              subtract the requests of DaemonSet pods.
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                                optional prefix such as example.com/
                              rule: >-
                                self.all(key,
                                key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          devices:
                            description: |-
                              The devices that Dynamic Resource Allocation (DRA) drivers will publish for
                              the node in ResourceSlices. Once a real node of the group has published a
                              driver's devices, Tidegate expects the published devices instead.
                            items:
                              description: A number of identical devices that one DRA driver publishes for the node.
                              properties:
                                attributes:
                                  additionalProperties:
                                    description: |-
                                      The value of a device's attribute. Set exactly one of string, int, bool and
                                      version.
                                    maxProperties: 1
                                    minProperties: 1
                                    properties:
                                      bool:
                                        description: The value of a device attribute that is true or false.
                                        type: boolean
                                      int:
                                        description: The value of a device attribute that is an integer.
                                        format: int64
                                        type: integer
                                      string:
                                        description: The value of a device attribute that is a string, such as gpu.
                                        type: string
                                      version:
                                        description: The value of a device attribute that is a semantic version, such as 8.0.0.
                                        maxLength: 64
                                        type: string
                                        x-kubernetes-validations:
                                        - message: must look like 8.0.0, with three numbers
                                          rule: self.matches(r'^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}([-+][-+.0-9A-Za-z]+)?$')
                                    type: object
                                  description: |-
                                    The attributes of each device, written as in a ResourceSlice, such as
                                    {type: {string: gpu}}. By default the devices have no attributes.
                                  maxProperties: 32
                                  type: object
                                capacity:
                                  additionalProperties:
                                    maxLength: 64
                                    minimum: 0
                                    pattern: >-
                                      ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$|(B|b|I|K|g|t|s|ki|mi|gi|ti)$
                                    x-kubernetes-int-or-string: true
                                    x-kubernetes-validations:
                                    - message: write a number with an optional suffix, such as 4, 500m, 16Gi or 16G
                                      rule: >-
                                        type(self) in [int] || !(self.endsWith('B') || self.endsWith('b') ||
                                        self.endsWith('I') || self.endsWith('K') || self.endsWith('g') || self.endsWith('t') ||
                                        self.endsWith('s') || self.endsWith('ki') || self.endsWith('mi') ||
                                        self.endsWith('gi') || self.endsWith('ti'))
                                  description: |-
                                    The capacities of each device, such as {memory: 80Gi}. By default the
                                    devices have no capacities.
                                  maxProperties: 32
                                  type: object
                                count:
                                  description: |-
                                    The number of identical devices that this entry describes on one node, from
                                    1 to 128.
                                  format: uint8
                                  maximum: 128
                                  minimum: 1
                                  type: integer
                                driver:
                                  description: |-
                                    The name of the DRA driver that publishes the devices, such as
                                    gpu.nvidia.com.
                                  maxLength: 63
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                                    rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                              required:
                              - count
                              - driver
                              type: object
                            maxItems: 16
                            type: array
                          labels:
                            additionalProperties:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                                rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                            description: |-
                              The labels that the node will have, such as {pool: gpu}. List the labels
                              that pods select on, so that a group without nodes can grow for those pods.
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                                optional prefix such as example.com/
                              rule: >-
                                self.all(key,
                                key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          startupTaints:
                            description: |-
                              The taints that a new node has only while starting, and that another program
                              then removes. The node counts as usable once these taints are gone. Pods
                              need not tolerate them to cause a scale-up.
                            items:
                              properties:
                                effect:
                                  description: |-
                                    The effect of the taint on pods that do not tolerate it: NoSchedule,
                                    PreferNoSchedule or NoExecute.
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: The key of the taint, such as nvidia.com/gpu.
                                  maxLength: 317
                                  type: string
                                  x-kubernetes-validations:
                                  - message: >-
                                      must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                                      prefix such as example.com/
                                    rule: >-
                                      self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                value:
                                  description: The value of the taint. The default is an empty value.
                                  maxLength: 63
                                  type: string
                                  x-kubernetes-validations:
                                  - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                                    rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                              required:
                              - effect
                              - key
                              type: object
                            maxItems: 64
                            type: array
                          taints:
                            description: |-
                              The taints that stay on the node after startup. Tidegate adds such a node
                              only for pods that tolerate the taints.
                            items:
                              properties:
                                effect:
                                  description: |-
                                    The effect of the taint on pods that do not tolerate it: NoSchedule,
                                    PreferNoSchedule or NoExecute.
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: The key of the taint, such as nvidia.com/gpu.
                                  maxLength: 317
                                  type: string
                                  x-kubernetes-validations:
                                  - message: >-
                                      must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                                      prefix such as example.com/
                                    rule: >-
                                      self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                value:
                                  description: The value of the taint. The default is an empty value.
                                  maxLength: 63
                                  type: string
                                  x-kubernetes-validations:
                                  - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                                    rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                              required:
                              - effect
                              - key
                              type: object
                            maxItems: 64
                            type: array
                          volumeLimits:
                            additionalProperties:
                              format: int64
                              maximum: 65535
                              minimum: 0
                              type: integer
                            description: |-
                              The maximum number of volumes that the node can attach, by CSI driver name,
                              such as {ebs.csi.aws.com: 25}. If no limit is known, Tidegate assumes that a
                              new node can attach any number.
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                                optional prefix such as example.com/
                              rule: >-
                                self.all(key,
                                key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        type: object
                      startupTime:
                        description: |-
                          How long a new simulated node keeps its startup taints and hides its GPUs,
                          other extended resources and ResourceSlices, such as 30s. By default there
                          is no such delay.
                        maxLength: 48
                        type: string
                        x-kubernetes-validations:
                        - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                          rule: >-
                            self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      stock:
                        description: |-
                          The maximum number of simulated machines that can exist at once. Further
                          launches fail as out of stock. By default the stock is unlimited.
                        format: int64
                        maximum: 4294967295
                        minimum: 0
                        type: integer
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of simulated, clusterAPI, aws, alibabaCloud and externalGRPC
                  rule: "[has(self.simulated), has(self.clusterAPI), has(self.aws), has(self.alibabaCloud), has(self.externalGRPC)].exists_one(it, it)"
              refresh:
                description: |-
                  Overrides the AutoscalingPolicy's refresh settings, which replace nodes that
                  are out of date or too old, for this template's node groups. A setting that
                  is left out comes from the policy.
                properties:
                  maxNodeAge:
                    description: |-
                      The age at which Tidegate replaces a node, such as 720h for 30 days. A node
                      may be replaced up to 10% sooner, so that nodes of one age do not expire
                      together. With 0s, nodes do not expire. By default the AutoscalingPolicy's
                      value applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  onDrift:
                    description: |-
                      Whether Tidegate replaces nodes that differ from what their group now
                      launches, such as nodes of an older launch template. Tidegate reports such
                      nodes in the NodeGroupTemplate's status either way. By default the
                      AutoscalingPolicy's value applies.
                    type: boolean
                  readyTimeout:
                    description: |-
                      How long a pod that was moved off an outdated node may take to become ready,
                      before Tidegate stops replacing the group's nodes. The timeout applies only
                      during the trial, which lasts until the first new node is healthy and runs
                      moved pods that stay ready. Write a duration such as 10m. By default the
                      AutoscalingPolicy's value applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                type: object
              retry:
                default:
                  initialDelay: 200ms
                  maxDelay: 30s
                description: |-
                  How soon Tidegate tries again after failing to reconcile this resource. The
                  delay starts at initialDelay, and doubles with each failure up to maxDelay.
                properties:
                  initialDelay:
                    default: 200ms
                    description: |-
                      How long Tidegate waits after the first failed reconcile before trying
                      again. The delay doubles with each further failure. The default is 200ms.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  maxDelay:
                    default: 30s
                    description: |-
                      The longest delay between attempts to reconcile, including jitter. This
                      limit also applies to initialDelay. The default is 30s.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                type: object
              scaleDown:
                description: |-
                  Overrides the AutoscalingPolicy's scaleDown settings for this template's
                  node groups. A setting that is left out comes from the group's tags or
                  annotations, or else from the policy.
                properties:
                  delayAfterScaleUp:
                    description: |-
                      How long Tidegate waits after a node group has grown before scaling that
                      group down. Other groups can still shrink meanwhile. Write a duration such
                      as 10m. By default the AutoscalingPolicy's value applies.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  enabled:
                    description: |-
                      Whether Tidegate removes empty, underutilized and unready nodes. This
                      setting does not affect the replacements that refresh or a HealthProbePolicy
                      asks for. By default the AutoscalingPolicy's value applies.
                    type: boolean
                  ignoreDaemonSetUtilization:
                    description: |-
                      Whether a node's utilization leaves out DaemonSet pods. If true, their
                      requests are subtracted from both the requested and the allocatable amounts.
                      By default the value comes from the group's tags or annotations, or else
                      from the AutoscalingPolicy.
                    type: boolean
                  minSavingsPercent:
                    description: |-
                      The smallest saving for which replaceWithCheaper swaps nodes, as a
                      percentage of the old nodes' price. By default the AutoscalingPolicy's value
                      applies.
                    format: int64
                    maximum: 100
                    minimum: 0
                    type: integer
                  replaceWithCheaper:
                    description: |-
                      Whether Tidegate swaps underutilized nodes for cheaper new nodes. The old
                      and the new nodes need prices that you have stated or that the cloud
                      reports, not estimates. A swap never moves pods to a node group of lower
                      priority. By default the AutoscalingPolicy's value applies.
                    type: boolean
                  returnToPreferred:
                    description: |-
                      Whether Tidegate moves pods to a node group of higher priority once that
                      group can run them, as when spot capacity returns. The pods move whatever
                      the price, and however well their present nodes are utilized. By default the
                      AutoscalingPolicy's value applies.
                    type: boolean
                  unneededFor:
                    description: |-
                      How long a Ready node must stay unneeded before Tidegate removes the node. A
                      node is unneeded while its utilization is at or below
                      utilizationThresholdPercent and its pods can move to other nodes. Write a
                      duration such as 10m. By default the value comes from the group's tags or
                      annotations, or else from the AutoscalingPolicy.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  unreadyFor:
                    description: |-
                      How long a node that is not Ready must stay eligible for removal before
                      Tidegate removes the node. Write a duration such as 20m. By default the
                      value comes from the group's tags or annotations, or else from the
                      AutoscalingPolicy.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  utilizationThresholdPercent:
                    description: |-
                      The utilization, from 0 to 100, at or below which Tidegate may remove a
                      node. Utilization is the percentage of the node's allocatable CPU or memory
                      that pods request, whichever is higher. On a node with GPUs, only the GPUs
                      count. By default the value comes from the group's tags or annotations, or
                      else from the AutoscalingPolicy.
                    format: int64
                    maximum: 100
                    minimum: 0
                    type: integer
                type: object
              scaleUp:
                description: |-
                  Overrides the AutoscalingPolicy's scaleUp settings for this template's node
                  groups. A setting that is left out comes from the group's tags or
                  annotations, or else from the policy.
                properties:
                  maxProvisionTime:
                    description: |-
                      How long a new machine may take, from its launch, to become a Ready node
                      without startup taints. A machine that takes longer counts as a failed
                      launch. Write a duration such as 15m. By default the value comes from the
                      group's tags or annotations, or else from the AutoscalingPolicy.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                type: object
            required:
            - provider
            type: object
            x-kubernetes-validations:
            - message: minSize must not exceed maxSize
              rule: "!has(self.minSize) || !has(self.maxSize) || self.minSize <= self.maxSize"
          status:
            default:
              observedGeneration: -1
            description: The state of the template's node groups, as Tidegate last observed them.
            properties:
              conditions:
                description: |-
                  The conditions of this resource. Ready is True when the last reconcile
                  succeeded. Reconciling is present while Tidegate is waiting or retrying, and
                  Stalled is present while a problem needs a user's action. Each kind of
                  resource also has conditions of its own.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      format: date-time
                      type: string
                    message:
                      description: An explanation of the condition's status, for people to read.
                      type: string
                    observedGeneration:
                      description: The metadata.generation of the spec on which the condition is based.
                      format: int64
                      type: integer
                    reason:
                      description: |-
                        The cause of the condition's status, as one CamelCase word such as Succeeded
                        or InvalidSpec.
                      type: string
                    status:
                      description: "Whether the condition holds: True, False or Unknown."
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: |-
                        The aspect of the resource that the condition describes, such as Ready,
                        Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              groups:
                description: |-
                  The status of each of the template's node groups. Only the first 50 groups
                  by name are listed.
                items:
                  properties:
                    currency:
                      description: |-
                        The currency of the cloud's prices for the node group. Tidegate converts no
                        currency.
                      type: string
                    expectedNode:
                      description: |-
                        What Tidegate expects a new node of the group to be like, and where each
                        value comes from. Each map or list holds at most 64 entries.
                      properties:
                        allocatable:
                          additionalProperties:
                            properties:
                              source:
                                description: |-
                                  Where the value comes from.

                                  Template is this template's spec. Provider is what the provider states for
                                  the group, as in tags or annotations. LiveNode is a running node of the
                                  group. Learned is a value that Tidegate measured on a real node of the group
                                  and remembers. InstanceType is the provider's description of the machine
                                  type. Policy is the AutoscalingPolicy. Default is built into Tidegate.
                                enum:
                                - Template
                                - Provider
                                - LiveNode
                                - InstanceType
                                - Learned
                                - Policy
                                - Default
                                type: string
                              value:
                                description: The value that Tidegate uses, written as text.
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          description: |-
                            The allocatable resources that a new node is expected to have, by resource
                            name. The requests of DaemonSet pods are not subtracted.
                          type: object
                        available:
                          additionalProperties:
                            type: string
                          description: |-
                            The resources that a new node will have left for other pods, after the
                            requests of its DaemonSet pods are subtracted.
                          type: object
                        daemonSets:
                          description: The DaemonSets that will run a pod on a new node.
                          items:
                            type: string
                          type: array
                        devices:
                          additionalProperties:
                            properties:
                              source:
                                description: |-
                                  Where the value comes from.

                                  Template is this template's spec. Provider is what the provider states for
                                  the group, as in tags or annotations. LiveNode is a running node of the
                                  group. Learned is a value that Tidegate measured on a real node of the group
                                  and remembers. InstanceType is the provider's description of the machine
                                  type. Policy is the AutoscalingPolicy. Default is built into Tidegate.
                                enum:
                                - Template
                                - Provider
                                - LiveNode
                                - InstanceType
                                - Learned
                                - Policy
                                - Default
                                type: string
                              value:
                                description: The value that Tidegate uses, written as text.
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          description: |-
                            The number of devices that a new node will publish in ResourceSlices, by the
                            name of the Dynamic Resource Allocation (DRA) driver.
                          type: object
                        labels:
                          additionalProperties:
                            properties:
                              source:
                                description: |-
                                  Where the value comes from.

                                  Template is this template's spec. Provider is what the provider states for
                                  the group, as in tags or annotations. LiveNode is a running node of the
                                  group. Learned is a value that Tidegate measured on a real node of the group
                                  and remembers. InstanceType is the provider's description of the machine
                                  type. Policy is the AutoscalingPolicy. Default is built into Tidegate.
                                enum:
                                - Template
                                - Provider
                                - LiveNode
                                - InstanceType
                                - Learned
                                - Policy
                                - Default
                                type: string
                              value:
                                description: The value that Tidegate uses, written as text.
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          description: |-
                            The labels that a new node is expected to have, by label key. A value such
                            as {a,b} means that the label may differ between the group's nodes.
                          type: object
                        taints:
                          description: |-
                            The taints that a new node is expected to have, each written as
                            key=value:Effect or key:Effect.
                          items:
                            properties:
                              source:
                                description: |-
                                  Where the value comes from.

                                  Template is this template's spec. Provider is what the provider states for
                                  the group, as in tags or annotations. LiveNode is a running node of the
                                  group. Learned is a value that Tidegate measured on a real node of the group
                                  and remembers. InstanceType is the provider's description of the machine
                                  type. Policy is the AutoscalingPolicy. Default is built into Tidegate.
                                enum:
                                - Template
                                - Provider
                                - LiveNode
                                - InstanceType
                                - Learned
                                - Policy
                                - Default
                                type: string
                              value:
                                description: The value that Tidegate uses, written as text.
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          type: array
                        volumeLimits:
                          additionalProperties:
                            properties:
                              source:
                                description: |-
                                  Where the value comes from.

                                  Template is this template's spec. Provider is what the provider states for
                                  the group, as in tags or annotations. LiveNode is a running node of the
                                  group. Learned is a value that Tidegate measured on a real node of the group
                                  and remembers. InstanceType is the provider's description of the machine
                                  type. Policy is the AutoscalingPolicy. Default is built into Tidegate.
                                enum:
                                - Template
                                - Provider
                                - LiveNode
                                - InstanceType
                                - Learned
                                - Policy
                                - Default
                                type: string
                              value:
                                description: The value that Tidegate uses, written as text.
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          description: |-
                            The maximum number of volumes that a new node can attach, by CSI driver
                            name.
                          type: object
                      required:
                      - allocatable
                      - available
                      - daemonSets
                      - labels
                      - taints
                      type: object
                    hourlyCost:
                      default: 0.0
                      description: The total hourly price of the machines that the node group is asked to keep.
                      format: double
                      type: number
                    hourlyPrice:
                      description: The hourly price of the next node that the group would launch.
                      format: double
                      type: number
                    launchBackoff:
                      description: |-
                        The pause in the node group's growth after a failed launch. This field is
                        present only during such a pause, and spec.launchRetry sets the pause's
                        length.
                      properties:
                        failures:
                          description: |-
                            The number of consecutive times that the node group has failed to launch
                            nodes.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        message:
                          description: Why the node group's last launch failed.
                          type: string
                        until:
                          description: The time after which Tidegate may try to grow the node group again.
                          format: date-time
                          type: string
                      required:
                      - failures
                      - message
                      - until
                      type: object
                    maxSize:
                      description: |-
                        The maximum size that applies to the node group, from spec.maxSize and the
                        provider's bounds.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    minSize:
                      description: |-
                        The minimum size that applies to the node group, from spec.minSize and the
                        provider's bounds.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    name:
                      description: The name of the node group. Use this name as a key in spec.groups.
                      type: string
                    nodes:
                      description: |-
                        The number of the node group's machines in each state. Each machine is
                        counted once.
                      properties:
                        leaving:
                          description: The number of machines that are being removed.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        ordered:
                          description: |-
                            The number of machines that have been requested from the provider and have
                            not registered as nodes yet.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        ready:
                          description: The number of nodes that are Ready and usable, and are not being removed.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        starting:
                          description: |-
                            The number of new nodes that have registered and are not usable yet, for
                            example because they are not Ready or still have a startup taint.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        unready:
                          description: |-
                            The number of machines that are broken, have lost their Node, or did not
                            become usable nodes within scaleUp.maxProvisionTime.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                      required:
                      - leaving
                      - ordered
                      - ready
                      - starting
                      - unready
                      type: object
                    priceBasis:
                      description: |-
                        The purchase option, instance types and zones that the cloud's price is for,
                        such as "spot m5.xlarge in us-east-1a".
                      type: string
                    priceNote:
                      description: Why the node group's price is an estimate or may be out of date.
                      type: string
                    priceSource:
                      description: |-
                        Where the node group's hourlyPrice comes from.

                        Template is this template's spec. Tag is the group's
                        tidegate.dev/hourly-price tag. Provider is an externalGRPC server. Cloud is
                        the cloud's price API. LastKnown is an earlier price from the cloud, which
                        has not been read again. Estimate is a price calculated from the node's
                        size.
                      enum:
                      - Template
                      - Tag
                      - Provider
                      - Cloud
                      - LastKnown
                      - Estimate
                      type: string
                    priority:
                      default: 0
                      description: |-
                        The priority that applies to the node group in a scale-up, where a higher
                        number is preferred.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    problems:
                      description: |-
                        Messages that say what is wrong with the node group, such as a tag that
                        cannot be read. At most 10 messages are listed.
                      items:
                        type: string
                      type: array
                    roll:
                      description: |-
                        The progress of the node group's roll, which is the replacement of nodes
                        that are out of date or too old. This field is present while the group has
                        such nodes, or while the roll is stopped.
                      properties:
                        causes:
                          description: The five most common reasons why the group's nodes are outdated.
                          items:
                            description: The nodes that are outdated for one reason.
                            properties:
                              cause:
                                description: Why the nodes in this entry are outdated.
                                type: string
                              count:
                                description: The number of the group's nodes that are outdated for this entry's cause.
                                format: int64
                                maximum: 4294967295
                                minimum: 0
                                type: integer
                              nodes:
                                description: The names of up to 20 nodes that are outdated for this entry's cause.
                                items:
                                  type: string
                                type: array
                            required:
                            - cause
                            - count
                            - nodes
                            type: object
                          type: array
                        heldBy:
                          description: |-
                            Why no more outdated nodes are being replaced. The text gives the failure
                            that stopped the replacement, or names one node that stays and the reason.
                          type: string
                        leaving:
                          description: The number of the group's outdated nodes that are being removed now.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        outdated:
                          description: |-
                            The number of the group's nodes that differ from what the group now
                            launches, or that have reached refresh.maxNodeAge.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        stage:
                          description: |-
                            The stage of the group's node replacement. Off means that the refresh
                            settings replace none of the outdated nodes. Trial means that Tidegate
                            replaces one node at a time until a new node is shown to work. Rolling means
                            that the trial has passed, and the policy's budgets set the pace. Stopped
                            means that a new node or a moved pod has failed, so the old nodes stay.
                          enum:
                          - "Off"
                          - Rolling
                          - Trial
                          - Stopped
                          type: string
                        upToDate:
                          description: The number of the group's nodes that need no replacement.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        waitingFor:
                          description: |-
                            What Tidegate is waiting for in the trial, which tests a first new node
                            before the group's other outdated nodes are replaced.
                          type: string
                      required:
                      - leaving
                      - outdated
                      - stage
                      - upToDate
                      type: object
                    settings:
                      additionalProperties:
                        properties:
                          source:
                            description: |-
                              Where the value comes from.

                              Template is this template's spec. Provider is what the provider states for
                              the group, as in tags or annotations. LiveNode is a running node of the
                              group. Learned is a value that Tidegate measured on a real node of the group
                              and remembers. InstanceType is the provider's description of the machine
                              type. Policy is the AutoscalingPolicy. Default is built into Tidegate.
                            enum:
                            - Template
                            - Provider
                            - LiveNode
                            - InstanceType
                            - Learned
                            - Policy
                            - Default
                            type: string
                          value:
                            description: The value that Tidegate uses, written as text.
                            type: string
                        required:
                        - source
                        - value
                        type: object
                      description: |-
                        The scaleUp, scaleDown, refresh and drain settings that apply to the node
                        group, keyed by a name such as scaleDown.unneededFor. Each entry gives the
                        value and its source.
                      type: object
                    size:
                      description: |-
                        The desired size of the node group, which is the number of machines that the
                        provider is asked to keep.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    swapsPausedUntil:
                      description: |-
                        The time until which scaleDown.replaceWithCheaper does not swap the group's
                        nodes for cheaper ones. Tidegate pauses swaps after a swap has needed more
                        nodes than planned.
                      format: date-time
                      type: string
                    wouldAdd:
                      description: |-
                        The number of nodes that Tidegate would add to the group now. This field is
                        present only in DryRun.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    wouldRemove:
                      description: |-
                        The number of nodes that Tidegate would remove from the group now. This
                        field is present only in DryRun.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                  required:
                  - expectedNode
                  - hourlyPrice
                  - maxSize
                  - minSize
                  - name
                  - nodes
                  - settings
                  - size
                  type: object
                type: array
              hourlyCost:
                description: |-
                  The hourly price of all of the template's node groups at their desired
                  sizes.
                format: double
                type: number
              nodes:
                description: |-
                  The number of machines in each state, in all of the template's node groups
                  together.
                properties:
                  leaving:
                    description: The number of machines that are being removed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ordered:
                    description: |-
                      The number of machines that have been requested from the provider and have
                      not registered as nodes yet.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ready:
                    description: The number of nodes that are Ready and usable, and are not being removed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  starting:
                    description: |-
                      The number of new nodes that have registered and are not usable yet, for
                      example because they are not Ready or still have a startup taint.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unready:
                    description: |-
                      The number of machines that are broken, have lost their Node, or did not
                      become usable nodes within scaleUp.maxProvisionTime.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                required:
                - leaving
                - ordered
                - ready
                - starting
                - unready
                type: object
              observedGeneration:
                default: -1
                description: |-
                  The metadata.generation of the spec that this status describes. The value is
                  -1 until Tidegate has seen the resource.
                format: int64
                type: integer
              observedMode:
                description: The mode, Active or DryRun, in which Tidegate last handled this resource.
                enum:
                - Active
                - DryRun
                type: string
              retry:
                description: |-
                  The state of Tidegate's retries, present only while reconciling this
                  resource fails. Tidegate updates this field when the error changes, and
                  otherwise at most every 30 seconds.
                properties:
                  attempts:
                    description: |-
                      The number of consecutive attempts to reconcile this resource that have
                      failed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    description: |-
                      The error from the most recent failed reconcile, as of the last status
                      update.
                    type: string
                  nextAttemptTime:
                    description: |-
                      When the next attempt to reconcile was due, as of the last status update.
                      The time may be in the past, because not every attempt updates the status.
                    format: date-time
                    type: string
                required:
                - attempts
                - lastError
                - nextAttemptTime
                type: object
              size:
                description: |-
                  The total number of machines that the provider is asked to keep in the
                  template's node groups.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        title: NodeGroupTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {"argocd.argoproj.io/sync-options":"Delete=false,Prune=false","helm.sh/resource-policy":"keep","kustomize.toolkit.fluxcd.io/prune":"disabled"}
  name: targetgroupbindings.tidegate.dev
spec:
  group: tidegate.dev
  names:
    categories:
    - tidegate
    kind: TargetGroupBinding
    plural: targetgroupbindings
    shortNames:
    - tgb
    singular: targetgroupbinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.serviceRef.name
      name: Service
      type: string
    - jsonPath: .status.targets.healthy
      name: Healthy
      type: integer
    - jsonPath: .status.targets.unhealthy
      name: Unhealthy
      type: integer
    - jsonPath: .status.closedGates
      name: Gated
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Keeps a Service's pods or nodes registered in an AWS target group.
        properties:
          spec:
            description: |-
              The Service whose pods or nodes Tidegate registers, and the existing AWS
              target group to register them in. The binding does nothing until the
              administrator's access rules allow its namespace to use the target group.
            properties:
              assumeRoleExternalId:
                description: |-
                  The external ID that Tidegate sends to AWS when assuming the role in
                  iamRoleArnToAssume. By default no external ID is sent.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: must look like a-shared-word, with no spaces
                  rule: self.matches(r'^[A-Za-z0-9_+=,.@:/-]{2,1000}$')
              deletionPolicy:
                default: Deregister
                description: |-
                  What happens in AWS when the binding is deleted. Deregister, the default,
                  removes the binding's targets and security group rules. Keep leaves the
                  targets and the rules in place.
                enum:
                - Deregister
                - Keep
                type: string
              deletionTimeout:
                default: 10m
                description: |-
                  How long Tidegate keeps trying to deregister the targets of a deleted
                  binding. After this time, Tidegate gives up with a TargetsLeft warning
                  event. The default is 10m.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
              healthPollInterval:
                default: 2s
                description: |-
                  How often Tidegate reads the targets' health while a pod's readiness gate or
                  a node's removal is waiting for a target. The default is 2s and the minimum
                  is 100ms.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                - message: must be at least 100ms
                  rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) >= duration('100ms'))"
              iamRoleArnToAssume:
                description: |-
                  The ARN of an IAM role to assume for a target group in another AWS account.
                  The role is allowed only for the target type ip, and only if the
                  administrator's access rules list the role. By default Tidegate uses the
                  operator's own credentials.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: must look like arn:aws:iam::123456789012:role/name
                  rule: self.matches(r'^arn:[a-z-]{1,20}:iam::[0-9]{12}:role/[!-~]{1,576}$')
              ipAddressType:
                description: |-
                  The IP family of the targets: ipv4 or ipv6. By default Tidegate reads the
                  family from the target group, and a value set here must match the target
                  group.
                enum:
                - ipv4
                - ipv6
                type: string
              mode:
                default: Active
                description: |-
                  Whether the binding changes the target group or only reports. Active, the
                  default, registers and deregisters targets. DryRun lists in the status which
                  targets would be registered and deregistered, and changes nothing else.
                enum:
                - Active
                - DryRun
                type: string
              multiClusterTargetGroup:
                default: false
                description: |-
                  Whether other clusters or tools also register targets in the target group.
                  If true, the binding deregisters only its own targets. If false, the
                  default, the binding deregisters every target that does not belong to its
                  Service.
                type: boolean
              networking:
                description: |-
                  The rules that Tidegate adds to the targets' security groups, so that the
                  load balancer can reach the targets. The administrator's access rules must
                  allow networking for the binding's namespace. By default Tidegate adds no
                  rules.
                properties:
                  ingress:
                    default: []
                    description: |-
                      The inbound rules to add to the targets' security groups. Each rule opens a
                      list of ports to a list of sources.
                    items:
                      properties:
                        from:
                          description: |-
                            The sources that may reach the targets, such as the load balancer's security
                            group. Each entry sets exactly one of ipBlock and securityGroup.
                          items:
                            properties:
                              ipBlock:
                                description: |-
                                  A range of IP addresses that may reach the targets. Set exactly one of
                                  ipBlock and securityGroup.
                                properties:
                                  cidr:
                                    description: |-
                                      The IPv4 or IPv6 range that may reach the targets, in CIDR notation, such as
                                      10.0.0.0/16.
                                    format: cidr
                                    maxLength: 49
                                    type: string
                                required:
                                - cidr
                                type: object
                              securityGroup:
                                description: |-
                                  A security group whose members may reach the targets. Set exactly one of
                                  ipBlock and securityGroup.
                                properties:
                                  groupID:
                                    description: |-
                                      The ID of the security group whose members may reach the targets, such as
                                      sg-0123abcd.
                                    maxLength: 1000
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must look like sg-0123abcd
                                      rule: self.matches(r'^sg-[0-9a-f]{8,32}$')
                                required:
                                - groupID
                                type: object
                            type: object
                            x-kubernetes-validations:
                            - message: set exactly one of ipBlock and securityGroup
                              rule: has(self.ipBlock) != has(self.securityGroup)
                          maxItems: 32
                          minItems: 1
                          type: array
                        ports:
                          default: []
                          description: The ports on the targets that the rule opens. The default is every TCP port.
                          items:
                            properties:
                              port:
                                description: |-
                                  The number of the port to open, such as 8080. For the target type ip, the
                                  name of a container port also works. The default is every port.
                                maximum: 65535
                                minimum: 1
                                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                                x-kubernetes-int-or-string: true
                              protocol:
                                default: TCP
                                description: "The protocol of the port to open: TCP or UDP. The default is TCP."
                                enum:
                                - TCP
                                - UDP
                                type: string
                            type: object
                          maxItems: 32
                          type: array
                      required:
                      - from
                      type: object
                    maxItems: 16
                    type: array
                type: object
              nodeSelector:
                description: |-
                  A label selector for the nodes to register, allowed only for the target type
                  instance. The default is all nodes.
                properties:
                  matchExpressions:
                    description: |-
                      The requirements on labels that a node must all meet to be selected. The
                      node must also have any matchLabels.
                    items:
                      properties:
                        key:
                          description: The key of the node label that the requirement tests.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        operator:
                          description: |-
                            How the requirement tests the label. In needs the label to have one of the
                            listed values. NotIn needs the label to be absent or to have another value.
                            Exists needs the label to be present, and DoesNotExist needs the label to be
                            absent.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: |-
                            The label values for the operators In and NotIn, which need at least one.
                            Leave the values out for Exists and DoesNotExist.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                        rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                    description: |-
                      The labels that a node must all have to be selected, such as {pool: web}.
                      The node must also meet any matchExpressions.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                        optional prefix such as example.com/
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              propagationDelay:
                description: |-
                  How long the load balancer may keep sending new requests to a target after
                  the target is deregistered. The default is 15s for an HTTP or HTTPS target
                  group, and 2m for any other. Tidegate's webhook gives new pods a preStop
                  sleep of this delay plus 5 seconds, or no sleep if the delay is 0s.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
              resyncInterval:
                default: 1m
                description: |-
                  How often Tidegate reads the target group while nothing is changing, to
                  correct changes that others have made. The default is 1m. The interval that
                  applies is at least half a second times the number of bindings.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                - message: must be at least 100ms
                  rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) >= duration('100ms'))"
              retry:
                default:
                  initialDelay: 200ms
                  maxDelay: 30s
                description: |-
                  How soon Tidegate tries again after failing to reconcile this resource. The
                  delay starts at initialDelay, and doubles with each failure up to maxDelay.
                properties:
                  initialDelay:
                    default: 200ms
                    description: |-
                      How long Tidegate waits after the first failed reconcile before trying
                      again. The delay doubles with each further failure. The default is 200ms.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  maxDelay:
                    default: 30s
                    description: |-
                      The longest delay between attempts to reconcile, including jitter. This
                      limit also applies to initialDelay. The default is 30s.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                type: object
              serviceRef:
                description: |-
                  The Service, in the binding's namespace, whose pods or node port receive the
                  target group's traffic.
                properties:
                  name:
                    description: The name of a Service in the binding's namespace.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                      rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                  port:
                    description: |-
                      The number or the name of the Service port that receives the traffic, such
                      as 80 or http.
                    maxLength: 1000
                    maximum: 65535
                    minimum: 1
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must look like 80 or http
                      rule: type(self) in [int] || self.matches(r'^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
                required:
                - name
                - port
                type: object
              successorTimeout:
                default: 10m
                description: |-
                  How long old healthy targets stay registered while none of the new targets
                  is healthy, as after a change of the Service's selector. The default is 10m.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
              targetGroupARN:
                description: |-
                  The ARN of the target group. Set targetGroupARN or targetGroupName. If both
                  are set, the ARN is used. The ARN cannot be changed after the binding is
                  created.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: >-
                    must look like
                    arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web/0123456789abcdef
                  rule: >-
                    self.matches(r'^arn:[a-z-]{1,20}:elasticloadbalancing:[a-z0-9-]{1,30}:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,32}$')
              targetGroupName:
                description: |-
                  The name of the target group, which Tidegate looks up in the operator's AWS
                  region. The name is ignored if targetGroupARN is set, and cannot be changed
                  after the binding is created.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: must look like web-1, with at most 32 characters
                  rule: self.matches(r'^[A-Za-z0-9-]{1,32}$')
              targetGroupProtocol:
                description: |-
                  The protocol of the target group, such as HTTP or TCP. By default Tidegate
                  reads the protocol from the target group, and a value set here must match
                  the target group. Tidegate refuses QUIC target groups.
                enum:
                - HTTP
                - HTTPS
                - TCP
                - TLS
                - UDP
                - TCP_UDP
                - QUIC
                - TCP_QUIC
                type: string
              targetType:
                description: |-
                  The kind of target to register. The type ip registers pod addresses. The
                  type instance registers nodes, on the Service's node port. By default
                  Tidegate reads the type from the target group, and a value set here must
                  match the target group.
                enum:
                - ip
                - instance
                type: string
              vpcID:
                description: |-
                  The ID of the target group's VPC, such as vpc-0123abcd. By default Tidegate
                  reads the ID from the target group, and a value set here must match the
                  target group.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: must look like vpc-0123abcd
                  rule: self.matches(r'^vpc-[0-9a-f]{8,32}$')
            required:
            - serviceRef
            type: object
            x-kubernetes-validations:
            - message: set targetGroupARN or targetGroupName
              rule: has(self.targetGroupARN) || has(self.targetGroupName)
            - message: "nodeSelector is only for targetType instance: remove it"
              rule: "!has(self.nodeSelector) || !has(self.targetType) || self.targetType != 'ip'"
            - message: "iamRoleArnToAssume is only for targetType ip: remove it"
              rule: "!has(self.iamRoleArnToAssume) || !has(self.targetType) || self.targetType != 'instance'"
            - message: "targetGroupARN cannot be changed: make another binding"
              rule: "has(self.targetGroupARN) ? has(oldSelf.targetGroupARN) && self.targetGroupARN == oldSelf.targetGroupARN : !has(oldSelf.targetGroupARN)"
            - message: "targetGroupName cannot be changed: make another binding"
              rule: "has(self.targetGroupName) ? has(oldSelf.targetGroupName) && self.targetGroupName == oldSelf.targetGroupName : !has(oldSelf.targetGroupName)"
          status:
            default:
              observedGeneration: -1
            description: |-
              The state of the target group and of the Service's pods, as Tidegate last
              observed them.
            properties:
              checkpoint:
                description: |-
                  A digest of the targets when they were last in sync, for Tidegate's own use.
                  A newly elected leader uses the digest to read changed target groups before
                  unchanged ones.
                type: string
              closedGates:
                description: |-
                  The number of pods that are not Ready because this binding's readiness gate
                  is still closed. The gate opens once the pod's target is healthy in the
                  target group.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              conditions:
                description: |-
                  The conditions of this resource. Ready is True when the last reconcile
                  succeeded. Reconciling is present while Tidegate is waiting or retrying, and
                  Stalled is present while a problem needs a user's action. Each kind of
                  resource also has conditions of its own.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      format: date-time
                      type: string
                    message:
                      description: An explanation of the condition's status, for people to read.
                      type: string
                    observedGeneration:
                      description: The metadata.generation of the spec on which the condition is based.
                      format: int64
                      type: integer
                    reason:
                      description: |-
                        The cause of the condition's status, as one CamelCase word such as Succeeded
                        or InvalidSpec.
                      type: string
                    status:
                      description: "Whether the condition holds: True, False or Unknown."
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: |-
                        The aspect of the resource that the condition describes, such as Ready,
                        Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ipAddressType:
                description: "The target group's IP family, as read from AWS: ipv4 or ipv6."
                enum:
                - ipv4
                - ipv6
                type: string
              observedGeneration:
                default: -1
                description: |-
                  The metadata.generation of the spec that this status describes. The value is
                  -1 until Tidegate has seen the resource.
                format: int64
                type: integer
              observedMode:
                description: The mode, Active or DryRun, in which Tidegate last handled this resource.
                enum:
                - Active
                - DryRun
                type: string
              podsWithoutGate:
                description: |-
                  The number of the Service's pods that are targets but lack the binding's
                  readiness gate. A rollout does not wait for such pods to become healthy in
                  the target group.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              podsWithoutRoom:
                description: |-
                  The number of the Service's pods that are pending because they fit on no
                  node.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              propagationDelay:
                description: |-
                  How long Tidegate assumes that the load balancer keeps sending new requests
                  to a deregistered target. The value is spec.propagationDelay, or else the
                  default for the target group's protocol.
                maxLength: 48
                pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                type: string
              retry:
                description: |-
                  The state of Tidegate's retries, present only while reconciling this
                  resource fails. Tidegate updates this field when the error changes, and
                  otherwise at most every 30 seconds.
                properties:
                  attempts:
                    description: |-
                      The number of consecutive attempts to reconcile this resource that have
                      failed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    description: |-
                      The error from the most recent failed reconcile, as of the last status
                      update.
                    type: string
                  nextAttemptTime:
                    description: |-
                      When the next attempt to reconcile was due, as of the last status update.
                      The time may be in the past, because not every attempt updates the status.
                    format: date-time
                    type: string
                required:
                - attempts
                - lastError
                - nextAttemptTime
                type: object
              targetGroupARN:
                description: The ARN of the target group, as read from AWS.
                type: string
              targetGroupProtocol:
                description: The target group's protocol, as read from AWS, such as HTTP or TCP.
                type: string
              targetType:
                description: |-
                  The target group's type, as read from AWS: ip for pod addresses, or instance
                  for nodes.
                enum:
                - ip
                - instance
                type: string
              targets:
                description: |-
                  The number of targets in each state of health, as last read from AWS. In a
                  target group that is shared with others, only this binding's targets are
                  counted.
                properties:
                  draining:
                    description: |-
                      The number of deregistered targets whose connections the load balancer is
                      still draining.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  healthy:
                    description: The number of targets that pass the load balancer's health checks.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  initial:
                    description: |-
                      The number of targets that the load balancer is still registering or
                      checking for the first time.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unhealthy:
                    description: The number of targets that AWS reports as unhealthy, unused or unavailable.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                required:
                - draining
                - healthy
                - initial
                - unhealthy
                type: object
              waitingPods:
                description: |-
                  The ten oldest pods whose readiness gate for this binding is still closed,
                  each with the reason.
                items:
                  properties:
                    message:
                      description: |-
                        An explanation of why the pod's readiness gate is closed, for people to
                        read.
                      type: string
                    name:
                      description: The name of the pod whose readiness gate is closed.
                      type: string
                    reason:
                      description: |-
                        Why the pod's readiness gate is closed, as a code from Tidegate or AWS, such
                        as ContainersNotReady or Target.NotInUse.
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
              wouldDeregister:
                description: |-
                  The targets that Tidegate would deregister if the binding were Active. This
                  field is present only in DryRun, and lists at most 50 targets.
                items:
                  type: string
                type: array
              wouldRegister:
                description: |-
                  The targets that Tidegate would register if the binding were Active. This
                  field is present only in DryRun, and lists at most 50 targets.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: TargetGroupBinding
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 63 characters, since it names a readiness gate
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations: {"argocd.argoproj.io/sync-options":"Delete=false,Prune=false","helm.sh/resource-policy":"keep","kustomize.toolkit.fluxcd.io/prune":"disabled"}
  name: healthprobepolicies.tidegate.dev
spec:
  group: tidegate.dev
  names:
    categories:
    - tidegate
    kind: HealthProbePolicy
    plural: healthprobepolicies
    shortNames:
    - hpp
    singular: healthprobepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.nodes.healthy
      name: Healthy
      type: integer
    - jsonPath: .status.nodes.unhealthy
      name: Unhealthy
      type: integer
    - jsonPath: .status.nodes.unknown
      name: Unknown
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Probes nodes, reports the results as node conditions, and may taint or replace
          broken nodes.
        properties:
          spec:
            default: {}
            description: |-
              Which nodes Tidegate probes, which checks run, and what happens to a node
              that fails a check.
            properties:
              maxUnhealthy:
                default: 20%
                description: |-
                  The number of unhealthy nodes above which the policy stops tainting and
                  replacing nodes. Write a number such as 3, or a percentage, which is taken
                  of the selected nodes and rounded up. The default is 20%.
                maxLength: 1000
                maximum: 4294967295
                minimum: 0
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must look like 3 or 20%, up to 100%
                  rule: type(self) in [int] || self.matches(r'^([0-9]{1,9}|(100|[0-9]{1,2})%)$')
              mode:
                default: Active
                description: |-
                  Whether the policy acts on nodes or only reports. Active, the default, sets
                  node conditions and applies each probe's remediation. DryRun runs the probes
                  and reports in the policy's status and events, but keeps the policy's
                  conditions and taints off the nodes.
                enum:
                - Active
                - DryRun
                type: string
              nodeSelector:
                default: {}
                description: |-
                  A label selector for the nodes to probe. The default is all nodes. Fargate
                  and virtual-kubelet nodes are never probed.
                properties:
                  matchExpressions:
                    description: |-
                      The requirements on labels that a node must all meet to be selected. The
                      node must also have any matchLabels.
                    items:
                      properties:
                        key:
                          description: The key of the node label that the requirement tests.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        operator:
                          description: |-
                            How the requirement tests the label. In needs the label to have one of the
                            listed values. NotIn needs the label to be absent or to have another value.
                            Exists needs the label to be present, and DoesNotExist needs the label to be
                            absent.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: |-
                            The label values for the operators In and NotIn, which need at least one.
                            Leave the values out for Exists and DoesNotExist.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values, and Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                        rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                    description: |-
                      The labels that a node must all have to be selected, such as {pool: web}.
                      The node must also meet any matchExpressions.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                        optional prefix such as example.com/
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              probes:
                description: |-
                  The health checks to run on each selected node, at most 16. Each probe sets
                  exactly one of component, httpGet, tcpSocket, nodeCondition, kernelLog and
                  script.
                items:
                  description: One health check, with its schedule and its remediation.
                  properties:
                    component:
                      description: |-
                        A built-in check of a node component. KubeProxy calls kube-proxy's /livez
                        endpoint, or /healthz if /livez does not exist. Kubelet calls the kubelet's
                        /healthz endpoint. ContainerRuntime lists pod sandboxes through the
                        runtime's CRI socket, and needs Tidegate's agent on the node.
                      enum:
                      - KubeProxy
                      - Kubelet
                      - ContainerRuntime
                      type: string
                    conditionType:
                      description: |-
                        The type of the node condition that Tidegate sets to True while the probe
                        fails, such as IngressUnhealthy. The type is required for httpGet and
                        tcpSocket, and cannot be one of Kubernetes' own, such as Ready.

                        A component's default is node-problem-detector's name for the condition,
                        such as KubeletUnhealthy. The default for kernelLog.builtIn is the name of
                        the rule set, except for Events. Other probes set no condition by default.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                          prefix such as example.com/
                        rule: >-
                          self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                    failureThreshold:
                      default: 3
                      description: |-
                        The number of consecutive attempts that must fail before the probe counts as
                        failing. The default is 3. A kernelLog probe ignores the threshold, and
                        fails at the first match.
                      format: int64
                      maximum: 1000
                      minimum: 1
                      type: integer
                    httpGet:
                      description: |-
                        A check that sends an HTTP GET request to the node, and passes on a status
                        from 200 to 399. Redirects are not followed. A probe with httpGet must also
                        set conditionType.
                      properties:
                        path:
                          default: /
                          description: The path of the HTTP request, such as /healthz. The default is /.
                          maxLength: 1000
                          type: string
                          x-kubernetes-validations:
                          - message: must look like /healthz, in ASCII with no spaces
                            rule: self.matches(r'^/[!-~]{0,255}$')
                        port:
                          description: The port on the node to which the HTTP request is sent.
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                        scheme:
                          description: |-
                            The protocol of the request: HTTP or HTTPS. The default is HTTP. As in the
                            kubelet's probes, the server's certificate is not verified.
                          enum:
                          - HTTP
                          - HTTPS
                          type: string
                      required:
                      - port
                      type: object
                    kernelLog:
                      description: |-
                        A check of the node's kernel log, which Tidegate's agent reads if the
                        chart's agent.kernelLog is true. A probe with a node condition, from
                        conditionType or builtIn, fails as soon as a log record matches a rule. In a
                        probe without a condition, a match only raises an event on the node.
                      properties:
                        builtIn:
                          description: |-
                            The name of a set of kernel log rules that comes with Tidegate. Every set
                            except Events is also the probe's default conditionType. Set builtIn, rules
                            or both.

                            Events reports OOM kills, hung tasks, I/O errors and similar records as
                            events. KernelDeadlock matches a hung docker task. ReadonlyFilesystem
                            matches a file system that is remounted read-only. XfsShutdown matches the
                            shutdown of an XFS file system. CperHardwareErrorFatal matches a fatal
                            hardware error. GPUFault matches NVIDIA and AMD faults after which a GPU
                            needs a reset or a repair.
                          enum:
                          - Events
                          - KernelDeadlock
                          - ReadonlyFilesystem
                          - XfsShutdown
                          - CperHardwareErrorFatal
                          - GPUFault
                          type: string
                        clearAfter:
                          description: |-
                            How long no kernel log record must match before a failing probe passes
                            again, such as 30m. By default the probe fails until the machine reboots.
                          maxLength: 48
                          type: string
                          x-kubernetes-validations:
                          - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                            rule: >-
                              self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                          - message: must be longer than 0s
                            rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                        rules:
                          description: |-
                            Your own rules for the kernel log, at most 32. The rules are tried in order,
                            before any built-in rules, and the first rule that matches a record counts.
                          items:
                            properties:
                              pattern:
                                description: |-
                                  A regular expression, in the syntax of Rust's regex crate, that may match
                                  any part of one kernel log record. Start the pattern with ^ if the probe has
                                  a remediation, because a record can quote text that a pod chose. An invalid
                                  pattern makes the whole policy Stalled.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              reason:
                                description: |-
                                  The reason that the node condition or the event gets when this rule matches,
                                  such as TaskHung.
                                maxLength: 1000
                                type: string
                                x-kubernetes-validations:
                                - message: "must look like DiskFailed: one word of letters and digits"
                                  rule: self.matches(r'^[A-Za-z][A-Za-z0-9_]{0,127}$')
                            required:
                            - pattern
                            - reason
                            type: object
                          maxItems: 32
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - message: set builtIn, rules or both
                        rule: has(self.builtIn) || (has(self.rules) && size(self.rules) > 0)
                    name:
                      description: |-
                        The name of the probe, such as kube-proxy, which must be unique in the
                        policy.
                      maxLength: 1000
                      type: string
                      x-kubernetes-validations:
                      - message: must look like kube-proxy, with at most 63 characters
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
                    nodeCondition:
                      description: |-
                        A check of a node condition that another program reports, such as the
                        kubelet's Ready condition. The check fails while the condition has one of
                        the listed statuses, and passes if the condition is absent.
                      properties:
                        statuses:
                          description: |-
                            The statuses of the node condition that count as a failure: any of "True",
                            "False" and "Unknown". Quote "True" and "False" in YAML.
                          items:
                            enum:
                            - "True"
                            - "False"
                            - Unknown
                            type: string
                          maxItems: 3
                          minItems: 1
                          type: array
                        type:
                          description: The type of the node condition to check, such as Ready.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                      required:
                      - statuses
                      - type
                      type: object
                    period:
                      default: 10s
                      description: |-
                        How often the probe runs on each node. The default is 10s and the minimum is
                        100ms.
                      maxLength: 48
                      type: string
                      x-kubernetes-validations:
                      - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                        rule: >-
                          self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      - message: must be at least 100ms
                        rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) >= duration('100ms'))"
                    port:
                      description: |-
                        The port of the health endpoint for the component KubeProxy or Kubelet. The
                        default is 10256 for KubeProxy and 10248 for Kubelet. No other kind of probe
                        may set this field.
                      format: int64
                      maximum: 65535
                      minimum: 1
                      type: integer
                    prober:
                      description: |-
                        Where the probe runs. Operator calls the node's InternalIP from the
                        operator's pod. Agent uses Tidegate's DaemonSet pod on the node, which calls
                        127.0.0.1.

                        The default is Agent for kernelLog, script and the components Kubelet and
                        ContainerRuntime, and Operator for other checks. Only Agent can run
                        kernelLog, script and ContainerRuntime, and only Operator can run
                        nodeCondition.
                      enum:
                      - Operator
                      - Agent
                      type: string
                    remediation:
                      default:
                        action: None
                        after: 5m
                      description: |-
                        What Tidegate does to a node on which the probe keeps failing. By default
                        Tidegate only reports the failure.
                      properties:
                        action:
                          default: None
                          description: |-
                            What Tidegate does to a node on which the probe keeps failing. None, the
                            default, only reports the failure. Taint adds the taint
                            tidegate.dev/unhealthy:NoSchedule until the probe passes again. Replace adds
                            that taint, then drains and removes the node once its pods have capacity
                            elsewhere. A node that no NodeGroupTemplate manages is tainted but never
                            removed.
                          enum:
                          - None
                          - Taint
                          - Replace
                          type: string
                        after:
                          default: 5m
                          description: |-
                            How long the probe must keep failing on a node before Tidegate taints or
                            replaces the node. The default is 5m.
                          maxLength: 48
                          type: string
                          x-kubernetes-validations:
                          - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                            rule: >-
                              self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      type: object
                    script:
                      description: |-
                        A check that runs a program in Tidegate's agent on the node. Exit code 0
                        passes, exit code 1 fails, and any other code gives the result Unknown. The
                        first 200 bytes of standard output become the message. Without a
                        conditionType, a failure only raises an event on the node.
                      properties:
                        args:
                          description: |-
                            The arguments to pass to the program. The arguments are passed as written,
                            without a shell. By default there are none.
                          items:
                            maxLength: 1024
                            type: string
                          maxItems: 32
                          type: array
                        file:
                          description: |-
                            The file name of the program, without a folder, such as check_ntp.sh. The
                            file must be in the agent's script folder, which the administrator fills
                            through the chart's agent.scripts.
                          maxLength: 1000
                          type: string
                          x-kubernetes-validations:
                          - message: "must look like check_ntp.sh: a file's name, without its folder"
                            rule: self.matches(r'^[A-Za-z0-9_][-A-Za-z0-9_.]{0,252}$')
                        reason:
                          description: |-
                            The reason that the node condition gets when the program fails, such as
                            NTPIsDown. If the probe has no conditionType, the event gets this reason
                            instead. The default is ProbeFailed.
                          maxLength: 1000
                          type: string
                          x-kubernetes-validations:
                          - message: "must look like DiskFailed: one word of letters and digits"
                            rule: self.matches(r'^[A-Za-z][A-Za-z0-9_]{0,127}$')
                      required:
                      - file
                      type: object
                    startupGrace:
                      default: 2m
                      description: |-
                        How long after a Node's creation Tidegate ignores the probe's failures on
                        that node. The default is 2m.
                      maxLength: 48
                      type: string
                      x-kubernetes-validations:
                      - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                        rule: >-
                          self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    successThreshold:
                      default: 1
                      description: |-
                        The number of consecutive attempts that must pass before a failing probe
                        counts as recovered. The default is 1.
                      format: int64
                      maximum: 1000
                      minimum: 1
                      type: integer
                    tcpSocket:
                      description: |-
                        A check that passes if a TCP port on the node accepts a connection. A probe
                        with tcpSocket must also set conditionType.
                      properties:
                        port:
                          description: The TCP port on the node to connect to.
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - port
                      type: object
                    timeout:
                      default: 3s
                      description: |-
                        How long one attempt of the probe may take. The default is 3s. On the agent
                        a timeout is a failure, except that a script's timeout gives the result
                        Unknown. On the operator a timeout gives Unknown, because the operator's own
                        network may be at fault.
                      maxLength: 48
                      type: string
                      x-kubernetes-validations:
                      - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                        rule: >-
                          self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      - message: must be longer than 0s
                        rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: >-
                      set exactly one of component, httpGet, tcpSocket, nodeCondition, kernelLog and
                      script
                    rule: "[has(self.component), has(self.httpGet), has(self.tcpSocket), has(self.nodeCondition), has(self.kernelLog), has(self.script)].exists_one(it, it)"
                  - message: httpGet and tcpSocket need a conditionType, such as IngressUnhealthy
                    rule: has(self.conditionType) || !(has(self.httpGet) || has(self.tcpSocket))
                  - message: "this conditionType is not for probes to write: choose another, or read it with nodeCondition"
                    rule: "!has(self.conditionType) || !(self.conditionType in [\"Ready\",\"MemoryPressure\",\"DiskPressure\",\"PIDPressure\",\"NetworkUnavailable\",\"TidegateAgent\"])"
                  - message: "port is only for the components KubeProxy and Kubelet: remove it"
                    rule: "!has(self.port) || has(self.component) && self.component in ['KubeProxy', 'Kubelet']"
                  - message: "only the agent can probe ContainerRuntime, kernelLog or script, and only the operator a nodeCondition: remove prober"
                    rule: "!has(self.prober) || !(self.prober == 'Agent' ? has(self.nodeCondition) : has(self.kernelLog) || has(self.script) || has(self.component) && self.component in ['ContainerRuntime'])"
                  - message: "a kernelLog or script probe without a condition only raises events: set conditionType, or remove the remediation"
                    rule: "!(!has(self.conditionType) && (has(self.script) || (has(self.kernelLog) && (!has(self.kernelLog.builtIn) || self.kernelLog.builtIn == 'Events')))) || !has(self.remediation) || self.remediation.action == 'None'"
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              retry:
                default:
                  initialDelay: 200ms
                  maxDelay: 30s
                description: |-
                  How soon Tidegate tries again after failing to reconcile this resource. The
                  delay starts at initialDelay, and doubles with each failure up to maxDelay.
                properties:
                  initialDelay:
                    default: 200ms
                    description: |-
                      How long Tidegate waits after the first failed reconcile before trying
                      again. The delay doubles with each further failure. The default is 200ms.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  maxDelay:
                    default: 30s
                    description: |-
                      The longest delay between attempts to reconcile, including jitter. This
                      limit also applies to initialDelay. The default is 30s.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: The results of the policy's probes, as Tidegate last observed them.
            properties:
              conditions:
                description: |-
                  The conditions of this resource. Ready is True when the last reconcile
                  succeeded. Reconciling is present while Tidegate is waiting or retrying, and
                  Stalled is present while a problem needs a user's action. Each kind of
                  resource also has conditions of its own.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      format: date-time
                      type: string
                    message:
                      description: An explanation of the condition's status, for people to read.
                      type: string
                    observedGeneration:
                      description: The metadata.generation of the spec on which the condition is based.
                      format: int64
                      type: integer
                    reason:
                      description: |-
                        The cause of the condition's status, as one CamelCase word such as Succeeded
                        or InvalidSpec.
                      type: string
                    status:
                      description: "Whether the condition holds: True, False or Unknown."
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: |-
                        The aspect of the resource that the condition describes, such as Ready,
                        Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failing:
                description: |-
                  The probes that are failing now, with one entry for each node and probe.
                  Only the 20 oldest failures are listed.
                items:
                  properties:
                    message:
                      description: Why the probe fails or has no result.
                      type: string
                    node:
                      description: The name of the node on which the probe does not pass.
                      type: string
                    probe:
                      description: The name of the probe, from spec.probes.
                      type: string
                    remediation:
                      description: |-
                        What Tidegate is doing about the node, such as "being replaced", or why the
                        probe's remediation has not been applied.
                      type: string
                    since:
                      description: When the probe began to have its present result on the node.
                      format: date-time
                      type: string
                  required:
                  - message
                  - node
                  - probe
                  - since
                  type: object
                type: array
              inconclusive:
                description: |-
                  The probes whose result is Unknown, with one entry for each node and probe.
                  Only the 5 oldest results are listed.
                items:
                  properties:
                    message:
                      description: Why the probe fails or has no result.
                      type: string
                    node:
                      description: The name of the node on which the probe does not pass.
                      type: string
                    probe:
                      description: The name of the probe, from spec.probes.
                      type: string
                    remediation:
                      description: |-
                        What Tidegate is doing about the node, such as "being replaced", or why the
                        probe's remediation has not been applied.
                      type: string
                    since:
                      description: When the probe began to have its present result on the node.
                      format: date-time
                      type: string
                  required:
                  - message
                  - node
                  - probe
                  - since
                  type: object
                type: array
              nodes:
                description: |-
                  The number of selected nodes in each state of health. Each node is counted
                  once.
                properties:
                  healthy:
                    description: |-
                      The number of nodes on which every probe passes. Probes that only raise
                      events do not count.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  muted:
                    description: |-
                      The number of nodes whose probe results are ignored. Such a node is being
                      removed, or does not pass yet and is still within a probe's startupGrace.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unhealthy:
                    description: The number of nodes on which at least one probe fails.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unknown:
                    description: |-
                      The number of nodes on which no probe fails, but at least one probe has no
                      result.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                required:
                - healthy
                - muted
                - unhealthy
                - unknown
                type: object
              observedGeneration:
                default: -1
                description: |-
                  The metadata.generation of the spec that this status describes. The value is
                  -1 until Tidegate has seen the resource.
                format: int64
                type: integer
              observedMode:
                description: The mode, Active or DryRun, in which Tidegate last handled this resource.
                enum:
                - Active
                - DryRun
                type: string
              retry:
                description: |-
                  The state of Tidegate's retries, present only while reconciling this
                  resource fails. Tidegate updates this field when the error changes, and
                  otherwise at most every 30 seconds.
                properties:
                  attempts:
                    description: |-
                      The number of consecutive attempts to reconcile this resource that have
                      failed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    description: |-
                      The error from the most recent failed reconcile, as of the last status
                      update.
                    type: string
                  nextAttemptTime:
                    description: |-
                      When the next attempt to reconcile was due, as of the last status update.
                      The time may be in the past, because not every attempt updates the status.
                    format: date-time
                    type: string
                required:
                - attempts
                - lastError
                - nextAttemptTime
                type: object
            type: object
        required:
        - spec
        title: HealthProbePolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
