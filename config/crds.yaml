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
            description: >-
              When nodes are added and removed, for every NodeGroupTemplate that names this
              policy.
            properties:
              budgets:
                description: >-
                  Limits on how many nodes may be leaving at once. The strictest entry in force
                  wins. Where no entry applies, the limit is 10%.
                items:
                  properties:
                    nodes:
                      description: "How many nodes may be leaving at once: a number, or a percentage of the policy's registered nodes, rounded up."
                      maximum: 4294967295
                      minimum: 0
                      pattern: ^([0-9]{1,9}|(100|[0-9]{1,2})%)$
                      x-kubernetes-int-or-string: true
                    reasons:
                      description: The reasons for removal that this entry limits. The default is all reasons.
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
                      description: When this entry is in force. The default is always.
                      properties:
                        cron:
                          description: "When the window opens: minute, hour, day of the month, month and day of the week, such as \"0 9 * * 1-5\"."
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: "must look like \"0 9 * * 1-5\": minute, hour, day, month and weekday"
                            rule: >-
                              self.matches(r'^\s*(@(yearly|monthly|weekly|daily|hourly)|(\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,(\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*\s+(\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,(\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*\s+(\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,(\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*\s+(\*|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/[1-9][0-9]?)?(,(\*|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/[1-9][0-9]?)?)*\s+(\*|([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat))(-([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/[1-9][0-9]?)?(,(\*|([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat))(-([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/[1-9][0-9]?)?)*)\s*$')
                        duration:
                          description: >-
                            How long the window stays open. This is elapsed time, so daylight saving
                            changes do not affect it.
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
                          description: The time zone of cron, as an IANA name such as Europe/Berlin.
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
                description: >-
                  Lets teams keep spare room on the policy's groups with CapacityBuffers, within
                  these limits. Without this field, the policy serves none.
                properties:
                  namespaces:
                    description: >-
                      The namespaces whose CapacityBuffers the policy serves. The default is all of
                      them.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    maxItems: 256
                    type: array
                  podsPerNamespace:
                    description: The most pods that all the CapacityBuffers of one namespace may keep room for.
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
                    description: >-
                      The most of each resource, such as cpu or nvidia.com/gpu, that all the
                      CapacityBuffers of one namespace may keep free.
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
                description: >-
                  Where to look for Cluster Autoscaler, in addition to kube-system under its
                  default names. While Cluster Autoscaler is running, this policy changes nothing,
                  unless runBesideClusterAutoscaler is set.
                items:
                  description: The objects that one Cluster Autoscaler renews while it runs.
                  properties:
                    leaseName:
                      default: cluster-autoscaler
                      description: The value of Cluster Autoscaler's flag --leader-elect-resource-name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    namespace:
                      default: kube-system
                      description: The value of Cluster Autoscaler's flag --namespace.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    statusConfigMapName:
                      default: cluster-autoscaler-status
                      description: >-
                        The value of Cluster Autoscaler's flag --status-config-map-name. Tidegate's
                        role must let it list and watch ConfigMaps of this name.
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
                description: How a node is emptied.
                properties:
                  blockOn:
                    default:
                      customControllers: true
                      jobs: true
                      lastReplica: true
                      localStorage: true
                      systemPods: true
                    description: >-
                      The kinds of pod that keep their node from being removed, unless they are
                      annotated as safe to evict.
                    properties:
                      customControllers:
                        default: true
                        description: >-
                          Blocks on pods whose owner is not a ReplicaSet, ReplicationController, Job or
                          StatefulSet.
                        type: boolean
                      jobs:
                        default: true
                        description: >-
                          Blocks on the pods of a Job until they finish, unless its podFailurePolicy
                          ignores disruptions. Also blocks on the pods of a gang (spec.schedulingGroup).
                        type: boolean
                      lastReplica:
                        default: true
                        description: >-
                          Blocks on a workload's only ready pod if its successor cannot start first, as
                          with a StatefulSet, unless a disruption budget allows its eviction.
                        type: boolean
                      localStorage:
                        default: true
                        description: >-
                          Blocks on pods with a hostPath volume, an emptyDir on disk, or a persistent
                          volume that is local to their node.
                        type: boolean
                      systemPods:
                        default: true
                        description: >-
                          Blocks on pods in kube-system that have no disruption budget, until they are an
                          hour old.
                        type: boolean
                    type: object
                  loadBalancerDelay:
                    default: 0s
                    description: >-
                      A fixed wait between labelling the node exclude-from-external-load-balancers
                      and the first eviction, for load balancers that no TargetGroupBinding manages.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  loadBalancerTimeout:
                    default: 6m
                    description: >-
                      How long to wait for a target to leave its load balancer and drain. The
                      default, 6m, grows to cover the target group's deregistration delay. Any other value is
                      a fixed limit, and 0s turns the wait off.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  maxPodGracePeriod:
                    description: >-
                      Caps the time that a pod gets to stop. By default each pod gets what it asks
                      for.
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
                    description: >-
                      Starts the successor of a Deployment's last ready pod first, and evicts the old
                      pod once the new one is ready.
                    type: boolean
                  timeout:
                    default: 1h
                    description: >-
                      How long evictions may be refused before the removal is called off. No eviction
                      is ever forced.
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
                    description: >-
                      The longest wait for an emptied node's volumes to be detached before its
                      machine is terminated. 0s turns the wait off.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                type: object
              headroom:
                description: Spare room to keep for pods that have yet to come.
                items:
                  description: Spare room for a number of identical pods.
                  properties:
                    name:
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
                      description: Labels that a node must have for its room to count.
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
                      description: The resources that each of the spare pods requests.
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
                      items:
                        description: A toleration, written as in a pod's spec.
                        properties:
                          effect:
                            enum:
                            - NoSchedule
                            - PreferNoSchedule
                            - NoExecute
                            type: string
                          key:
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
                            enum:
                            - Equal
                            - Exists
                            type: string
                          value:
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
                      description: When the room is kept. The default is always.
                      properties:
                        cron:
                          description: "When the window opens: minute, hour, day of the month, month and day of the week, such as \"0 9 * * 1-5\"."
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: "must look like \"0 9 * * 1-5\": minute, hour, day, month and weekday"
                            rule: >-
                              self.matches(r'^\s*(@(yearly|monthly|weekly|daily|hourly)|(\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?(,(\*|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/[1-9][0-9]?)?)*\s+(\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?(,(\*|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/[1-9][0-9]?)?)*\s+(\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?(,(\*|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/[1-9][0-9]?)?)*\s+(\*|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/[1-9][0-9]?)?(,(\*|(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(-(0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)))?)(/[1-9][0-9]?)?)*\s+(\*|([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat))(-([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/[1-9][0-9]?)?(,(\*|([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat))(-([0-7]|(?i:sun|mon|tue|wed|thu|fri|sat)))?)(/[1-9][0-9]?)?)*)\s*$')
                        duration:
                          description: >-
                            How long the window stays open. This is elapsed time, so daylight saving
                            changes do not affect it.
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
                          description: The time zone of cron, as an IANA name such as Europe/Berlin.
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
                description: >-
                  The keys of the taints which announce that the cloud is taking a node away. The
                  keys of all Active policies apply to every node.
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
                description: >-
                  Caps on all of the policy's groups together, counting nodes on order. There are
                  none by default.
                properties:
                  nodes:
                    description: The most nodes that the policy's groups may have together.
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
                    description: >-
                      The most that the policy's groups may have together of each allocatable
                      resource, such as cpu, memory or nvidia.com/gpu.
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
                description: >-
                  Active or DryRun. DryRun reports every decision in this resource's status and
                  events, and changes nothing else.
                enum:
                - Active
                - DryRun
                type: string
              refresh:
                default:
                  onDrift: false
                  readyTimeout: 10m
                description: When working nodes are replaced with new ones.
                properties:
                  maxNodeAge:
                    description: >-
                      Replaces a node at this age, or up to a tenth sooner, so that nodes of one age
                      do not expire together. By default, and with 0s, no node expires.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  onDrift:
                    default: false
                    description: >-
                      Replaces the nodes that are out of date, such as those of an older launch
                      template. They are reported either way.
                    type: boolean
                  readyTimeout:
                    default: 10m
                    description: >-
                      How long a pod that a roll has moved may take to turn ready, before the roll
                      stops. It applies until the first new node has proved itself.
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
                description: How soon a failed reconcile is tried again. The delay doubles with each failure.
                properties:
                  initialDelay:
                    default: 200ms
                    description: The delay after the first failure.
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
                    description: The longest delay between attempts, jitter included. It also caps initialDelay.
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
                description: >-
                  Lets this policy act even while Cluster Autoscaler is running. This is safe
                  only if the two manage different groups.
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
                description: When a node may be removed.
                properties:
                  delayAfterScaleUp:
                    default: 10m
                    description: >-
                      How long a group keeps its nodes after it has grown. Other groups are not held
                      up.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  enabled:
                    default: true
                    description: Whether idle and unready nodes are removed at all.
                    type: boolean
                  ignoreDaemonSetUtilization:
                    default: false
                    description: >-
                      Leaves the requests of DaemonSet pods out of a node's utilization, by
                      subtracting them from both what is requested and what is allocatable.
                    type: boolean
                  minSavingsPercent:
                    default: 15
                    description: "For replaceWithCheaper: the smallest percentage of the old nodes' price that a swap must save."
                    format: int64
                    maximum: 100
                    minimum: 0
                    type: integer
                  replaceWithCheaper:
                    default: false
                    description: >-
                      Swaps nodes for cheaper ones. This needs the cloud's prices or stated ones, not
                      estimates, and never moves pods to a group of lower priority.
                    type: boolean
                  returnToPreferred:
                    default: false
                    description: >-
                      Moves pods to a group of higher priority once that group can take them, however
                      well their present nodes are used.
                    type: boolean
                  unneededFor:
                    default: 10m
                    description: How long a ready node must stay removable before it is removed.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  unreadyFor:
                    default: 20m
                    description: How long an unready node must stay removable before it is removed.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  utilizationThresholdPercent:
                    default: 50
                    description: >-
                      A node may go when its pods request at most this share of its CPU and of its
                      memory, or of its GPUs if it has any.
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
                description: How nodes are chosen for pending pods.
                properties:
                  balanceIgnoreLabels:
                    description: >-
                      Labels in which groups may differ and still count as similar. Zone, region and
                      the clouds' node pool labels are always ignored.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  balanceSimilarGroups:
                    default: true
                    description: Keeps groups with similar nodes, such as one group per zone, at similar sizes.
                    type: boolean
                  batchWindow:
                    default: 100ms
                    description: >-
                      Planning starts once no new pending pod has arrived for this long, or at the
                      latest after 20 times this long.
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
                    description: >-
                      Pods with a priority below this value cause no scale-up, and need no room
                      elsewhere when their node is removed.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  maxProvisionTime:
                    default: 15m
                    description: How long a machine has, from its launch, to become a usable node.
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
                    description: How old a pod must be before a node is ordered for it.
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  strategy:
                    default: Cheapest
                    description: How to choose among the groups of highest priority that can take a pod.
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
                description: >-
                  Which pods are pointed to the nodes that were planned for them. The scheduler
                  may still choose another node.
                properties:
                  movedPods:
                    default: true
                    description: >-
                      Gives the successor of a pod that a drain moves a preferred node affinity for
                      its planned node. This needs the webhook.
                    type: boolean
                  waitingPods:
                    default: true
                    description: >-
                      Sets status.nominatedNodeName on a pod that waits for a new node, once that
                      node has registered. The scheduler then keeps the pod's room from other pods.
                    type: boolean
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: The part of the status that the work queue owns, and that Flux and Argo CD read.
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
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
                items:
                  properties:
                    available:
                      description: How many of the spare pods have room on existing nodes.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    coming:
                      description: How many of the spare pods will have room on nodes that are on their way.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    message:
                      description: Why no node is added for the spare pods that have no room.
                      type: string
                    name:
                      type: string
                    wanted:
                      description: "How many spare pods to keep room for: the entry's replicas, or 0 outside its window."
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
                description: >-
                  The hourly price of the policy's groups at their desired sizes. Each template's
                  status says where its prices come from.
                format: double
                type: number
              hourlySavings:
                description: >-
                  The hourly price of the nodes that are unneeded or leaving to save money, minus
                  the price of their replacements.
                format: double
                type: number
              nodes:
                description: The number of machines in each state, over all of the policy's groups.
                properties:
                  leaving:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ordered:
                    description: Machines that have been requested and have not registered as nodes yet.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ready:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  starting:
                    description: Nodes that have registered and are not usable yet.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unready:
                    description: Machines that are broken, or did not become usable nodes in time.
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
                description: >-
                  How many nodes are not being removed, by reason. The nodes' events have the
                  details.
                type: object
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes. It is -1 until the
                  operator has seen the resource.
                format: int64
                type: integer
              observedMode:
                description: The mode that the operator last acted on.
                enum:
                - Active
                - DryRun
                type: string
              paused:
                description: "What the annotation tidegate.dev/paused has stopped: removals, or all."
                type: string
              pendingPods:
                description: How many pods in the cluster are waiting for room.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              realizedHourlySavings:
                description: >-
                  The hourly price of the nodes that have been removed to save money, and that
                  the policy has not needed again.
                format: double
                type: number
              retry:
                description: >-
                  Present only while reconciling fails. Written when the error changes, otherwise
                  at most every 30 s.
                properties:
                  attempts:
                    description: How many attempts in a row have failed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    type: string
                  nextAttemptTime:
                    description: When the next attempt was due, at the time that this status was written.
                    format: date-time
                    type: string
                required:
                - attempts
                - lastError
                - nextAttemptTime
                type: object
              topReasonsToStay:
                description: The five reasons for not removing nodes that cost the most per hour.
                items:
                  properties:
                    example:
                      description: The name of one node that stays for this reason.
                      type: string
                    hourlyCost:
                      format: double
                      type: number
                    nodes:
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    reason:
                      type: string
                  required:
                  - example
                  - hourlyCost
                  - nodes
                  - reason
                  type: object
                type: array
              unplacedPods:
                description: >-
                  How many pending pods have no room and get no new node. A group in DryRun gives
                  them none.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              unrequestedHourlyCost:
                description: >-
                  The part of hourlyCost that pays for room which no pod requests, to two
                  significant digits.
                format: double
                type: number
              wouldAdd:
                additionalProperties:
                  format: int64
                  maximum: 4294967295
                  minimum: 0
                  type: integer
                description: "In DryRun: the nodes that would be added now, for up to 50 groups."
                type: object
              wouldLeaveUnplaced:
                description: "In DryRun: how many pending pods would still have no room after the nodes in wouldAdd were added."
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              wouldRemove:
                description: "In DryRun: up to 50 of the nodes that would be removed now."
                items:
                  properties:
                    node:
                      type: string
                    reason:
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
            description: Which groups of machines Tidegate may resize, and what their nodes are like.
            properties:
              atomic:
                default: false
                description: Scales each group all at once, between zero and its maximum size.
                type: boolean
              drain:
                description: Overrides the policy's drain settings of the same names.
                properties:
                  blockOn:
                    properties:
                      customControllers:
                        type: boolean
                      jobs:
                        type: boolean
                      lastReplica:
                        type: boolean
                      localStorage:
                        type: boolean
                      systemPods:
                        type: boolean
                    type: object
                  loadBalancerDelay:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  loadBalancerTimeout:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  maxPodGracePeriod:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  surge:
                    type: boolean
                  timeout:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    - message: must be longer than 0s
                      rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                  volumeDetachTimeout:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                type: object
              expectedNode:
                description: >-
                  What a new node will be like. This predicts the node and does not configure it.
                  A real node that differs is reported.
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
                    description: The node's allocatable resources, before DaemonSet pods take their share.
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
                    description: >-
                      The devices that DRA drivers publish for the node in ResourceSlices. What a
                      real node of the group has published replaces them.
                    items:
                      description: A number of identical devices that one DRA driver publishes for the node.
                      properties:
                        attributes:
                          additionalProperties:
                            description: The value of a device's attribute. Set exactly one field.
                            maxProperties: 1
                            minProperties: 1
                            properties:
                              bool:
                                type: boolean
                              int:
                                format: int64
                                type: integer
                              string:
                                type: string
                              version:
                                description: A semantic version, such as 8.0.0.
                                maxLength: 64
                                type: string
                                x-kubernetes-validations:
                                - message: must look like 8.0.0, with three numbers
                                  rule: self.matches(r'^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}([-+][-+.0-9A-Za-z]+)?$')
                            type: object
                          description: "Each device's attributes, written as in a ResourceSlice, such as type: {string: gpu}."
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
                          description: "Each device's capacities, such as memory: 80Gi."
                          maxProperties: 32
                          type: object
                        count:
                          description: How many such devices the node has.
                          format: uint8
                          maximum: 128
                          minimum: 1
                          type: integer
                        driver:
                          description: The name of the DRA driver, such as gpu.nvidia.com.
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
                    description: Taints that are removed once the node is usable. Pods need not tolerate them.
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        value:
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
                    description: Taints that stay on the node after it has started.
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        value:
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
                    description: The most volumes that the node can attach, by CSI driver.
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
                  description: What one group has in place of its template's values.
                  properties:
                    hourlyPrice:
                      description: The hourly price of one node of this group.
                      format: double
                      maximum: 1000000000
                      minimum: 0
                      type: number
                    priority:
                      description: The priority of this group in a scale-up.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                  type: object
                description: >-
                  The price and the priority of single groups, by the group's name. They beat the
                  group's tags, which beat the template's own hourlyPrice and priority.
                maxProperties: 500
                type: object
              hourlyPrice:
                description: >-
                  The hourly price of one node. It beats the cloud's price. Without either, the
                  price is estimated from the node's size.
                format: double
                maximum: 1000000000
                minimum: 0
                type: number
              launchRetry:
                default:
                  initialDelay: 30s
                  maxDelay: 10m
                description: >-
                  How long a group is not grown after it fails to launch a node. Other groups are
                  tried at once.
                properties:
                  initialDelay:
                    default: 30s
                    description: The pause after the first failed launch. It doubles with each further failure.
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
                    description: The longest pause after a failed launch. It also caps initialDelay.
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
                description: >-
                  The maximum size of each group. It defaults to the provider's maximum, and is
                  kept within the provider's bounds.
                format: int64
                maximum: 100000
                minimum: 0
                type: integer
              minSize:
                description: >-
                  The minimum size of each group. It defaults to the provider's minimum, and is
                  kept within the provider's bounds.
                format: int64
                maximum: 100000
                minimum: 0
                type: integer
              mode:
                default: Active
                description: >-
                  Active or DryRun. DryRun reports what would happen to the template's groups,
                  and changes nothing else.
                enum:
                - Active
                - DryRun
                type: string
              policyName:
                default: default
                description: The name of the AutoscalingPolicy that governs the template's groups.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                  rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
              priority:
                default: 0
                description: >-
                  The priority of the template's groups in a scale-up. A pod gets a node from a
                  group of lower priority only if no group of higher priority can take it.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              provider:
                description: Where the machines come from. Set exactly one provider.
                properties:
                  alibabaCloud:
                    description: Auto Scaling (ESS) groups.
                    properties:
                      discover:
                        description: >-
                          Discovers every group with the tags k8s.io/cluster-autoscaler/enabled and
                          k8s.io/cluster-autoscaler/CLUSTERNAME.
                        properties:
                          clusterName:
                            maxLength: 1000
                            type: string
                            x-kubernetes-validations:
                            - message: must look like prod
                              rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9_.]{0,99}$')
                          tags:
                            additionalProperties:
                              type: string
                            description: Further tags that a group must have. An empty value matches any value.
                            maxProperties: 50
                            type: object
                        required:
                        - clusterName
                        type: object
                      region:
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: must look like us-east-1 or cn-hangzhou
                          rule: self.matches(r'^[a-z]{2,4}(-[a-z0-9]{1,16}){1,4}$')
                      scalingGroupID:
                        description: The ID of a single scaling group. Set either this or discover.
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
                    description: EC2 Auto Scaling groups.
                    properties:
                      autoScalingGroup:
                        description: The name of a single Auto Scaling group. Set either this or discover.
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: "must look like workers: its name, and not its ARN"
                          rule: self.matches(r'^[ -9;-~]{1,255}$')
                      discover:
                        description: >-
                          Discovers every group with the tags k8s.io/cluster-autoscaler/enabled and
                          k8s.io/cluster-autoscaler/CLUSTERNAME.
                        properties:
                          clusterName:
                            maxLength: 1000
                            type: string
                            x-kubernetes-validations:
                            - message: must look like prod
                              rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9_.]{0,99}$')
                          tags:
                            additionalProperties:
                              type: string
                            description: Further tags that a group must have. An empty value matches any value.
                            maxProperties: 50
                            type: object
                        required:
                        - clusterName
                        type: object
                      interruptions:
                        description: >-
                          The SQS queue that gets the groups' spot warnings, scheduled maintenance, state
                          changes and termination hooks.
                        properties:
                          queue:
                            description: >-
                              The name of a standard queue in the same region and account. Several templates
                              may name the same one.
                            maxLength: 1000
                            type: string
                            x-kubernetes-validations:
                            - message: "must look like prod-interruptions: its name, and not its URL"
                              rule: self.matches(r'^[-A-Za-z0-9_]{1,80}$')
                          rebalanceRecommendations:
                            default: false
                            description: Also replaces a node for which AWS only recommends a rebalance.
                            type: boolean
                        required:
                        - queue
                        type: object
                      region:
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
                    description: "Cluster API groups: one by name, or all that match and carry a max-size annotation."
                    properties:
                      clusterName:
                        description: >-
                          Discovers only the groups of this Cluster. The default is the Cluster that the
                          nodes belong to.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                          rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      kind:
                        description: >-
                          The kind of group. The default is MachineDeployment if name is set, and
                          otherwise every kind.
                        enum:
                        - MachineDeployment
                        - MachineSet
                        - MachinePool
                        type: string
                      kubeconfigSecretName:
                        description: >-
                          The name of a Secret in the operator's namespace with the kubeconfig of the
                          management cluster, under the key value or kubeconfig. Without one, the groups are
                          in the cluster that the operator runs in.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                      name:
                        description: The name of a single group. Leave it out to discover groups.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                      namespace:
                        description: >-
                          The namespace of the groups. If it is not set, discovery searches every
                          namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                      selector:
                        description: Discovers only the groups with these labels.
                        properties:
                          matchLabels:
                            additionalProperties:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                                rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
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
                    description: A server of Cluster Autoscaler's externalgrpc protocol.
                    properties:
                      address:
                        description: >-
                          The server's host and port. With TLS, the server's certificate must name that
                          host.
                        maxLength: 1000
                        type: string
                        x-kubernetes-validations:
                        - message: must look like provider.kube-system:8086
                          rule: >-
                            self.matches(r'^([A-Za-z0-9][-A-Za-z0-9.]{0,252}|\[[0-9A-Fa-f:.]{2,45}\]):[0-9]{1,5}$')
                      nodeGroup:
                        description: The ID of a single node group. The default is every group that the server has.
                        maxLength: 512
                        minLength: 1
                        type: string
                      resizeTimeout:
                        default: 2m
                        description: >-
                          How long a call that resizes a group may take. Some providers answer only once
                          the machines exist.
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
                        description: How long a call that only reads may take.
                        maxLength: 48
                        type: string
                        x-kubernetes-validations:
                        - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                          rule: >-
                            self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                        - message: must be longer than 0s
                          rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                      tlsSecretName:
                        description: >-
                          The name of a Secret in the operator's namespace with tls.crt, tls.key and
                          ca.crt. Without one, the connection is not encrypted.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                          rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                    required:
                    - address
                    type: object
                  simulated:
                    description: >-
                      Machines that exist only as Node objects, for demos and tests. Their pods run
                      nothing.
                    properties:
                      bootTime:
                        default: 2s
                        description: The time from a machine's launch until its node registers.
                        maxLength: 48
                        type: string
                        x-kubernetes-validations:
                        - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                          rule: >-
                            self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      image:
                        description: >-
                          Stands for a launch template. A machine is out of date once this differs from
                          what it was launched with.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: a value must be up to 63 letters, digits, '-', '_' or '.'
                          rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                      neverJoin:
                        description: >-
                          The machines that never register as nodes, by their position in launch order,
                          counting from 1.
                        items:
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        maxItems: 64
                        type: array
                      node:
                        description: >-
                          What the simulated nodes are really like, where they should differ from
                          expectedNode.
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
                            description: The node's allocatable resources, before DaemonSet pods take their share.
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
                            description: >-
                              The devices that DRA drivers publish for the node in ResourceSlices. What a
                              real node of the group has published replaces them.
                            items:
                              description: A number of identical devices that one DRA driver publishes for the node.
                              properties:
                                attributes:
                                  additionalProperties:
                                    description: The value of a device's attribute. Set exactly one field.
                                    maxProperties: 1
                                    minProperties: 1
                                    properties:
                                      bool:
                                        type: boolean
                                      int:
                                        format: int64
                                        type: integer
                                      string:
                                        type: string
                                      version:
                                        description: A semantic version, such as 8.0.0.
                                        maxLength: 64
                                        type: string
                                        x-kubernetes-validations:
                                        - message: must look like 8.0.0, with three numbers
                                          rule: self.matches(r'^(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}([-+][-+.0-9A-Za-z]+)?$')
                                    type: object
                                  description: "Each device's attributes, written as in a ResourceSlice, such as type: {string: gpu}."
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
                                  description: "Each device's capacities, such as memory: 80Gi."
                                  maxProperties: 32
                                  type: object
                                count:
                                  description: How many such devices the node has.
                                  format: uint8
                                  maximum: 128
                                  minimum: 1
                                  type: integer
                                driver:
                                  description: The name of the DRA driver, such as gpu.nvidia.com.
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
                            description: Taints that are removed once the node is usable. Pods need not tolerate them.
                            items:
                              properties:
                                effect:
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  maxLength: 317
                                  type: string
                                  x-kubernetes-validations:
                                  - message: >-
                                      must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                                      prefix such as example.com/
                                    rule: >-
                                      self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                value:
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
                            description: Taints that stay on the node after it has started.
                            items:
                              properties:
                                effect:
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  maxLength: 317
                                  type: string
                                  x-kubernetes-validations:
                                  - message: >-
                                      must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                                      prefix such as example.com/
                                    rule: >-
                                      self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                                value:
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
                            description: The most volumes that the node can attach, by CSI driver.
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
                        description: >-
                          How long a new node keeps its startup taints and hides its GPUs and other
                          extended resources.
                        maxLength: 48
                        type: string
                        x-kubernetes-validations:
                        - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                          rule: >-
                            self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      stock:
                        description: >-
                          The most machines that can exist at once. Launches beyond it fail as out of
                          stock.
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
                description: Overrides the policy's refresh settings of the same names.
                properties:
                  maxNodeAge:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  onDrift:
                    type: boolean
                  readyTimeout:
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
                description: How soon a failed reconcile is tried again. The delay doubles with each failure.
                properties:
                  initialDelay:
                    default: 200ms
                    description: The delay after the first failure.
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
                    description: The longest delay between attempts, jitter included. It also caps initialDelay.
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
                description: Overrides the policy's scaleDown settings of the same names.
                properties:
                  delayAfterScaleUp:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  enabled:
                    type: boolean
                  ignoreDaemonSetUtilization:
                    type: boolean
                  minSavingsPercent:
                    format: int64
                    maximum: 100
                    minimum: 0
                    type: integer
                  replaceWithCheaper:
                    type: boolean
                  returnToPreferred:
                    type: boolean
                  unneededFor:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  unreadyFor:
                    maxLength: 48
                    type: string
                    x-kubernetes-validations:
                    - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                      rule: >-
                        self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                  utilizationThresholdPercent:
                    format: int64
                    maximum: 100
                    minimum: 0
                    type: integer
                type: object
              scaleUp:
                description: Overrides the policy's scaleUp settings of the same names.
                properties:
                  maxProvisionTime:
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
            description: The part of the status that the work queue owns, and that Flux and Argo CD read.
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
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
                description: The status of each group, for the first 50 groups by name.
                items:
                  properties:
                    currency:
                      description: The currency of the cloud's prices.
                      type: string
                    expectedNode:
                      description: >-
                        What a new node is expected to be like. Each map or list holds at most 64
                        entries.
                      properties:
                        allocatable:
                          additionalProperties:
                            properties:
                              source:
                                description: >-
                                  Where the value comes from. Learned means that it was measured on a real node
                                  of the group.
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
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          type: object
                        available:
                          additionalProperties:
                            type: string
                          description: The resources that a new node has left for other pods, after its DaemonSet pods.
                          type: object
                        daemonSets:
                          description: The DaemonSets whose pods will run on a new node.
                          items:
                            type: string
                          type: array
                        devices:
                          additionalProperties:
                            properties:
                              source:
                                description: >-
                                  Where the value comes from. Learned means that it was measured on a real node
                                  of the group.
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
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          description: How many devices a new node will publish in ResourceSlices, by DRA driver.
                          type: object
                        labels:
                          additionalProperties:
                            properties:
                              source:
                                description: >-
                                  Where the value comes from. Learned means that it was measured on a real node
                                  of the group.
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
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          type: object
                        taints:
                          items:
                            properties:
                              source:
                                description: >-
                                  Where the value comes from. Learned means that it was measured on a real node
                                  of the group.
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
                                description: >-
                                  Where the value comes from. Learned means that it was measured on a real node
                                  of the group.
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
                                type: string
                            required:
                            - source
                            - value
                            type: object
                          description: The most volumes that a new node can attach, by CSI driver.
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
                      description: The sum of the hourly prices of the machines that the group is asked to keep.
                      format: double
                      type: number
                    hourlyPrice:
                      description: The hourly price of the group's next node.
                      format: double
                      type: number
                    launchBackoff:
                      description: Present while the group is not grown because a launch failed.
                      properties:
                        failures:
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        message:
                          type: string
                        until:
                          format: date-time
                          type: string
                      required:
                      - failures
                      - message
                      - until
                      type: object
                    maxSize:
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    minSize:
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    name:
                      type: string
                    nodes:
                      description: The number of machines in each state. Each machine is counted once.
                      properties:
                        leaving:
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        ordered:
                          description: Machines that have been requested and have not registered as nodes yet.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        ready:
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        starting:
                          description: Nodes that have registered and are not usable yet.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        unready:
                          description: Machines that are broken, or did not become usable nodes in time.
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
                      description: "What the cloud's price is for: the purchase option, the instance types and the zones."
                      type: string
                    priceNote:
                      description: Why the price is estimated or may be out of date.
                      type: string
                    priceSource:
                      description: >-
                        Where the price comes from. LastKnown is an earlier price of the cloud's, which
                        has not been read again.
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
                      description: The group's priority in a scale-up.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    problems:
                      description: What is wrong with the group, at most 10 items.
                      items:
                        type: string
                      type: array
                    roll:
                      description: Present while some of the group's nodes are out of date or have expired.
                      properties:
                        causes:
                          description: Why nodes are outdated, for the five most common causes.
                          items:
                            properties:
                              cause:
                                type: string
                              count:
                                format: int64
                                maximum: 4294967295
                                minimum: 0
                                type: integer
                              nodes:
                                description: The names of the first 20 nodes with this cause.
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
                          description: What keeps further nodes from being replaced.
                          type: string
                        leaving:
                          description: How many of the outdated nodes are being removed.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        outdated:
                          description: How many nodes are out of date or have expired.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        stage:
                          description: "Off: the settings replace none of the nodes. Trial: one node is replaced at a time. Rolling: a new node has proved itself. Stopped: a new node has failed."
                          enum:
                          - "Off"
                          - Rolling
                          - Trial
                          - Stopped
                          type: string
                        upToDate:
                          description: How many nodes need no replacement.
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        waitingFor:
                          description: What the trial of a new node is waiting for.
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
                            description: >-
                              Where the value comes from. Learned means that it was measured on a real node
                              of the group.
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
                            type: string
                        required:
                        - source
                        - value
                        type: object
                      description: The value and source of each per-node setting in force.
                      type: object
                    size:
                      description: "The group's desired size: how many machines the provider is asked to keep."
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    swapsPausedUntil:
                      description: >-
                        The group's nodes are not swapped for cheaper ones before this time, because
                        the last swap needed more nodes than planned.
                      format: date-time
                      type: string
                    wouldAdd:
                      description: "In DryRun: how many nodes would be added now."
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    wouldRemove:
                      description: "In DryRun: how many nodes would be removed now."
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
                description: The sum of the hourly costs of the template's groups.
                format: double
                type: number
              nodes:
                description: The number of machines in each state, over all of the template's groups.
                properties:
                  leaving:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ordered:
                    description: Machines that have been requested and have not registered as nodes yet.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ready:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  starting:
                    description: Nodes that have registered and are not usable yet.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unready:
                    description: Machines that are broken, or did not become usable nodes in time.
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
                description: >-
                  The generation of the spec that this status describes. It is -1 until the
                  operator has seen the resource.
                format: int64
                type: integer
              observedMode:
                description: The mode that the operator last acted on.
                enum:
                - Active
                - DryRun
                type: string
              retry:
                description: >-
                  Present only while reconciling fails. Written when the error changes, otherwise
                  at most every 30 s.
                properties:
                  attempts:
                    description: How many attempts in a row have failed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    type: string
                  nextAttemptTime:
                    description: When the next attempt was due, at the time that this status was written.
                    format: date-time
                    type: string
                required:
                - attempts
                - lastError
                - nextAttemptTime
                type: object
              size:
                description: The sum of the desired sizes of the template's groups.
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
            description: Keeps a Service's pods or nodes registered in a target group that exists.
            properties:
              assumeRoleExternalId:
                description: The external ID to send when assuming iamRoleArnToAssume.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: must look like a-shared-word, with no spaces
                  rule: self.matches(r'^[A-Za-z0-9_+=,.@:/-]{2,1000}$')
              deletionPolicy:
                default: Deregister
                description: What deleting the binding does to its targets and its security group rules.
                enum:
                - Deregister
                - Keep
                type: string
              deletionTimeout:
                default: 10m
                description: >-
                  How long deleting the binding keeps trying to deregister its targets, before it
                  gives up with a warning.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
              healthPollInterval:
                default: 2s
                description: >-
                  How often target health is read while a readiness gate or a node's removal
                  waits for a target.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                - message: must be at least 100ms
                  rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) >= duration('100ms'))"
              iamRoleArnToAssume:
                description: >-
                  An IAM role to assume in the load balancer's account. The administrator's
                  access rules must allow it.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: must look like arn:aws:iam::123456789012:role/name
                  rule: self.matches(r'^arn:[a-z-]{1,20}:iam::[0-9]{12}:role/[!-~]{1,576}$')
              ipAddressType:
                description: >-
                  The address family of the targets. It is read from the target group, and must
                  match it if set.
                enum:
                - ipv4
                - ipv6
                type: string
              mode:
                default: Active
                description: >-
                  Active or DryRun. DryRun reports which targets would be registered and
                  deregistered, and changes nothing else.
                enum:
                - Active
                - DryRun
                type: string
              multiClusterTargetGroup:
                default: false
                description: >-
                  Set this if other clusters or tools register targets in the same group. The
                  binding then deregisters only its own targets.
                type: boolean
              networking:
                description: >-
                  Rules to add to the targets' security groups, so that the load balancer reaches
                  them.
                properties:
                  ingress:
                    default: []
                    items:
                      properties:
                        from:
                          items:
                            properties:
                              ipBlock:
                                properties:
                                  cidr:
                                    format: cidr
                                    maxLength: 49
                                    type: string
                                required:
                                - cidr
                                type: object
                              securityGroup:
                                properties:
                                  groupID:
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
                          description: The ports to open. The default is every TCP port.
                          items:
                            properties:
                              port:
                                description: >-
                                  A port number or, for ip targets, the name of a container port. The default is
                                  every port.
                                maximum: 65535
                                minimum: 1
                                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                                x-kubernetes-int-or-string: true
                              protocol:
                                default: TCP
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
                description: "For targetType instance: selects the nodes to register. The default is all nodes."
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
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
                description: >-
                  How long the load balancer may still send new requests to a target that has
                  been deregistered. The default is 15s for an HTTP or HTTPS target group, and 2m for
                  any other. The webhook gives new pods a preStop sleep that outlasts it, unless it
                  is 0s.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
              resyncInterval:
                default: 1m
                description: >-
                  How often the target group is read while nothing is changing, to repair changes
                  made by others.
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
                description: How soon a failed reconcile is tried again. The delay doubles with each failure.
                properties:
                  initialDelay:
                    default: 200ms
                    description: The delay after the first failure.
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
                    description: The longest delay between attempts, jitter included. It also caps initialDelay.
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
                description: A Service in the binding's namespace.
                properties:
                  name:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: "must be a Kubernetes name: lower-case letters, digits, '-' and '.'"
                      rule: self.matches(r'^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$')
                  port:
                    description: The number or name of one of the Service's ports.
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
                description: >-
                  How long old healthy targets stay registered while none of the desired targets
                  is healthy yet.
                maxLength: 48
                type: string
                x-kubernetes-validations:
                - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                  rule: >-
                    self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
              targetGroupARN:
                description: >-
                  The ARN of the target group. It takes precedence over targetGroupName, and
                  cannot be changed.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: >-
                    must look like
                    arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web/0123456789abcdef
                  rule: >-
                    self.matches(r'^arn:[a-z-]{1,20}:elasticloadbalancing:[a-z0-9-]{1,30}:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,32}$')
              targetGroupName:
                description: The name of the target group, in the operator's region. It cannot be changed.
                maxLength: 1000
                type: string
                x-kubernetes-validations:
                - message: must look like web-1, with at most 32 characters
                  rule: self.matches(r'^[A-Za-z0-9-]{1,32}$')
              targetGroupProtocol:
                description: >-
                  The protocol of the target group. It is read from the target group, and must
                  match it if set.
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
                description: "What is registered: ip for pod addresses, or instance for nodes and a node port. It is read from the target group, and must match it if set."
                enum:
                - ip
                - instance
                type: string
              vpcID:
                description: >-
                  The VPC of the target group. It is read from the target group, and must match
                  it if set.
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
            description: The part of the status that the work queue owns, and that Flux and Argo CD read.
            properties:
              checkpoint:
                description: >-
                  A digest of the targets when they were last in sync. A new leader uses it to
                  read unchanged target groups last.
                type: string
              closedGates:
                description: How many pods wait for this binding to open their readiness gate.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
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
                enum:
                - ipv4
                - ipv6
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes. It is -1 until the
                  operator has seen the resource.
                format: int64
                type: integer
              observedMode:
                description: The mode that the operator last acted on.
                enum:
                - Active
                - DryRun
                type: string
              podsWithoutGate:
                description: >-
                  How many of the Service's pods are targets but have no readiness gate. A
                  rollout does not wait for such pods to become healthy.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              podsWithoutRoom:
                description: How many of the Service's pods fit on no node.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              propagationDelay:
                description: "The propagation delay in force: the spec's, or else the default for the target group's protocol."
                maxLength: 48
                pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                type: string
              retry:
                description: >-
                  Present only while reconciling fails. Written when the error changes, otherwise
                  at most every 30 s.
                properties:
                  attempts:
                    description: How many attempts in a row have failed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    type: string
                  nextAttemptTime:
                    description: When the next attempt was due, at the time that this status was written.
                    format: date-time
                    type: string
                required:
                - attempts
                - lastError
                - nextAttemptTime
                type: object
              targetGroupARN:
                type: string
              targetGroupProtocol:
                type: string
              targetType:
                enum:
                - ip
                - instance
                type: string
              targets:
                description: >-
                  The number of targets in each state, as last read. In a shared target group,
                  only this binding's targets are counted.
                properties:
                  draining:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  healthy:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  initial:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unhealthy:
                    description: The number of targets that are unhealthy, unused or unavailable.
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
                description: The ten oldest pods that wait for this binding to open their readiness gate.
                items:
                  properties:
                    message:
                      type: string
                    name:
                      type: string
                    reason:
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
              wouldDeregister:
                description: "In DryRun: the first 50 targets that would be deregistered."
                items:
                  type: string
                type: array
              wouldRegister:
                description: "In DryRun: the first 50 targets that would be registered."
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
            description: Which nodes are probed, and what is done about those that fail.
            properties:
              maxUnhealthy:
                default: 20%
                description: >-
                  While more nodes than this are unhealthy, none is tainted or replaced. A
                  number, or a percentage of the selected nodes, rounded up.
                maxLength: 1000
                maximum: 4294967295
                minimum: 0
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must look like 3 or 20%, up to 100%
                  rule: type(self) in [int] || self.matches(r'^([0-9]{1,9}|(100|[0-9]{1,2})%)$')
              mode:
                default: Active
                description: >-
                  Active or DryRun. DryRun runs the probes and reports in this resource's status
                  and events, but puts no condition or taint on a node.
                enum:
                - Active
                - DryRun
                type: string
              nodeSelector:
                default: {}
                description: >-
                  Selects the nodes to probe. The default is all nodes. Fargate and
                  virtual-kubelet nodes are always left out.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional
                              prefix such as example.com/
                            rule: >-
                              self.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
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
                items:
                  properties:
                    component:
                      enum:
                      - KubeProxy
                      - Kubelet
                      - ContainerRuntime
                      type: string
                    conditionType:
                      description: >-
                        The node condition that is True while the probe fails. For a component and for
                        built-in kernel log rules, the default is node-problem-detector's name for the
                        condition.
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
                      description: How many attempts in a row must fail before the probe counts as failing.
                      format: int64
                      maximum: 1000
                      minimum: 1
                      type: integer
                    httpGet:
                      description: >-
                        An HTTP check, which passes on a status from 200 to 399. Redirects are not
                        followed.
                      properties:
                        path:
                          default: /
                          maxLength: 1000
                          type: string
                          x-kubernetes-validations:
                          - message: must look like /healthz, in ASCII with no spaces
                            rule: self.matches(r'^/[!-~]{0,255}$')
                        port:
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                        scheme:
                          description: >-
                            HTTP or HTTPS. The default is HTTP. As in the kubelet's probes, the server's
                            certificate is not checked.
                          enum:
                          - HTTP
                          - HTTPS
                          type: string
                      required:
                      - port
                      type: object
                    kernelLog:
                      description: >-
                        A check of the kernel's log, which the agent reads. With a condition, the probe
                        fails once a record matches. Without one, each match is an event on the node.
                      properties:
                        builtIn:
                          description: >-
                            A set of rules that comes with Tidegate. Each set but Events also sets the
                            default conditionType, which is the set's name.
                          enum:
                          - Events
                          - KernelDeadlock
                          - ReadonlyFilesystem
                          - XfsShutdown
                          - CperHardwareErrorFatal
                          - GPUFault
                          type: string
                        clearAfter:
                          description: >-
                            The probe passes again once no record has matched for this long. By default it
                            fails until the machine reboots.
                          maxLength: 48
                          type: string
                          x-kubernetes-validations:
                          - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                            rule: >-
                              self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                          - message: must be longer than 0s
                            rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) > duration('0s'))"
                        rules:
                          description: Rules of your own. They are tried in order, before the built-in ones.
                          items:
                            properties:
                              pattern:
                                description: >-
                                  A regular expression, which may match any part of one record's text. Start it
                                  with ^ if a remediation follows, because records can quote text that pods choose.
                                maxLength: 1024
                                minLength: 1
                                type: string
                              reason:
                                description: The reason of the condition or the event.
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
                      maxLength: 1000
                      type: string
                      x-kubernetes-validations:
                      - message: must look like kube-proxy, with at most 63 characters
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
                    nodeCondition:
                      description: >-
                        A check of a node condition that another program reports. It fails while the
                        condition has one of the listed statuses.
                      properties:
                        statuses:
                          description: >-
                            The statuses of the condition that count as a failure. Quote "True" and "False"
                            in YAML.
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
                      maxLength: 48
                      type: string
                      x-kubernetes-validations:
                      - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                        rule: >-
                          self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      - message: must be at least 100ms
                        rule: "!(self.matches(r'^(0|([0-9]{1,5}(\\.[0-9]{1,9})?h|[0-9]{1,7}(\\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')) || (duration(self) >= duration('100ms'))"
                    port:
                      description: >-
                        The port of the component's health endpoint. The default is 10256 for KubeProxy
                        and 10248 for Kubelet.
                      format: int64
                      maximum: 65535
                      minimum: 1
                      type: integer
                    prober:
                      description: >-
                        Who runs the probe. The operator calls the node's InternalIP, and the agent
                        calls the node's loopback address. The default is Agent for kernelLog, script and
                        the components Kubelet and ContainerRuntime, and otherwise Operator.
                      enum:
                      - Operator
                      - Agent
                      type: string
                    remediation:
                      default:
                        action: None
                        after: 5m
                      description: What is done to a node on which the probe keeps failing.
                      properties:
                        action:
                          default: None
                          description: >-
                            None, Taint or Replace. Taint keeps new pods away until the node recovers.
                            Replace also removes the node, once its pods have room elsewhere.
                          enum:
                          - None
                          - Taint
                          - Replace
                          type: string
                        after:
                          default: 5m
                          description: How long the probe must have been failing before the action is taken.
                          maxLength: 48
                          type: string
                          x-kubernetes-validations:
                          - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                            rule: >-
                              self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                      type: object
                    script:
                      description: >-
                        A check that runs a program in the agent. Exit code 0 passes, 1 fails, and any
                        other gives Unknown. The program's output becomes the message.
                      properties:
                        args:
                          description: The program's arguments. No shell reads them.
                          items:
                            maxLength: 1024
                            type: string
                          maxItems: 32
                          type: array
                        file:
                          description: The name of a file in the agent's script folder, which the administrator fills.
                          maxLength: 1000
                          type: string
                          x-kubernetes-validations:
                          - message: "must look like check_ntp.sh: a file's name, without its folder"
                            rule: self.matches(r'^[A-Za-z0-9_][-A-Za-z0-9_.]{0,252}$')
                        reason:
                          description: >-
                            The reason of the condition, or of the event if there is no conditionType, when
                            the program fails. The default is ProbeFailed.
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
                      description: The probe's failures are ignored while the node is younger than this.
                      maxLength: 48
                      type: string
                      x-kubernetes-validations:
                      - message: write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h
                        rule: >-
                          self.matches(r'^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$')
                    successThreshold:
                      default: 1
                      description: How many attempts in a row must pass before a failing probe counts as recovered.
                      format: int64
                      maximum: 1000
                      minimum: 1
                      type: integer
                    tcpSocket:
                      description: A TCP check, which passes if the port accepts a connection.
                      properties:
                        port:
                          format: int64
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - port
                      type: object
                    timeout:
                      default: 3s
                      description: >-
                        How long to wait for an answer. The agent counts a timeout as a failure, except
                        a script's, which is Unknown. The operator counts it as Unknown, because its own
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
                description: How soon a failed reconcile is tried again. The delay doubles with each failure.
                properties:
                  initialDelay:
                    default: 200ms
                    description: The delay after the first failure.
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
                    description: The longest delay between attempts, jitter included. It also caps initialDelay.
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
            description: The part of the status that the work queue owns, and that Flux and Argo CD read.
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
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
                description: The 20 oldest probe failures.
                items:
                  properties:
                    message:
                      type: string
                    node:
                      type: string
                    probe:
                      type: string
                    remediation:
                      description: What is being done about the node, or why nothing is.
                      type: string
                    since:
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
                description: The 5 oldest probe results that are Unknown.
                items:
                  properties:
                    message:
                      type: string
                    node:
                      type: string
                    probe:
                      type: string
                    remediation:
                      description: What is being done about the node, or why nothing is.
                      type: string
                    since:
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
                description: The number of selected nodes in each state. Each node is counted once.
                properties:
                  healthy:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  muted:
                    description: >-
                      Nodes that are being removed, or that do not pass yet and are within
                      startupGrace.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unhealthy:
                    description: Nodes on which a probe fails.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unknown:
                    description: Nodes on which no probe fails, but some probe has no result.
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
                description: >-
                  The generation of the spec that this status describes. It is -1 until the
                  operator has seen the resource.
                format: int64
                type: integer
              observedMode:
                description: The mode that the operator last acted on.
                enum:
                - Active
                - DryRun
                type: string
              retry:
                description: >-
                  Present only while reconciling fails. Written when the error changes, otherwise
                  at most every 30 s.
                properties:
                  attempts:
                    description: How many attempts in a row have failed.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    type: string
                  nextAttemptTime:
                    description: When the next attempt was due, at the time that this status was written.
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
