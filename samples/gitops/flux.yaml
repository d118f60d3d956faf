# Put in your own repository, with a copy of the chart and a folder of your Tidegate resources.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: platform
  namespace: flux-system
spec:
  url: https://git.example.com/platform.git
  ref: {branch: main}
  interval: 5m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: tidegate
  namespace: flux-system
spec:
  releaseName: tidegate
  targetNamespace: tidegate
  install: {createNamespace: true}
  interval: 10m
  chart:
    spec:
      chart: ./charts/tidegate
      sourceRef: {kind: GitRepository, name: platform}
  values:
    image: {repository: registry.example.com/tidegate}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: node-groups
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: platform}
  path: ./node-groups
  prune: true
  interval: 10m
  # Until the CRDs are there.
  retryInterval: 30s
  # Flux reads the resources' conditions by itself, and stops waiting for one that is Stalled.
  wait: true
  timeout: 2m
