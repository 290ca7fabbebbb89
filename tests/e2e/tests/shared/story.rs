//! The main use case: back up, delete, undelete and extract.

use std::fs;

use borg_e2e::{Sandbox, random_bytes};

#[test]
fn a_user_with_the_edit_role_alone_backs_up_deletes_undeletes_and_extracts() {
    let t = Sandbox::new();
    let kubeconfig = t.account("edit");
    let borg = |line: &str| t.kubectl("borg").words(line).env("KUBECONFIG", &kubeconfig);
    let picture = random_bytes(7, 2_000_000);
    t.write("pictures/cat.raw", &picture);
    t.new_key("colleague", "colleague@desk");

    let created = borg("create photos --storage 1Gi --ssh-key .ssh/id_ed25519.pub").ok();
    created
        .prints(&format!("ssh://borg@photos.{}.svc/data/photos", t.namespace))
        .notes("borg init")
        .notes("borg key export");
    let (host_key, server) = (t.host_key(), t.server_identity());
    borg("connect photos -- borg init --encryption=repokey").ok();
    borg("connect photos -- borg key export :: photos.key").ok();
    assert!(t.read("photos.key").starts_with("BORG_KEY"));
    borg("connect photos -- borg create --stats ::first pictures").ok().notes("Number of files: 1");
    borg("add-key photos colleague.pub").ok().prints("colleague@desk");
    borg("resize photos 2Gi").ok().prints("The size of photos is 2Gi");
    borg("status photos").ok().prints("free of 2.0Gi");
    borg("delete photos --yes").ok().prints("will be purged at").prints("kubectl borg undelete photos");
    borg("list").ok().prints("Deleted");
    borg("undelete photos").ok().prints("Undeleted");
    fs::remove_dir_all(t.path("pictures")).unwrap();
    borg("connect photos -i colleague -- borg extract ::first").ok();

    assert!(fs::read(t.path("pictures/cat.raw")).unwrap() == picture);
    assert_eq!((t.host_key(), t.server_identity()), (host_key, server));
    assert_eq!(fs::read_dir(t.path(".ssh")).unwrap().count(), 2, "~/.ssh is not written");
    borg("version").ok().prints("Operator: ");

    let volume = t.volume();
    borg("delete photos --yes").ok();
    borg("purge photos --yes").ok();
    t.until_gone(&format!("borgrepo/photos pvc/photos secret/photos service/photos deployment/photos pv/{volume}"));
}
