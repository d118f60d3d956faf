# Generated from charts/tidegate by e2e/generate.
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tidegate
  namespace: "tidegate"
  labels: {app.kubernetes.io/name: tidegate}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}

---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tidegate
  namespace: "tidegate"
  labels: {app.kubernetes.io/name: tidegate}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tidegate}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidegate
  namespace: "tidegate"
  labels: {app.kubernetes.io/name: tidegate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tidegate}
rules:
  # What the model is made of.
  - apiGroups: [""]
    resources: [pods, namespaces, replicationcontrollers, persistentvolumeclaims, persistentvolumes, limitranges, podtemplates, resourcequotas]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattachments, csinodes, csidrivers, csistoragecapacities]
    verbs: [list, watch]
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, podgroups], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  # Its own kinds. The patch on bindings is for their finalizer.
  - apiGroups: [tidegate.dev]
    resources: [autoscalingpolicies, nodegrouptemplates, healthprobepolicies, targetgroupbindings]
    verbs: [list, watch]
  - apiGroups: [tidegate.dev]
    resources: [autoscalingpolicies/status, nodegrouptemplates/status, healthprobepolicies/status, targetgroupbindings/status, targetgroupbindings]
    verbs: [patch]
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # Removals and probes.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # Bindings, and the marks, gates and surges on pods.
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods, pods/status], verbs: [patch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status, capacitybuffers/status], verbs: [patch]}
  # The tools that it stands back from.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: ["cluster-autoscaler-status"], verbs: [list, watch]}
  - {apiGroups: [elbv2.k8s.aws], resources: [targetgroupbindings], verbs: [list, watch]}
  # Cluster API.
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinesets, machinepools], verbs: [get, list]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments/scale, machinesets/scale, machinepools/scale], verbs: [patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, patch, delete]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get]}
---
# This role owns the webhook's registration and Secret, so they are deleted with it. Some API servers let only those
# who may delete an object set its owner.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tidegate-webhook}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tidegate-webhook]
    verbs: [list, watch, create, patch, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [tidegate-webhook], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tidegate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: "tidegate"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tidegate-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate-webhook}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: "tidegate"}

---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidegate
  namespace: "tidegate"
  labels: {app.kubernetes.io/name: tidegate}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [tidegate], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [tidegate-webhook], verbs: [get, list, watch, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidegate
  namespace: "tidegate"
  labels: {app.kubernetes.io/name: tidegate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidegate}
subjects:
  - {kind: ServiceAccount, name: tidegate, namespace: "tidegate"}
---
apiVersion: v1
kind: Service
metadata:
  name: tidegate
  namespace: "tidegate"
  labels: {app.kubernetes.io/name: tidegate}
spec:
  selector: {app.kubernetes.io/name: tidegate}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: webhook, port: 443, targetPort: webhook}

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tidegate
  namespace: "tidegate"
  labels: {app.kubernetes.io/name: tidegate}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tidegate}
  template:
    metadata:
      labels: {"app.kubernetes.io/name":"tidegate"}
    spec:
      serviceAccountName: tidegate
      priorityClassName: "system-cluster-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: tidegate}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tidegate
          image: "localhost/tidegate:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --listen=[::]:8080
            - --log-format=text
            - --simulated-machines=external
            - --webhook-listen=[::]:9443
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # The Service sends webhook calls to a deleted pod for a few more seconds. A pod that is created meanwhile,
          # as in the same drain, would otherwise miss its readiness gate.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          resources: {"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
