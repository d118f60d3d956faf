{{- if .Values.crds.enabled }}
{{- /* Deleting a CRD deletes its objects, so neither Helm, Argo CD nor Flux may. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{ .Files.Get "files/crds.yaml" | replace "\nmetadata:\n" (printf "\nmetadata:\n  annotations: %s\n" (toJson $keep)) }}
{{- end }}
