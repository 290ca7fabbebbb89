//! The ways of installing yield the same objects. The exclusive tests install with each.

use borg_e2e::{Sandbox, documents, project_file, project_path};
use serde_json::Value;

fn without_fraction(line: &str) -> &str {
    line.strip_suffix(".0").filter(|line| line.contains("imum: ")).unwrap_or(line)
}

fn objects(yaml: &str, without: &str) -> Vec<Value> {
    // Helm writes the schemas' bounds as integers.
    let mut objects = documents(&yaml.lines().map(without_fraction).collect::<Vec<_>>().join("\n"));
    objects.retain(|object| object["kind"] != without);
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    objects
}

#[test]
fn the_plugin_the_chart_and_the_kustomization_match_the_plain_manifests() {
    let t = Sandbox::new();
    let plain = |files: &[&str]| files.iter().map(|file| project_file(file)).collect::<Vec<_>>().join("---\n");
    let plugin =
        |flags: &str| t.plugin("install --dry-run -o yaml").words(flags).env("KUBECONFIG", "absent").ok().stdout;
    let helm = |flags: &str| t.run("helm template borg").arg(project_path("deploy/chart")).words(flags);

    let all = plain(&["crds/crds.yaml", "deploy/operator-deployment.yaml", "deploy/monitoring.yaml"]);
    assert!(objects(&plugin("--registry registry.example --monitoring"), "") == objects(&all, ""));
    let chart = helm("-n borg-system --set registry=registry.example -a monitoring.coreos.com/v1/PrometheusRule").ok();
    assert!(objects(&chart.stdout, "") == objects(&all, "Namespace"));
    let kustomized = t.kubectl("kustomize").arg(project_path("deploy")).ok().stdout;
    assert_eq!(objects(&kustomized, ""), objects(&plain(&["deploy/operator-deployment.yaml"]), ""));

    let ours = plugin("-n 1 --registry a/b/ --server-image c:1 --image-pull-secret login --volume-protection=false");
    let values = "registry=a/b/,serverImage=c:1,imagePullSecrets={login},volumeProtection=false";
    assert!(objects(&ours, "") == objects(&helm("-n 1 --set").arg(values).ok().stdout, ""));
    helm("").exits(1).notes("set registry");
    helm("--set registry=a,volumeProtecton=false").exits(1).notes("volumeProtecton");
}

#[test]
fn base_images_have_full_names_and_no_runner_is_a_retired_one() {
    for file in ["deploy/Operator.Dockerfile", "deploy/Service.Dockerfile"] {
        let text = project_file(file);
        let bases: Vec<&str> = text.lines().filter_map(|line| line.strip_prefix("FROM ")).collect();
        // Podman may refuse a name that does not begin with a registry.
        let names_registry = |base: &&str| base.split_once('/').is_some_and(|(host, _)| host.contains('.'));
        assert!(!bases.is_empty() && bases.iter().all(names_registry), "{file}: {bases:?}");
    }
    assert!(!project_file(".github/workflows/release.yaml").contains("ubuntu-22.04"));
}
