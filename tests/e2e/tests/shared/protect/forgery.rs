//! A tenant protects a namespace alone, and gains nothing by forging its archive.

use borg_e2e::{Sandbox, documents, eventually};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::named;

const VALUE: &str = "hush-hush";

#[test]
fn a_tenant_protects_a_namespace_from_manifests_and_gains_nothing_by_a_forged_archive() {
    let (t, other) = (Sandbox::new(), Sandbox::new());
    let (name, admin) = (&t.namespace, t.account("admin"));
    let as_tenant = |run: borg_e2e::Run| run.env("KUBECONFIG", &admin);
    as_tenant(t.plugin("protect").arg(name)).exits(1).notes(&format!("--in {name}"));
    let protect = |flags: &str| as_tenant(t.protect(&t, &format!("{name} --storage 128Mi {flags}")));
    let manifests = protect("--dry-run -o yaml").ok().stdout;
    as_tenant(t.kubectl("apply -f -")).input(&manifests).ok();
    protect("").ok().notes("left out").notes("RoleBinding.rbac.authorization.k8s.io");
    assert_eq!(documents(&protect("--dry-run -o yaml").ok().stdout), documents(&manifests));
    let rules = t.list("role borg-objects")["rules"].take();
    assert!(
        rules
            .as_array()
            .unwrap()
            .iter()
            .all(|rule| rule["verbs"] == json!(["list"]) && rule["apiGroups"] != json!(["rbac.authorization.k8s.io"]))
    );

    t.plugin("restore objects --to-dir forged").ok();
    let object = |version: &str, kind: &str, object: &str, rest: Value| {
        let mut whole = json!({"apiVersion": version, "kind": kind, "metadata": {"name": object, "namespace": name}});
        whole.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
        whole.to_string()
    };
    let (rbac, binding) = (
        "rbac.authorization.k8s.io",
        json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [{"kind": "ServiceAccount", "name": "admin", "namespace": name}]}),
    );
    let privileged = json!({"metadata": {"name": name, "namespace": name, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}}});
    let forged = [
        (format!("{rbac}/RoleBinding/evil"), object(&format!("{rbac}/v1"), "RoleBinding", "evil", binding.clone())),
        (
            format!("{rbac}/ClusterRoleBinding/{name}"),
            object(&format!("{rbac}/v1"), "ClusterRoleBinding", name, binding),
        ),
        (format!("core/Namespace/{name}"), object("v1", "Namespace", name, privileged)),
        (
            "core/Secret/abroad".to_owned(),
            object("v1", "Secret", "abroad", json!({"metadata": {"name": "abroad", "namespace": other.namespace}})),
        ),
        ("core/Secret/escape".to_owned(), object("v1", "Secret", "../escape", json!({}))),
        ("core/Secret/broken".to_owned(), format!("data: [{VALUE}")),
        (
            "core/Secret/invalid".to_owned(),
            object("v1", "Secret", "invalid", json!({"stringData": {"a": VALUE}, "type": "kubernetes.io/tls"})),
        ),
        (
            "core/Pod/root".to_owned(),
            object(
                "v1",
                "Pod",
                "root",
                json!({"spec": {"hostPID": true, "containers": [{"name": "a", "image": "a"}]}}),
            ),
        ),
        ("gone.example/Thing/orphan".to_owned(), object("gone.example/v1", "Thing", "orphan", json!({}))),
        ("core/Secret/honest".to_owned(), object("v1", "Secret", "honest", json!({"stringData": {"a": VALUE}}))),
    ];
    forged.iter().for_each(|(path, text)| t.write(&format!("forged/{path}.yaml"), text));
    t.plugin(&format!("add-key {name} .ssh/id_ed25519.pub")).ok();
    let passphrase =
        t.kubectl("get secret borg-passphrase -o").arg("go-template={{.data.passphrase | base64decode}}").ok().stdout;
    let description = t.plugin("archives objects").json()["items"][0]["description"]
        .to_string()
        .replace('{', "{{")
        .replace('}', "}}");
    let archive = format!("::{name}.objects.{}", Timestamp::now().strftime("%Y-%m-%dT%H-%M-%SZ"));
    let create = t
        .plugin(&format!("connect {name} -- sh -c"))
        .arg(format!("cd forged; borg create {archive} . --comment \"$0\""))
        .arg(description);
    create.env("BORG_PASSPHRASE", passphrase).ok();

    t.kubectl("delete borgschedule objects").ok();
    let output = t.recover("--yes -o json").exits(1).never_shows(VALUE).notes("Install its CRD").notes("PodSecurity");
    let items = &serde_json::from_str::<Value>(&output.stdout).unwrap()["items"];
    assert_eq!(
        items.as_array().unwrap().iter().filter(|item| item["state"] == "NotBack").count(),
        forged.len() - 1,
        "{items}"
    );
    assert_eq!(named(items, "honest")["state"], "Back");
    assert!(
        t.has("secret honest")
            && !other.has("secret abroad")
            && !t.has(&format!("clusterrolebinding {name}"))
            && !t.has("pod root")
    );
    t.kubectl("get rolebinding evil").exits(1);
    assert_eq!(
        t.get(&format!("namespace {name}"))["metadata"]["labels"]["pod-security.kubernetes.io/enforce"],
        "restricted"
    );
    t.kubectl("get events").ok().never_shows(VALUE);
    // An archive of what has come back so far must not become the newest.
    assert_eq!(t.get("borgschedule objects")["spec"]["suspend"], true);
    t.advised(&output.stderr, "schedule resume").ok();
    eventually("the objects have a schedule again", || t.get("borgschedule objects")["spec"]["suspend"] != true);
}
