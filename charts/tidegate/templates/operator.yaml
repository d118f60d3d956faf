apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: tidegate}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "tidegate") .Values.podLabels | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: tidegate
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ merge (deepCopy .Values.nodeSelector) (dict "kubernetes.io/os" "linux") | toJson }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: tidegate}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tidegate
          {{- include "tidegate.image" . | nindent 10 }}
          args:
            - run
            - --listen=[::]:8080
            - --log-format={{ .Values.logFormat }}
            - --simulated-machines={{ ternary "embedded" "external" .Values.simulated.enabled }}
            {{- with .Values.clusterName }}
            - {{ printf "--cluster-name=%s" . | quote }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-listen=[::]:9443
            {{- end }}
            {{- if .Values.clusterAutoscalerCompat.enabled }}
            - --cluster-autoscaler-compat
            {{- end }}
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          {{- with .Values.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          {{- if .Values.webhook.enabled }}
          # The Service sends webhook calls to a deleted pod for a few more seconds. A pod that is created meanwhile,
          # as in the same drain, would otherwise miss its readiness gate.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tidegate}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: tidegate}
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
