---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalingpolicies.tidegate.dev
spec:
  group: tidegate.dev
  names:
    categories:
    - tidegate
    kind: AutoscalingPolicy
    plural: autoscalingpolicies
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
                  How many nodes may be leaving at once. The strictest entry wins; where none
                  applies, 10%.
                items:
                  properties:
                    nodes:
                      description: A number of nodes, or a percentage of the policy's registered nodes, rounded up.
                      maximum: 4294967295
                      minimum: 0
                      pattern: ^([0-9]{1,9}|(100|[0-9]{1,2})%)$
                      x-kubernetes-int-or-string: true
                    reasons:
                      description: The removals that this entry limits; all of them by default.
                      items:
                        enum:
                        - Empty
                        - Underutilized
                        - Unhealthy
                        type: string
                      type: array
                  required:
                  - nodes
                  type: object
                maxItems: 32
                type: array
              drain:
                default:
                  blockOn:
                    customControllers: true
                    localStorage: true
                    systemPods: true
                  timeout: 1h
                description: How a node is emptied.
                properties:
                  blockOn:
                    default:
                      customControllers: true
                      localStorage: true
                      systemPods: true
                    description: Kinds of pod that keep their node, unless they are annotated as safe to evict.
                    properties:
                      customControllers:
                        default: true
                        description: Pods whose owner is not a ReplicaSet, ReplicationController, Job or StatefulSet.
                        type: boolean
                      localStorage:
                        default: true
                        description: Pods with a hostPath volume or an emptyDir on disk.
                        type: boolean
                      systemPods:
                        default: true
                        description: Pods in kube-system that have no disruption budget, until they are an hour old.
                        type: boolean
                    type: object
                  maxPodGracePeriod:
                    description: >-
                      Caps the time that a pod gets to stop. By default each pod gets what it asks
                      for.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                  timeout:
                    default: 1h
                    description: >-
                      How long evictions may be refused before the removal is called off. No eviction
                      is ever forced.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                type: object
              limits:
                default: {}
                description: >-
                  Caps on all of the policy's groups together, counting nodes on order. There are
                  none by default.
                properties:
                  nodes:
                    description: The most nodes.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  resources:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                      x-kubernetes-int-or-string: true
                    description: The most of each allocatable resource, such as cpu, memory or nvidia.com/gpu.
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
              mode:
                default: Active
                description: >-
                  DryRun reports every decision in this resource's status and events, and changes
                  nothing else.
                enum:
                - Active
                - DryRun
                type: string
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
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                  maxDelay:
                    default: 30s
                    description: The longest delay, jitter included. It also caps initialDelay.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                type: object
              runBesideClusterAutoscaler:
                default: false
                description: >-
                  Acts even while Cluster Autoscaler holds its Lease. Safe only if the two manage
                  different groups.
                type: boolean
              scaleDown:
                default:
                  delayAfterScaleUp: 10m
                  enabled: true
                  ignoreDaemonSetUtilization: false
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
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                  enabled:
                    default: true
                    description: Whether idle and unready nodes are removed at all.
                    type: boolean
                  ignoreDaemonSetUtilization:
                    default: false
                    description: Leaves what DaemonSet pods request out of both sides of that share.
                    type: boolean
                  unneededFor:
                    default: 10m
                    description: How long a ready node must stay removable before it is removed.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                  unreadyFor:
                    default: 20m
                    description: How long an unready node must stay removable before it is removed.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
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
                      Labels in which similar groups may differ, beyond zone, region and the clouds'
                      pool names.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  balanceSimilarGroups:
                    default: true
                    description: Keeps groups of like nodes, such as one per zone, at like sizes.
                    type: boolean
                  batchWindow:
                    default: 100ms
                    description: >-
                      Planning starts once pending pods stop arriving for this long, or after 20 such
                      windows.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be at most 1m; to make pods wait longer, set newPodDelay
                      rule: duration(self) <= duration('1m')
                  expendableBelowPriority:
                    default: -10
                    description: >-
                      Pods of a lower priority get no node, and need no room elsewhere when theirs
                      goes.
                    format: int32
                    type: integer
                  maxProvisionTime:
                    default: 15m
                    description: How long a machine has, from its launch, to become a usable node.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                  newPodDelay:
                    default: 0s
                    description: How old a pod must be before a node is ordered for it.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                  strategy:
                    default: Cheapest
                    description: How to choose among the groups of highest priority that can take a pod.
                    enum:
                    - Cheapest
                    - LeastWaste
                    - FewestNodes
                    type: string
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
              nodes:
                description: The machines of all the policy's groups.
                properties:
                  leaving:
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  ordered:
                    description: Asked for, and not yet registered as a node.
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
                    description: Registered, and not yet usable.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  unready:
                    description: Broken, or not usable in time.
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
                description: How many nodes stay, for each reason. Their events have the details.
                type: object
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes; -1 until the operator
                  has seen it.
                format: int64
                type: integer
              pendingPods:
                description: Pods in the cluster that wait for room.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              retry:
                description: >-
                  Present only while reconciling fails. Written when the error changes, otherwise
                  at most every 30 s.
                properties:
                  attempts:
                    description: Failures in a row.
                    format: int64
                    maximum: 4294967295
                    minimum: 0
                    type: integer
                  lastError:
                    type: string
                  nextAttemptTime:
                    description: When the attempt after those was due.
                    format: date-time
                    type: string
                required:
                - attempts
                - lastError
                - nextAttemptTime
                type: object
              unplacedPods:
                description: Pending pods for which no room exists or can be ordered. Their events say why.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              wouldAdd:
                additionalProperties:
                  format: int64
                  maximum: 4294967295
                  minimum: 0
                  type: integer
                description: "In DryRun: the nodes that would be added now, for up to 50 groups."
                type: object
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
