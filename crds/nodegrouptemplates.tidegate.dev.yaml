---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodegrouptemplates.tidegate.dev
spec:
  group: tidegate.dev
  names:
    categories:
    - tidegate
    kind: NodeGroupTemplate
    plural: nodegrouptemplates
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
              drain:
                description: Overrides the policy's drain settings of the same names.
                properties:
                  blockOn:
                    properties:
                      customControllers:
                        type: boolean
                      localStorage:
                        type: boolean
                      systemPods:
                        type: boolean
                    type: object
                  maxPodGracePeriod:
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                  timeout:
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                type: object
              expectedNode:
                description: "What a new node will be like. It predicts and does not configure: a real node that differs is reported."
                properties:
                  allocatable:
                    additionalProperties:
                      maxLength: 64
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                      x-kubernetes-int-or-string: true
                    description: What the node offers to pods, DaemonSets included.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: >-
                        each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                        optional prefix such as example.com/
                      rule: >-
                        self.all(key,
                        key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                  labels:
                    additionalProperties:
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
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
                    description: >-
                      Taints that something removes once the node is usable. Pods need not tolerate
                      them.
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        value:
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 64
                    type: array
                  taints:
                    description: Taints that the node keeps.
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        value:
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          type: string
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 64
                    type: array
                type: object
              hourlyPrice:
                description: The price of one node. Without one, it is estimated from the node's size.
                format: double
                maximum: 1000000000
                minimum: 0
                type: number
              launchRetry:
                default:
                  initialDelay: 30s
                  maxDelay: 10m
                description: >-
                  How long a group is left alone after it fails to launch a node. Other groups
                  are tried at once.
                properties:
                  initialDelay:
                    default: 30s
                    description: The pause after the first failure. It doubles with each further one.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                  maxDelay:
                    default: 10m
                    description: The longest pause. It also caps initialDelay.
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
                type: object
              maxSize:
                description: >-
                  The most machines of each group, within the provider's bounds, which are the
                  defaults.
                format: int64
                maximum: 100000
                minimum: 0
                type: integer
              minSize:
                description: >-
                  The fewest machines of each group, within the provider's bounds, which are the
                  defaults.
                format: int64
                maximum: 100000
                minimum: 0
                type: integer
              mode:
                default: Active
                description: DryRun reports what would happen to these groups, and changes nothing else.
                enum:
                - Active
                - DryRun
                type: string
              policyName:
                default: default
                description: The AutoscalingPolicy that governs these groups.
                pattern: ^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$
                type: string
              priority:
                default: 0
                description: >-
                  A pod goes to a group of lower priority only if none of higher priority can
                  take it.
                format: int32
                type: integer
              provider:
                description: Where the machines come from. Set exactly one.
                properties:
                  clusterAPI:
                    description: "Cluster API groups in this cluster: one by name, or all that match and carry a max-size annotation."
                    properties:
                      clusterName:
                        description: Discovers only the groups of this Cluster.
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      kind:
                        description: >-
                          The kind of group. The default is MachineDeployment with a name, and every kind
                          without.
                        enum:
                        - MachineDeployment
                        - MachineSet
                        - MachinePool
                        type: string
                      name:
                        description: The name of the one group.
                        pattern: ^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$
                        type: string
                      namespace:
                        description: The groups' namespace. Discovery searches every namespace without one.
                        pattern: ^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$
                        type: string
                      selector:
                        description: Discovers only the groups with these labels.
                        properties:
                          matchLabels:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              type: string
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
                  simulated:
                    description: >-
                      Machines that exist only as Node objects, for demos and tests. Their pods run
                      nothing.
                    properties:
                      bootTime:
                        default: 2s
                        description: The time from a machine's launch until its node registers.
                        maxLength: 48
                        pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                        type: string
                      neverJoin:
                        description: Machines that never register, by launch order, from 1.
                        items:
                          format: int64
                          maximum: 4294967295
                          minimum: 0
                          type: integer
                        maxItems: 64
                        type: array
                      node:
                        description: What the machines really are, where that should differ from expectedNode.
                        properties:
                          allocatable:
                            additionalProperties:
                              maxLength: 64
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$
                              x-kubernetes-int-or-string: true
                            description: What the node offers to pods, DaemonSets included.
                            maxProperties: 64
                            type: object
                            x-kubernetes-validations:
                            - message: >-
                                each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an
                                optional prefix such as example.com/
                              rule: >-
                                self.all(key,
                                key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          labels:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              type: string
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
                            description: >-
                              Taints that something removes once the node is usable. Pods need not tolerate
                              them.
                            items:
                              properties:
                                effect:
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  pattern: >-
                                    ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                  type: string
                                value:
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                  type: string
                              required:
                              - effect
                              - key
                              type: object
                            maxItems: 64
                            type: array
                          taints:
                            description: Taints that the node keeps.
                            items:
                              properties:
                                effect:
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  pattern: >-
                                    ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                  type: string
                                value:
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                  type: string
                              required:
                              - effect
                              - key
                              type: object
                            maxItems: 64
                            type: array
                        type: object
                      startupTime:
                        description: >-
                          How long a new node keeps its startup taints and hides its GPUs and other
                          extended resources.
                        maxLength: 48
                        pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                        type: string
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
                - message: set exactly one of simulated and clusterAPI
                  rule: has(self.simulated) != has(self.clusterAPI)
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
              scaleDown:
                description: Overrides the policy's scaleDown settings of the same names.
                properties:
                  delayAfterScaleUp:
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                  enabled:
                    type: boolean
                  ignoreDaemonSetUtilization:
                    type: boolean
                  unneededFor:
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                  unreadyFor:
                    maxLength: 48
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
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
                    pattern: ^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than 0s
                      rule: duration(self) > duration('0s')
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
                description: The first 50 groups, by name.
                items:
                  properties:
                    expectedNode:
                      description: >-
                        What a new node is expected to be like. Each map or list holds at most 64
                        entries.
                      properties:
                        allocatable:
                          additionalProperties:
                            properties:
                              source:
                                description: Where a value comes from. Learned is a size that a real node proved.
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
                          description: What those leave for other pods.
                          type: object
                        daemonSets:
                          description: The DaemonSets that land on it.
                          items:
                            type: string
                          type: array
                        labels:
                          additionalProperties:
                            properties:
                              source:
                                description: Where a value comes from. Learned is a size that a real node proved.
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
                                description: Where a value comes from. Learned is a size that a real node proved.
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
                      required:
                      - allocatable
                      - available
                      - daemonSets
                      - labels
                      - taints
                      type: object
                    hourlyPrice:
                      description: The price of one node, stated or estimated.
                      format: double
                      type: number
                    launchBackoff:
                      description: Present while the group is left alone after a failed launch.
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
                      description: Each machine is counted once.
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
                    problems:
                      description: What is wrong with the group, at most 10 items.
                      items:
                        type: string
                      type: array
                    settings:
                      additionalProperties:
                        properties:
                          source:
                            description: Where a value comes from. Learned is a size that a real node proved.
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
                      description: Each per-node setting in force.
                      type: object
                    size:
                      description: The machines that the provider is asked to keep.
                      format: int64
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    wouldAdd:
                      description: "In DryRun: the nodes that would be added now."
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
              nodes:
                description: The machines of all groups.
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
              observedGeneration:
                default: -1
                description: >-
                  The generation of the spec that this status describes; -1 until the operator
                  has seen it.
                format: int64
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
              size:
                description: The machines that the provider is asked to keep, over all groups.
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
