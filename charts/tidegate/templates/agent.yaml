{{- if .Values.agent.enabled }}
{{- $namespace := .Values.agent.namespace }}
{{- $socket := .Values.agent.runtimeSocket }}
{{- $scripts := .Values.agent.scripts }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels: {pod-security.kubernetes.io/enforce: privileged}
{{- if (dig "resourceQuota" "enabled" true .Values.AsMap) }}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: tidegate-agent, namespace: {{ $namespace | quote }}}
{{ include "tidegate.quota" "system-node-critical" }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: tidegate-agent, namespace: {{ $namespace | quote }}}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ $namespace }}:tidegate-agent"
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
kind: ValidatingAdmissionPolicyBinding
metadata: {name: tidegate-agent}
spec:
  policyName: tidegate-agent
  validationActions: [Deny]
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
      expression: request.userInfo.username == "system:serviceaccount:{{ $namespace }}:tidegate-agent"
  validations:
    - expression: >-
        request.namespace == "default" && object.regarding.kind == "Node" &&
        request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.regarding.name]
      message: the agent may record events only about the node that it runs on
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: tidegate-agent-events}
spec:
  policyName: tidegate-agent-events
  validationActions: [Deny]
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
  - {kind: ServiceAccount, name: tidegate-agent, namespace: {{ $namespace | quote }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: tidegate-agent, namespace: {{ $namespace | quote }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tidegate-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tidegate-agent}
    spec:
      serviceAccountName: tidegate-agent
      hostNetwork: true
      {{- if .Values.agent.hostPID }}
      hostPID: true
      {{- else if $scripts }}
      # The pod's pause container then reaps the processes that scripts leave behind.
      shareProcessNamespace: true
      {{- end }}
      {{- if $scripts }}
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: agent
          {{- with .Values.agent.image }}
          image: {{ quote . }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          {{- else }}
          {{- include "tidegate.image" . | nindent 10 }}
          {{- end }}
          command: [tidegate, agent]
          args:
            - --log-format={{ .Values.logFormat }}
            {{- if .Values.agent.alibabaSpotNotice }}
            - --alibaba-spot-notice
            {{- end }}
            {{- with $socket }}
            - {{ printf "--runtime-socket=/runtime/%s" (base .) | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- range .Values.agent.env }}
            - {{ toJson . }}
            {{- end }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            {{- if .Values.agent.kernelLog }}
            # A container runtime lets only a privileged container open /dev/kmsg.
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            {{- end }}
            readOnlyRootFilesystem: true
            # The kernel's log and the runtime's socket need root. Whoever has that socket controls the node.
            runAsUser: {{ if or $socket .Values.agent.kernelLog }}0{{ else }}65532{{ end }}
          {{- if or $socket $scripts .Values.agent.volumes }}
          volumeMounts:
            {{- if $socket }}
            # At its own path, a folder such as /var/run would cover the ServiceAccount's token.
            - {name: tidegate-runtime, mountPath: /runtime, readOnly: true}
            {{- end }}
            {{- if $scripts }}
            - {name: tidegate-scripts, mountPath: /etc/tidegate/scripts, readOnly: true}
            - {name: tidegate-tmp, mountPath: /tmp}
            {{- end }}
            {{- range .Values.agent.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- with $socket }}
        # The folder, since a runtime that restarts makes its socket anew.
        - name: tidegate-runtime
          hostPath: {path: {{ dir . | quote }}}
        {{- end }}
        {{- with $scripts }}
        - name: tidegate-scripts
          configMap: {name: {{ quote . }}, defaultMode: 0555, optional: true}
        - name: tidegate-tmp
          emptyDir: {sizeLimit: 64Mi}
        {{- end }}
        {{- range .Values.agent.volumes }}
        - {{ toJson . }}
        {{- end }}
          {{- end }}
{{- end }}
