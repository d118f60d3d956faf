# Put in your own repository, with a copy of the chart and a folder of your Tidegate resources.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: tidegate
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform.git
    path: charts/tidegate
    helm:
      valuesObject:
        image: {repository: registry.example.com/tidegate}
  destination: {name: in-cluster, namespace: tidegate}
  syncPolicy:
    automated: {prune: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: node-groups
  namespace: argocd
  annotations:
    # The API server then works out the diff, so the CRDs' defaults never count as drift.
    argocd.argoproj.io/compare-options: ServerSideDiff=true
spec:
  project: default
  source: {repoURL: "https://git.example.com/platform.git", path: node-groups}
  destination: {name: in-cluster}
  syncPolicy:
    automated: {prune: true}
    syncOptions: [ServerSideApply=true]
    # Until the CRDs are there.
    retry: {limit: 10}
