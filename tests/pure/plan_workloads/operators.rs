//! Workloads that an operator runs.

use super::*;

fn rollout(replicas: u32) -> Value {
    workload("Rollout", pod("shop", "2"))
        .with(json!({"apiVersion": "argoproj.io/v1alpha1", "spec": {"replicas": replicas}}))
}

fn job_set() -> Value {
    let job = json!({"parallelism": 3, "completions": 3, "template": pod_template("2")});
    let jobs = json!([{"name": "frames", "replicas": 2, "template": {"spec": job}}]);
    custom("jobset.x-k8s.io/v1alpha2", "JobSet", "render", json!({"replicatedJobs": jobs}))
}

fn monitoring(kind: &str, spec: Value) -> Value {
    custom("monitoring.coreos.com/v1", kind, "main", json!({"resources": {"requests": {"cpu": 2}}}))
        .with_spec(spec)
}

fn ray_spec(group: Value) -> Value {
    let group = json!({"groupName": "small", "template": pod_template("2")}).with(group);
    json!({"headGroupSpec": {"template": pod_template("2")}, "workerGroupSpecs": [group]})
}

fn ray(kind: &str, spec: Value) -> Value {
    custom("ray.io/v1", kind, "ray", spec)
}

fn training(kind: &str, field: &str, first: &str, workers: Option<u32>) -> Value {
    let role = json!({"template": pod_template("2")});
    let roles = json!({first: role, "Worker": role.clone().with(json!({"replicas": workers}))});
    custom("kubeflow.org/v1", kind, "train", json!({field: roles}))
}

fn leader_worker_set(replicas: u32) -> Value {
    let group = json!({"size": 3, "workerTemplate": pod_template("2")});
    let spec = json!({"replicas": replicas, "leaderWorkerTemplate": group});
    custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", spec)
}

#[test]
fn operators_pods_get_nodes() {
    let plan = plan(&[rollout(5), job_set(), monitoring("Prometheus", json!({"replicas": 3}))]);
    assert_eq!((placed(&plan).len(), list(&plan, "addNodes").len()), (14, 7));
}

#[test]
fn each_kind_makes_as_many_pods_as_its_operator_would() {
    let suspended = || json!({"suspend": true});
    let ended = |kind: &str| json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
    let pytorch = || training("PyTorchJob", "pytorchReplicaSpecs", "Master", Some(3));
    let ray_job = || ray("RayJob", json!({"rayClusterSpec": ray_spec(json!({"replicas": 2}))}));
    let cases = [
        (rollout(0).with_spec(json!({"replicas": null})), 1),
        (job_set().with_spec(suspended()), 0),
        (job_set().with(ended("Completed")), 0),
        (
            job_set().with(json!({"status": {"replicatedJobsStatus": [{"name": "frames", "succeeded": 1}]}})),
            3,
        ),
        (leader_worker_set(2), 6),
        (ray("RayCluster", ray_spec(json!({}))), 1),
        (ray("RayCluster", ray_spec(json!({"replicas": 1, "minReplicas": 2, "numOfHosts": 4}))), 9),
        (ray("RayCluster", ray_spec(json!({"replicas": 9, "maxReplicas": 2}))), 3),
        (ray("RayCluster", ray_spec(json!({"replicas": 9, "suspend": true}))), 1),
        (ray("RayCluster", ray_spec(json!({"replicas": 9}))).with_spec(suspended()), 0),
        (ray("RayService", json!({"rayClusterConfig": ray_spec(json!({"replicas": 2}))})), 3),
        (ray_job(), 4),
        (ray_job().with_spec(json!({"submissionMode": "HTTPMode"})), 3),
        (ray_job().with_spec(suspended()), 0),
        (ray_job().with(json!({"status": {"jobDeploymentStatus": "Complete"}})), 0),
        (ray("RayJob", json!({"clusterSelector": {"ray.io/cluster": "shared"}})), 1),
        (pytorch(), 4),
        (pytorch().with_spec(json!({"runPolicy": suspended()})), 0),
        (pytorch().with(ended("Succeeded")), 0),
        (training("TFJob", "tfReplicaSpecs", "PS", None), 2),
        (training("XGBoostJob", "xgbReplicaSpecs", "Master", Some(2)), 3),
        (training("MPIJob", "mpiReplicaSpecs", "Launcher", None), 1),
        (monitoring("Prometheus", json!({"replicas": 2, "shards": 3})), 6),
        (monitoring("Prometheus", json!({"paused": true})), 0),
        (monitoring("PrometheusAgent", json!({"shards": 2})), 2),
        (monitoring("Alertmanager", json!({"replicas": 3})), 3),
        (monitoring("ThanosRuler", json!({})), 1),
    ];
    for (object, pods) in cases {
        assert_eq!(placed(&plan(std::slice::from_ref(&object))).len(), pods, "{object}");
    }
}

#[test]
fn a_pods_size_includes_the_containers_that_its_operator_adds() {
    let resources = |cpu: u32| json!({"resources": {"requests": {"cpu": cpu}}});
    let containers =
        [resources(3).with(json!({"name": "prometheus"})), resources(4).with(json!({"name": "proxy"}))];
    let autoscaled =
        json!({"enableInTreeAutoscaling": true, "headGroupSpec": {"template": pod_template("4")}});
    for (object, expected) in [
        (monitoring("Prometheus", json!({"thanos": resources(1), "containers": containers})), "needs 8 cpu"),
        (ray("RayCluster", autoscaled), "needs 4.5 cpu"),
    ] {
        let unplaced = plan(&[object])["unplaced"].to_string();
        assert!(unplaced.contains(expected), "{unplaced}");
    }
}

#[test]
fn a_rollout_takes_its_template_from_the_workload_that_it_names() {
    let referring = |scale_down: &str| {
        let reference = json!({"kind": "Deployment", "name": "web", "scaleDown": scale_down});
        rollout(2).with_spec(json!({"template": null, "selector": null, "workloadRef": reference}))
    };
    let web = || deployment(1, pod("web", "2"));
    assert_eq!(placed(&plan(&[referring("never"), web()])), ["shop-0", "shop-1", "web-0"]);
    assert_eq!(placed(&plan(&[referring("onsuccess"), web()])), ["shop-0", "shop-1"]);
    assert!(plan(&[referring("never")])["notes"].to_string().contains("add Deployment default/web"));
}

#[test]
fn a_train_job_takes_its_pods_from_its_runtime() {
    let job = json!({
        "metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}},
        "spec": {"template": {"spec": {"containers": [{"name": "node"}]}}},
    });
    let jobs = json!({"spec": {"replicatedJobs": [{"name": "node", "template": job}]}});
    let version = "trainer.kubeflow.org/v1alpha1";
    let runtime = custom(
        version,
        "ClusterTrainingRuntime",
        "torch",
        json!({"mlPolicy": {"numNodes": 2}, "template": jobs}),
    );
    let train = custom(version, "TrainJob", "tune", json!({"runtimeRef": {"name": "torch"}}))
        .with(json!({"metadata": {"namespace": "ml"}}));
    assert!(
        plan(std::slice::from_ref(&train))["notes"]
            .to_string()
            .contains("add its ClusterTrainingRuntime torch")
    );
    assert_eq!(placed(&plan(&[train.clone(), runtime.clone()])), ["tune-node-0", "tune-node-1"]);
    let larger = json!({"trainer": {"numNodes": 3, "resourcesPerNode": {"requests": {"cpu": 3}}}});
    assert_eq!(list(&plan(&[train.with_spec(larger), runtime]), "addNodes").len(), 3);
}

#[test]
fn pods_and_children_in_a_dump_are_not_counted_twice() {
    let prometheus = monitoring("Prometheus", json!({"replicas": 2}));
    let set = workload("StatefulSet", pod("prometheus-main", "2")).with_spec(json!({"replicas": 2}));
    let shard = json!({"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/instance": "main",
        "operator.prometheus.io/shard": "0"});
    let job =
        job(pod("render-frames-0", "2")).with(json!({"apiVersion": "batch/v1", "spec": {"parallelism": 6}}));
    let frames = json!({"jobset.sigs.k8s.io/jobset-name": "render", "job-name": "render-frames-0",
        "jobset.sigs.k8s.io/replicatedjob-name": "frames"});
    let service = ray("RayService", json!({"rayClusterConfig": ray_spec(json!({"replicas": 2}))}))
        .with(json!({"status": {"activeServiceStatus": {"rayClusterName": "ray-x"}}}));
    let cluster = custom("ray.io/v1", "RayCluster", "ray-x", ray_spec(json!({"replicas": 2})));
    let leaders =
        json!({"leaderworkerset.sigs.k8s.io/name": "llm", "leaderworkerset.sigs.k8s.io/worker-index": "0"});
    let cases = [
        (rollout(3), workload("ReplicaSet", pod("shop-x", "2")), json!({"app": "shop"}), 2),
        (prometheus, set, shard, 1),
        (job_set(), job, frames, 5),
        (service, cluster, json!({"ray.io/cluster": "ray-x", "ray.io/node-type": "head"}), 2),
        (leader_worker_set(1), workload("StatefulSet", pod("llm", "2")), leaders, 2),
    ];
    for (written, child, labels, missing) in cases {
        let parent = dumped(written.clone());
        let child = child_of(&parent, child);
        let pod = running(&child, pod(&format!("{}-0", name_of(&child)), "2"), &labels);
        let dump = [&pod[..], &[child, parent]].concat();
        assert_eq!(waiting(&plan(&dump)), missing, "{written}");
        let applied = written.clone().with(json!({"status": null}));
        assert_eq!(waiting(&plan(&[dump, vec![applied]].concat())), missing, "applied: {written}");
    }
}

#[test]
fn a_note_names_each_unknown_kind_that_seems_to_make_pods() {
    let plan = plan(&[
        custom("serving.knative.dev/v1", "Service", "hello", json!({"template": pod_template("1")})),
        custom("postgresql.cnpg.io/v1", "Cluster", "db", json!({"instances": 3})),
        custom("kafka.strimzi.io/v1beta2", "Kafka", "log", json!({"kafka": {"replicas": 3}})),
        custom(
            "batch.volcano.sh/v1alpha1",
            "Job",
            "mpi",
            json!({"tasks": [{"template": pod_template("1")}]}),
        ),
        custom("cluster.x-k8s.io/v1beta1", "MachineDeployment", "workers", json!({"replicas": 3})),
        custom("cert-manager.io/v1", "Certificate", "tls", json!({"secretName": "tls"})),
    ]);
    let notes = list(&plan, "notes").iter().filter_map(|note| note.as_str()?.strip_prefix("the pods of "));
    let named: Vec<_> = notes.filter_map(|note| note.split(" count").next()).collect();
    assert_eq!(
        named,
        ["Cluster default/db", "Job default/mpi", "Kafka default/log", "Service default/hello"]
    );
}

#[test]
fn an_error_names_the_field_of_an_operators_workload() {
    let large = json!({"resources": {"requests": {"memory": "16GB"}}});
    let cases = [
        (monitoring("Prometheus", large), "Prometheus main: spec.resources.requests.memory: \"16GB\""),
        (monitoring("Prometheus", json!({"shards": 2_000_000})), "spec.shards: it is over the limit"),
        (
            ray("RayCluster", ray_spec(json!({"replicas": "2"}))),
            "spec.workerGroupSpecs[0].replicas: invalid type",
        ),
        (ray("RayCluster", json!({})), "spec.headGroupSpec.template.spec.containers is missing"),
        (training("TFJob", "replicaSpecs", "PS", None), "spec.tfReplicaSpecs is missing"),
        (monitoring("PROMETHEUS", json!({})), "kind: write Prometheus"),
        (rollout(1).with(json!({"apiVersion": "apps/v1"})), "apiVersion: write argoproj.io/v1alpha1"),
        (leader_worker_set(u32::MAX), "over the limit of 1000000"),
    ];
    for (object, expected) in cases {
        let result = try_plan(&[object], &[]);
        assert!(result.as_ref().is_err_and(|error| error.contains(expected)), "{expected}: {result:?}");
    }
}
