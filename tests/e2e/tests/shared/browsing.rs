//! Getting single files back: `archives`, `ls`, `cat`, and `restore` with `--path` and `--to-dir`.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
};

use borg_e2e::{Sandbox, eventually};

#[test]
fn an_earlier_version_of_a_file_is_found_printed_and_restored_without_a_local_borg() {
    let t = Sandbox::with_repository("");
    t.start_app(
        r#"mkdir -m 750 html; mkdir html/up other; echo first > config; head -c 3000000 /dev/urandom > html/up/blob
        echo shared > other/a; ln other/a html/up/b; ln other/a other/c; ln -s /etc html/up/link; mkfifo html/up/pipe
        echo odd > "html/up/$(printf 'B\374cher\033[2J')"; touch html/up/empty; chmod 555 html/up"#,
    );
    let checksum = t.in_app("sha256sum < html/up/blob").ok().stdout;
    t.schedule_data("");
    let first = t.run_schedule();
    let between = jiff::Timestamp::now();
    t.in_app("echo second > config").ok();
    let second = t.run_schedule();

    // There is no borg, and no ssh, on this PATH.
    let plugin = |arguments: &str| t.run("env PATH=/nowhere").arg(t.locate("kubectl-borg")).words(arguments);
    let archives = plugin("archives").json()["items"].take();
    assert_eq!([&archives[0]["name"], &archives[1]["name"], &archives[1]["state"]], [&first, &second, "Complete"]);
    assert_eq!(archives[0]["description"]["claim"]["storage"], "2Gi");
    plugin("ls db /html/")
        .ok()
        .prints(r"html/up/B\xfccher\x1b[2J")
        .prints("html/up/link -> /etc")
        .never_shows("config");
    assert_eq!(plugin(&format!("cat db config --before {between}")).ok().stdout, "first\n");
    assert_eq!(plugin(r"cat db html/up/B\xfccher\x1b[2J").ok().stdout, "odd\n");
    let from_repository = "kubectl-borg cat db html/up/blob --from photos --passphrase-file - | sha256sum";
    assert_eq!(t.run("bash -o pipefail -c").arg(from_repository).input("correct horse").ok().stdout, checksum);
    plugin("cat db html").exits(1).notes("is a directory");
    plugin("ls db htm").exits(1).notes("has no htm");
    plugin("cat db config --archive nightly").exits(1).notes("has no archive nightly");
    plugin("cat db ../config").exits(2);

    plugin("restore db --path html/up --to-dir .ssh").exits(1).notes("is not empty");
    plugin("restore db --path html/up --to-dir out").ok().notes("named pipes that were not restored: 1");
    assert_eq!(t.run("sh -c").arg("sha256sum < out/html/up/blob").ok().stdout, checksum);
    let odd = t.path("out/html/up").join(OsStr::from_bytes(b"B\xfccher\x1b[2J"));
    assert_eq!(
        [fs::read_to_string(odd).unwrap(), t.read("out/html/up/b"), t.read("out/html/up/empty")],
        ["odd\n", "shared\n", ""]
    );
    assert_eq!(fs::metadata(t.path("out/html/up")).unwrap().mode() & 0o777, 0o555);
    assert!(t.path("out/html/up/link").is_symlink() && !t.path("out/config").exists());

    t.plugin("restore db --path absent").exits(1).notes("has no absent");
    assert!(!t.has("pvc db-restored"));
    t.plugin("restore db --path html/up --path html/up/b").ok();
    assert_eq!(
        t.in_claim("db-restored", "ls; cat html/up/b; stat -c %a html | tail -c 4"),
        "html\nlost+found\nshared\n750\n"
    );
    eventually("no reader is left", || {
        !t.kubectl("get jobs,borgschedule,secrets -o name").ok().stdout.contains("borg-read")
    });
}
