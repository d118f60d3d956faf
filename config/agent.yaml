# Generated from charts/tidegate by e2e/generate.
---
apiVersion: v1
kind: Namespace
metadata:
  name: "tidegate-agent"
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: tidegate-agent, namespace: "tidegate-agent"}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tidegate-agent, namespace: "tidegate-agent"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tidegate-agent}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [tidegate.dev], resources: [healthprobepolicies], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tidegate-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate-agent}
subjects:
  - {kind: ServiceAccount, name: tidegate-agent, namespace: "tidegate-agent"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: tidegate-agent, namespace: "tidegate-agent"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tidegate-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tidegate-agent}
    spec:
      serviceAccountName: tidegate-agent
      hostNetwork: true
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: "localhost/tidegate:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [tidegate, agent]
          args:
            - --log-format=text
            - "--runtime-socket=/runtime/containerd.sock"
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            # The kernel's log and the runtime's socket need root. Whoever has that socket controls the node.
            runAsUser: 0
          volumeMounts:
            # At its own path, a folder such as /var/run would cover the ServiceAccount's token.
            - {name: tidegate-runtime, mountPath: /runtime, readOnly: true}
      volumes:
        # The folder, since a runtime that restarts makes its socket anew.
        - name: tidegate-runtime
          hostPath: {path: "/run/containerd"}
---
# RBAC cannot name a pod's own node, so this narrows what the role below allows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: tidegate-agent}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - name: by-the-agent
      expression: request.userInfo.username == "system:serviceaccount:tidegate-agent:tidegate-agent"
  variables:
    - name: versions
      expression: "[dyn(object), dyn(oldObject)]"
  validations:
    - expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [request.name]
      message: the agent may write only to the node that it runs on
      reason: Forbidden
    - expression: >-
        variables.versions.all(a, variables.versions.all(b,
          a.metadata.all(key, key == "managedFields" || (key in b.metadata && a.metadata[key] == b.metadata[key])) &&
          a.status.all(key, key == "conditions" || (key in b.status && a.status[key] == b.status[key])) &&
          a.status.?conditions.orValue([]).all(it, it.type == "TidegateAgent" || it in b.status.?conditions.orValue([]))))
      message: the agent may write only the condition TidegateAgent
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: tidegate-agent-events}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [events.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: by-the-agent
      expression: request.userInfo.username == "system:serviceaccount:tidegate-agent:tidegate-agent"
  validations:
    - expression: >-
        request.namespace == "default" && object.regarding.kind == "Node" &&
        request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.regarding.name]
      message: the agent may record events only about the node that it runs on
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: tidegate-agent}
spec:
  policyName: tidegate-agent
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: tidegate-agent-events}
spec:
  policyName: tidegate-agent-events
  validationActions: [Deny]

