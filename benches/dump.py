"""Prints a cluster's dump as kubectl would, for measuring the memory that `tidegate plan` takes to read it.

usage: dump.py yaml|json|documents NODES
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]
TIME = "2026-01-01T00:00:00Z"


def resource(
    version: str, kind: str, name: str, spec: Object, status: Object, **more: Any
) -> Object:
    metadata = {
        "name": name,
        "uid": f"{kind}-{name}".ljust(36, "0"),
        "creationTimestamp": TIME,
        **more,
    }
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
        "status": status,
    }


def owned_by(owner: Object) -> list[Object]:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [
        {"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True, **identity}
    ]


def objects(nodes: int) -> Iterator[Object]:
    """Each node has 30 pods, and each Deployment 10."""
    kinds = [
        "PodReadyToStartContainers",
        "Initialized",
        "Ready",
        "ContainersReady",
        "PodScheduled",
    ]
    conditions = [
        {"type": kind, "status": "True", "lastTransitionTime": TIME} for kind in kinds
    ]
    for node in range(nodes):
        status: Object = {
            "allocatable": {"cpu": "4", "memory": "16Gi"},
            "conditions": conditions[2:3],
        }
        yield resource(
            "v1",
            "Node",
            f"node-{node}",
            {"providerID": f"simulated://general/{node}"},
            status,
        )
    for app in range(nodes * 3):
        name, namespace = f"app-{app}", f"team-{app % 50}"
        image = f"registry.example.com/{name}:1.2.3"
        container = {
            "name": "main",
            "image": image,
            "env": [
                {"name": f"SETTING_{index}", "value": f"value-{index}"}
                for index in range(6)
            ],
            "readinessProbe": {
                "httpGet": {"path": "/ready", "port": 8080},
                "periodSeconds": 10,
            },
            "resources": {"requests": {"cpu": "100m", "memory": f"{128 + app % 64}Mi"}},
        }
        tolerations = [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists"}
            for key in ("not-ready", "unreachable")
        ]
        pod = {
            "containers": [container],
            "restartPolicy": "Always",
            "tolerations": tolerations,
        }
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {
            "replicas": 10,
            "selector": {"matchLabels": {"app": name}},
            "template": template,
        }
        owner = resource("apps/v1", "Deployment", name, spec, {}, namespace=namespace)
        yield owner
        owner = resource(
            "apps/v1",
            "ReplicaSet",
            f"{name}-5d9c",
            spec,
            {},
            namespace=namespace,
            ownerReferences=owned_by(owner),
        )
        yield owner
        running = {
            "name": "main",
            "image": image,
            "containerID": "containerd://" + "f" * 64,
            "ready": True,
        }
        status = {
            "phase": "Running",
            "conditions": conditions,
            "containerStatuses": [running],
            "startTime": TIME,
        }
        metadata = {
            "namespace": namespace,
            "labels": {"app": name, "pod-template-hash": "5d9c"},
            "ownerReferences": owned_by(owner),
        }
        for replica in range(10):
            bound = {**pod, "nodeName": f"node-{(app * 10 + replica) % nodes}"}
            yield resource(
                "v1", "Pod", f"{name}-5d9c-{replica}", bound, status, **metadata
            )


def yaml(value: Any) -> list[str]:
    """The lines of a value in block style."""
    if isinstance(value, list):
        return [
            ("  " if index else "- ") + line
            for item in value
            for index, line in enumerate(yaml(item))
        ]
    lines = []
    for key, nested in value.items():
        if nested and isinstance(nested, dict | list):
            lines += [
                f"{key}:",
                *(
                    ("  " if isinstance(nested, dict) else "") + line
                    for line in yaml(nested)
                ),
            ]
        else:
            lines.append(f"{key}: {json.dumps(nested)}")
    return lines


if __name__ == "__main__":
    form, items = sys.argv[1], list(objects(int(sys.argv[2])))
    dump = {"apiVersion": "v1", "items": items, "kind": "List"}
    for document in items if form == "documents" else [dump]:
        print(
            json.dumps(document, indent=4)
            if form == "json"
            else "\n".join(["---", *yaml(document)])
        )
