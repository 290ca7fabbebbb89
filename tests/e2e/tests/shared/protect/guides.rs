//! The guides' commands for a namespace, as they are printed.

use borg_e2e::{ACCESS_KEY, S3, SECRET_KEY, Sandbox, eventually, never_soon, project_file, shell_blocks};

use super::InUsualPlace;

#[test]
fn the_guides_bring_back_a_file_a_pvc_and_a_lost_cluster() {
    let (t, copy, s3) = (Sandbox::new(), Sandbox::new(), S3::garage());
    let (name, _repository) = (&t.namespace, InUsualPlace(&t));
    let commands = |page: &str, heading: &str| {
        let commands = shell_blocks(&format!("docs/guides/{page}.md"), heading).replace("shop", name);
        let commands =
            commands.replace("rehearsal", &copy.namespace).replace("backups/main", &format!("borg-backups/{name}"));
        commands.replace("https://s3.example", &s3.endpoint).replace("s3://backups/", "s3://plain/")
    };
    let follow = |page: &str, heading: &str| t.as_printed(&commands(page, heading)).ok();
    let in_app = |script: &str| {
        t.kubectl("rollout status deployment/web").ok();
        t.kubectl("exec deployment/web -- sh -ec").arg(format!("cd /data; {script}")).ok().stdout
    };
    t.write("s3.env", format!("AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY={SECRET_KEY}\n"));
    t.kubectl("create secret generic key --from-literal=KEY=precious").ok();
    t.kubectl("create configmap settings --from-literal=colour=blue").ok();
    t.kubectl("apply -f -").input(project_file("tests/cluster/shop.yaml").replace("IMAGE", &t.server_image())).ok();
    in_app("mkdir docs; echo paid > docs/invoice-1.pdf");
    let protect = commands("off-site", "## Copy a namespace's backups");
    t.as_printed(&format!("{} --cron '{}'", protect.trim(), never_soon())).ok();

    in_app("rm docs/invoice-1.pdf");
    t.kubectl("delete configmap settings").ok();
    follow("restore", "## Get one file back");
    assert_eq!([t.read("restored/docs/invoice-1.pdf"), in_app("cat docs/*")], ["paid\n"; 2]);
    t.kubectl("get configmap settings -o yaml").ok().prints("colour: blue");
    follow("restore", "## Choose an archive").prints("invoice-1.pdf");
    follow("restore", "## Restore a copy of a PVC").prints("data-restored");
    in_app("echo spoilt > docs/invoice-1.pdf; touch docs/stray");
    follow("restore", "## Restore a PVC in place");
    assert_eq!(in_app("cat docs/*; ls docs"), "paid\ninvoice-1.pdf\n");
    follow("restore", "## Rehearse a recovery");
    assert!(copy.has("pvc data"));

    t.delete_namespace();
    follow("restore", "## Restore without protect").prints("PVC data");
    t.delete_namespace();
    drop(InUsualPlace(&t));
    follow("off-site", "## Recover in a new cluster");
    assert_eq!(in_app("cat docs/*; printenv KEY"), "paid\nprecious\n");
    eventually("the operator knows the copy", || t.plugin(&format!("offsite sync {name} -n borg-backups")).succeeds());
}
