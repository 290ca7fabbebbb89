//! `import` and `export`.

use std::fs;

use borg_e2e::{Fault, Proxy, Sandbox, Terminal, random_bytes};

const MIB: usize = 1 << 20;

fn local(t: &Sandbox, line: &str) -> borg_e2e::Run {
    t.run("borg").words(line).env("BORG_BASE_DIR", t.path("elsewhere")).env("BORG_RELOCATED_REPO_ACCESS_IS_OK", "yes")
}

fn sent(t: &Sandbox, command: &str) -> usize {
    t.plugin(command).json()["sentBytes"].as_u64().unwrap() as usize
}

#[test]
fn an_import_is_refused_early_goes_on_after_a_cut_and_appears_whole() {
    let t = Sandbox::with_repository("");
    let bytes = random_bytes(1, 24 * MIB);
    local(&t, "init --encryption=repokey old").ok();
    local(&t, "config old max_segment_size 2000000").ok();
    local(&t, "create old::moved -").input(&bytes).ok();

    local(&t, "config old additional_free_space 2G").ok();
    t.write("old/lock.exclusive/elsewhere.1-0", "");
    t.plugin("import photos old").exits(1).notes("borg is using old");
    fs::remove_dir_all(t.path("old/lock.exclusive")).unwrap();
    t.run("cp -a old large").ok();
    fs::File::options().write(true).open(t.path("large/data/0/0")).unwrap().set_len(100 << 20).unwrap();
    t.plugin("import photos large").exits(1).notes("there is room for").notes("kubectl borg resize");

    let proxy = Proxy::new(&t);
    proxy.set(Fault::BytesLeft(18 * MIB));
    t.plugin("import photos old")
        .env("KUBECONFIG", &proxy.kubeconfig)
        .exits(1)
        .notes("Sending: 10%")
        .notes("was lost. Run this command again");
    assert_eq!(t.server()["initialized"], false);
    assert!((MIB..22 * MIB).contains(&sent(&t, "import photos old")));
    t.plugin("import photos old").ok().prints("already");
    t.expect_archive("moved", &bytes);

    t.back_up("new", b"new").ok();
    t.plugin("import photos old").exits(1).notes("already holds a borg repository");
    t.borg("check").ok();
}

#[test]
fn an_export_is_a_consistent_copy_that_follows_the_repository() {
    let t = Sandbox::with_data("");
    let terminal = Terminal::new(&t);
    let backup = t.begin_backup(&[], "running");
    terminal.enter("kubectl borg export photos copy; echo code=$?");
    terminal.until_shown("waiting: A backup");
    backup.finish().0.exited(0);
    terminal.until_shown("code=0");
    let archives = || local(&t, "list --short copy").ok().stdout;
    assert_eq!(archives(), "first\nrunning\n");

    t.back_up("large", &random_bytes(2, 30 * MIB)).ok();
    let proxy = Proxy::new(&t);
    proxy.set(Fault::BytesLeft(20 * MIB));
    t.plugin("export photos copy")
        .env("KUBECONFIG", &proxy.kubeconfig)
        .exits(1)
        .notes("was lost. Run this command again");
    assert_eq!(archives(), "first\nrunning\n");
    assert!((MIB..24 * MIB).contains(&sent(&t, "export photos copy")));
    assert!(sent(&t, "export photos copy") < 2000);

    t.borg("delete ::large").ok();
    t.plugin("compact photos").ok();
    t.plugin("export photos copy").ok();
    // What the compaction has removed is set aside, and is not part of the copy.
    let size: usize = t.run("du -sb --exclude=set-aside copy").ok().stdout.split('\t').next().unwrap().parse().unwrap();
    assert!(size < 5 * MIB, "{size}");
    local(&t, "check --verify-data copy").ok();
    local(&t, "extract copy::first").ok();
    assert!(fs::read(t.path("stdin")).unwrap() == Sandbox::data());
}
