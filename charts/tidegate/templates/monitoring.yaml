{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: tidegate, namespace: {{ .Release.Namespace | quote }}, labels: {{ toJson .Values.serviceMonitor.labels }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tidegate}
  endpoints: [{port: http}]
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: tidegate, namespace: {{ .Release.Namespace | quote }}, labels: {{ toJson .Values.alerts.labels }}}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: tidegate-dashboard, namespace: {{ .Release.Namespace | quote }}, labels: {{ toJson .Values.dashboard.labels }}}
data:
  tidegate.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
