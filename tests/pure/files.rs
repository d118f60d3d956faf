//! Files as people really save them, and files that must be refused.

use std::fs;

use crate::{
    prelude::*,
    preview::{SAMPLES, manifest, plan_of, tidegate},
};

fn samples() -> String {
    ["autoscaling", "workloads"]
        .map(|name| fs::read_to_string(format!("{SAMPLES}/{name}.yaml")).unwrap())
        .join("---\n")
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_form_of_the_same_objects_gives_the_same_plan() {
    let (clean, windows) = (samples(), format!("\u{feff}{}", samples().replace('\n', "\r\n")));
    let objects: Vec<Value> = serde_saphyr::from_multiple(&clean).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let (pod, others) = objects.split_last().unwrap();
    let pods = json!({"apiVersion": "v1", "kind": "PodList", "items": [pod.clone().with(json!({"apiVersion": null, "kind": null}))]});
    let chart = "---\n# Source: empty.yaml\n---\napiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: 1}\n---\n\
        apiVersion: other.io/v1\nkind: AutoscalingPolicy\nmetadata: {name: default}\nspec: {rules: []}\n---\nreplicaCount: 2\n---\n";
    let binding = "apiVersion: tidegate.dev/v1\nkind: TargetGroupBinding\nmetadata: {name: web}\n\
        spec: {serviceRef: {name: web, port: 80}, targetGroupName: web}\n---\n";
    let forms: [(&str, Vec<u8>); 15] = [
        (
            "with a binding",
            format!("{binding}{}{clean}", binding.replace("tidegate.dev/v1", "elbv2.k8s.aws/v1beta1")).into(),
        ),
        ("a byte order mark and CRLF", windows.clone().into()),
        ("PowerShell", utf16(&windows, u16::to_le_bytes)),
        ("big-endian UTF-16", utf16(&windows, u16::to_be_bytes)),
        ("joined files with byte order marks", clean.replace("---\n", "---\n\u{feff}").into()),
        ("a JSON List", serde_json::to_string_pretty(&list).unwrap().into()),
        ("a YAML List", serde_saphyr::to_string(&list).unwrap().into()),
        ("a JSON array", json!(objects).to_string().into()),
        (
            "JSON lines and a typed list",
            others.iter().chain([&pods]).map(|it| format!("{it}\n")).collect::<String>().into(),
        ),
        ("other kinds", format!("{chart}{clean}").into()),
        (
            "bare numbers",
            clean
                .replace("\"1\"", "1")
                .replace("\"4\"", "4.0")
                .replace("\"64\"", "6.4e1")
                .replace("1Gi", "1073741824")
                .into(),
        ),
        (
            "empty values",
            clean
                .replace("      containers:", "      nodeSelector:\n      volumes: null\n      containers:")
                .into(),
        ),
        (
            "a commit's hash",
            clean.replace("labels: {app: web}", "labels: {app: web, commit: 83e9127}").into(),
        ),
        ("a repeated label", clean.replace("labels: {app: web}", "labels: {app: web, app: web}").into()),
        (
            "anchors",
            clean
                .replace("matchLabels: {app: web}", "matchLabels: &own {app: web}")
                .replace("labels: {app: web}", "labels: {<<: *own}")
                .into(),
        ),
    ];
    let expected = plan_of(&clean).unwrap();
    assert_eq!(expected["hourlyCostChange"], 1.77);
    for (form, bytes) in forms {
        assert_eq!(plan_of(bytes).as_ref(), Ok(&expected), "{form}");
    }
}

#[test]
fn a_folder_is_read_at_any_depth_and_the_last_of_an_object_counts() {
    let folder = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    };
    write("base/all.YML", &samples());
    write(
        "base/kustomization.yaml",
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [all.YML]",
    );
    write("overlay/web.json", manifest(&[deployment(1, pod("web", "1"))]).trim_start_matches("---"));
    write("README.md", "{ not read");
    write(".git/config.yaml", "{ not read");
    std::os::unix::fs::symlink(folder.path(), folder.path().join("base/loop")).unwrap();
    let table = tidegate(&["plan", "-f", folder.path().to_str().unwrap()], b"");
    assert!(table.as_ref().is_ok_and(|table| table.contains("Hourly cost: +1.39")), "{table:?}");

    write("overlay/kustomization.yaml", "resources: [../base]\npatches: [{path: web.json}]");
    let error = tidegate(&["plan", "-f", folder.path().to_str().unwrap()], b"").unwrap_err();
    assert!(error.contains("overlay/kustomization.yaml") && error.contains("kustomize build"), "{error}");

    write("overlay/kustomization.yaml", "");
    write("overlay/web.json", &manifest(&[deployment(1, pod("web", "lots"))]));
    let error = tidegate(&["plan", "-f", folder.path().to_str().unwrap()], b"").unwrap_err();
    assert!(
        error.contains(
            "overlay/web.json: Deployment web: spec.template.spec.containers[0].resources.requests.cpu"
        ),
        "{error}"
    );
}

#[test]
fn an_error_names_the_object_the_field_and_the_fix() {
    let changed = |from: &str, to: &str| samples().replacen(from, to, 1);
    let cases = [
        (
            changed("unneededFor", "unneedFor"),
            "AutoscalingPolicy default: spec.scaleDown.unneedFor: there is no such field: did you mean unneededFor?",
        ),
        (
            changed("maxSize", "largest"),
            "NodeGroupTemplate general: spec.largest: there is no such field: use one of atomic,",
        ),
        (changed("spec:", "spce:"), "did you mean spec?"),
        (
            changed("  name: default", "  name: default\n  lables: {a: b}"),
            "metadata.lables: there is no such field",
        ),
        (changed("kind: Deployment", "kind: deployment"), "kind: write Deployment"),
        (changed("kind: Deployment", "kind: Deploymnet"), "kind: write Deployment"),
        (changed("kind: Deployment", "kind: Ｄｅｐｌｏｙｍｅｎｔ"), "kind: write it in plain letters"),
        (format!("```yaml\n{}```", samples()), "it is not valid YAML or JSON"),
        (changed("apps/v1", "app/v1"), "apiVersion: write apps/v1"),
        (changed("  name: web", "  name: web\n  namespace: 2024"), "metadata.namespace is not text"),
        (changed("containers:", "container:"), "spec.template.spec.containers is missing"),
        (changed("replicas: 10", "replicas: '10'"), "expected a whole number"),
        (changed("tidegate.dev/v1", "tidgate.dev/v1"), "apiVersion: write tidegate.dev/v1"),
        (changed("tidegate.dev/v1", "tidegate.dev/v2"), "apiVersion: write tidegate.dev/v1"),
        (changed("kind: NodeGroupTemplate", "kind: NodeGroup"), "NodeGroup general: kind: write"),
        (changed("kind: Deployment\n", ""), "object \"web\": kind is missing"),
        (changed("apiVersion: apps/v1\n", ""), "Deployment web: apiVersion is missing"),
        (changed("apps/v1", "extensions/v1beta1"), "Deployment web: apiVersion: write apps/v1"),
        (changed("  name: web\n", ""), "metadata.name is missing"),
        (changed("3s", "3"), "spec.scaleDown.unneededFor"),
        (changed("memory: 1Gi", "memory: 1GB"), "requests.memory: \"1GB\" is not a quantity"),
        (changed("memory: 1Gi", "memory: 16GB"), "is not a quantity: write 16Gi or 16G"),
        (changed("memory: 1Gi", "memory: 512 MiB"), "is not a quantity: write 512Mi"),
        (changed("memory: 1Gi", "memory: 64K"), "is not a quantity: write 64Ki or 64k"),
        (changed("memory: 1Gi", "memory: lots"), "is not a quantity: write a number with an optional suffix"),
        (changed("3s", "1d"), "spec.scaleDown.unneededFor: \"1d\" is not a duration: write 24h"),
        (changed("3s", "1w12h"), "is not a duration: write 180h"),
        (changed("3s", "10 min"), "is not a duration: write 10m"),
        (changed("3s", "soon"), "is not a duration: write a number and a unit"),
        (changed("replicas: 10", "replicas: -1"), "Deployment web: spec.replicas"),
        (changed("labels: {app: web}", "labels: {app: 1}"), "spec.template.metadata.labels.app"),
        (changed("---\n", ""), "put a line with --- between objects"),
        (changed("replicas: 10", "replicas: {{ .Values.replicas }}"), "helm template"),
        (
            manifest(&[claim("data", "").with_spec(json!({"resources": {"requests": {"storage": "1GB"}}}))]),
            "spec.resources.requests.storage",
        ),
        ("{\"kind\": \"Pod\",\n".into(), "line 2"),
        ("NAME   READY\nweb-0  1/1\n".into(), "there is no Kubernetes object in it"),
        (String::new(), "there is no Kubernetes object in it"),
        ("\x1f\x08\0\0\0".into(), "it is not text"),
    ];
    for (input, expected) in cases {
        let result = plan_of(input);
        assert!(
            result.as_ref().is_err_and(|it| it.contains("standard input: ") && it.contains(expected)),
            "{expected}: {result:?}"
        );
    }
}

#[test]
fn bytes_that_are_not_valid_text_are_refused_and_no_encoding_is_guessed() {
    let cut_short = [utf16("\u{feff}kind: Pod", u16::to_le_bytes), vec![b'x']].concat();
    for (bytes, cause) in [
        ([b"# menu\n# caf\xe9\n", samples().as_bytes()].concat(), "line 2 is not valid UTF-8"),
        (cut_short, "line 1 is not valid UTF-16LE"),
        (utf16(&samples(), u16::to_le_bytes), "UTF-16 without a byte order mark"),
        (utf16(&samples(), u16::to_be_bytes), "UTF-16 without a byte order mark"),
    ] {
        let error = plan_of(bytes).expect_err(cause);
        assert!(
            ["standard input: ", cause, "save it as UTF-8"].iter().all(|it| error.contains(it)),
            "{error}"
        );
    }
}

#[test]
fn an_error_does_not_quote_the_lines_around_it() {
    let error = plan_of("kind: Secret\nstringData:\n  token: s3cret\n bad: [\n").unwrap_err();
    assert!(error.contains("line 4") && !error.contains("s3cret"), "{error}");
}

#[test]
fn deep_nesting_is_called_that_in_every_style() {
    let nested = |open: &str, close: &str, depth| format!("{}1{}", open.repeat(depth), close.repeat(depth));
    for depth in [101, 300, 3000] {
        for input in [
            nested("[", "]", depth),
            nested("{a: ", "}", depth),
            nested("- ", "", depth),
            format!("a: {}", nested("[", "]", depth)),
            format!("a: &a {}\nb: *a", nested("[", "]", depth)),
        ] {
            let error = plan_of(&input).unwrap_err();
            assert!(error.contains("nested deeper than the limit of 100"), "{}: {error}", &input[..20]);
        }
    }
}

#[test]
fn a_list_may_name_its_kind_after_its_items() {
    let list =
        "apiVersion: v1\nitems:\n- metadata: {name: web}\n  spec: {containers: [{name: a}]}\nkind: PodList\n";
    assert_eq!(plan_of(list).unwrap()["unplaced"][0]["pod"], "default/web");
}

#[test]
fn input_past_a_limit_is_refused() {
    let level = |index: usize| {
        format!("a{}: &a{} [{}]\n", index + 1, index + 1, vec![format!("*a{index}"); 10].join(","))
    };
    let cases = [
        format!("a0: &a0 x\n{}", (0..12).map(level).collect::<String>()),
        format!("a: &a {}\nb: [{}]", "x".repeat(100_000), vec!["*a"; 40_000].join(",")),
        format!("{}1{}", "[".repeat(100_000), "]".repeat(100_000)),
        format!("a: {}1{}", "[".repeat(101), "]".repeat(101)),
        manifest(&[deployment(2_000_000_000, pod("web", "1"))]),
    ];
    for input in cases {
        let result = plan_of(&input);
        assert!(result.as_ref().is_err_and(|error| error.contains("limit")), "{result:?}");
    }
    let large = tempfile::NamedTempFile::new().unwrap();
    large.as_file().set_len(257 << 20).unwrap();
    let error = tidegate(&["plan", "-f", large.path().to_str().unwrap()], b"").unwrap_err();
    assert!(error.contains("limit of 256 MiB"), "{error}");
}
