apiVersion: v2
name: tidegate
description: A Kubernetes operator that adds nodes for pending pods and removes them without losing work
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
