//! Each way of installing, with the manual's commands as they are printed.

use std::{env, fs};

use borg_e2e::{Sandbox, documents, project_path, setting, shell_blocks};

use crate::operator::{DEFINITION, Operator};

#[test]
fn from_nothing_the_quick_start_works_with_the_plugin_that_krew_installs() {
    let t = Sandbox::new();
    let operator = Operator::take(&t);
    operator.erase();
    t.plugin("list").exits(1).notes("Run `kubectl borg install`");
    t.plugin("install --dry-run=server --registry registry.example").ok().prints("(dry run)");
    assert!(!t.has(DEFINITION));

    let built = t.locate("kubectl-borg");
    let package = t.run("env").arg(project_path("deploy/package")).words("--into target/dist --binary");
    package.arg(built).ok().prints("SHA256SUMS");
    // Drop every directory that holds the plugin from PATH. kubectl's own directory is not one of them.
    let others =
        env::split_paths(&setting("PATH")).filter(|path| !path.join("kubectl-borg").exists()).collect::<Vec<_>>();
    let path = env::join_paths([t.path(".krew/bin")].into_iter().chain(others)).unwrap();
    let run = |script: &str| {
        t.as_printed(script)
            .env("PATH", &path)
            .env("REGISTRY", setting("BORG_E2E_MIRROR"))
            .env("KREW_NO_UPGRADE_CHECK", "1")
    };
    run("cd target/dist && sha256sum --check SHA256SUMS && ! kubectl borg version --client").ok();
    run(&shell_blocks("docs/guides/install.md", "### With krew").replace("deploy/package\n", "")).ok();
    run("kubectl borg completion --install && kubectl __complete borg inst")
        .ok()
        .prints(".krew/bin/")
        .prints("install\t");

    t.write("Pictures/cat.jpg", Sandbox::data());
    let quick_start = shell_blocks("docs/guides/quick-start.md", "# Quick start");
    run(&quick_start).ok().prints("Installed").prints("Undeleted photos");
    assert!(fs::read(t.path("restored/Pictures/cat.jpg")).unwrap() == Sandbox::data());
    let readme = shell_blocks("README.md", "## Back up a machine").replace("photos", "laptop");
    run(&readme).ok().prints("first");
}

#[test]
fn helm_kustomize_and_kubectl_each_install_and_uninstall_and_the_data_stays() {
    let t = Sandbox::new();
    let operator = Operator::take(&t);
    let registry = setting("BORG_E2E_MIRROR");
    let run = |script: &str| t.as_printed(script).env("REGISTRY", &registry).ok();
    let install_and_back_up = |way: &str| {
        run(&shell_blocks("docs/guides/install.md", &format!("### With {way}")));
        let name = way.to_lowercase();
        t.plugin(&format!("create {name} --storage 128Mi --ssh-key .ssh/id_ed25519.pub")).ok();
        t.plugin(&format!("connect {name} -- sh -ec")).arg("borg init -e repokey; borg create ::first .ssh").ok();
        let images =
            t.kubectl("get pods -A -l app.kubernetes.io/name=borg-operator -o jsonpath={..spec..image}").ok().stdout;
        let server = t.kubectl(&format!("get deployment {name} -o jsonpath={{..image}}")).ok().stdout;
        assert!(images.split(' ').chain([&*server]).all(|image| image.starts_with(&registry)), "{images} {server}");
    };
    operator.erase();

    install_and_back_up("Helm");
    t.plugin("install").exits(1).notes("Helm manages the operator");
    t.plugin("uninstall").exits(1).notes("Helm manages the operator");
    let tenant = t.account("borg-connect");
    t.run("helm uninstall borg -n borg-system --wait").ok();
    t.plugin("version").ok().notes("not installed");
    t.plugin("connect helm -- list").env("KUBECONFIG", tenant).ok().prints("first");

    install_and_back_up("kustomize");
    let overlay = documents(&t.kubectl("kustomize borg-operator").ok().stdout);
    assert!(overlay.iter().all(|object| object["kind"] != "CustomResourceDefinition"));
    t.plugin("uninstall").ok();

    install_and_back_up("kubectl");
    for name in ["helm", "kustomize"] {
        t.plugin(&format!("connect {name} -- extract --dry-run ::first")).ok();
    }
}
