//! `add-key`, `remove-key` and `keys`.

use borg_e2e::Sandbox;

#[test]
fn every_type_of_key_works_at_once_and_stops_at_once() {
    let t = Sandbox::with_data("");
    let server = t.server_identity();
    for (name, kind) in [("rsa", "rsa -b 2048"), ("p256", "ecdsa -b 256"), ("p521", "ecdsa -b 521 -m PEM")] {
        t.run(&format!("ssh-keygen -q -t {kind} -f {name} -C {name}-鍵 -N")).arg("").ok();
        t.plugin(&format!("add-key photos {name}.pub")).ok().prints(&format!("{name}-鍵"));
        t.plugin(&format!("connect photos -i {name} -- list")).ok().prints("first");
    }
    t.expect_revocation("rsa", "rsa-鍵");
    assert_eq!(t.server_identity(), server);
}

#[test]
fn keys_are_named_by_file_text_input_fingerprint_or_comment() {
    let t = Sandbox::with_repository("");
    let count = || t.plugin("keys photos -o name").ok().stdout.lines().count();
    let [a, b, c] = [("a", "twin"), ("b", "twin"), ("c", "third")].map(|(file, comment)| t.new_key(file, comment));
    let utf16: Vec<u8> =
        format!("\u{feff}# mine\r\n\r\n{a}\r\n{a}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    t.plugin("add-key photos -").input(utf16).ok();
    t.plugin("add-key photos").arg(&b).arg(t.run("ssh-keygen -e -f c.pub").ok().stdout).ok();
    t.plugin("add-key photos").arg(&c).ok().prints("Already authorized");
    assert_eq!(count(), 4);

    let fingerprint = t.run("ssh-keygen -l -f a.pub").ok().stdout.split(' ').nth(1).unwrap().to_owned();
    t.plugin("remove-key photos twin").exits(1).notes("several entries").notes(&fingerprint);
    t.plugin("remove-key photos").arg(&fingerprint).ok().prints("Removed");
    t.plugin("remove-key photos").arg(&fingerprint).ok().prints("Not authorized");
    t.plugin("remove-key photos twin c.pub").ok();
    t.plugin("remove-key photos me@laptop").exits(1).notes("last key").notes("--yes");
    assert_eq!(count(), 1);
    t.plugin("remove-key photos me@laptop --yes").ok();
    assert_eq!(count(), 0);
}

#[test]
fn bad_keys_are_refused_and_secrets_are_not_repeated() {
    let t = Sandbox::new();
    let private = t.read(".ssh/id_ed25519");
    let secret_line = private.lines().nth(3).unwrap();
    let create = || t.plugin("create photos --storage 128Mi --ssh-key");
    for given in [".ssh/id_ed25519", &private] {
        create().arg(given).exits(1).notes("this is a private key").never_shows(secret_line);
    }
    t.plugin("add-key photos").arg(&private).exits(1).never_shows(secret_line);
    create().arg(secret_line).output().never_shows(secret_line);
    create().arg(format!("from=\"10.0.0.1\",no-pty {}", t.own_key())).exits(1).notes("options (from)");
    assert!(!t.has("borgrepo photos"));
}

#[test]
fn edits_at_the_same_time_lose_nothing_and_the_limit_is_250() {
    let t = Sandbox::with_data("");
    let keys: Vec<String> =
        (0..250).map(|number| t.new_key(&format!("k{number}"), &format!("host-{number}"))).collect();
    let edits: Vec<_> = keys[..6].iter().map(|key| t.plugin("add-key photos").arg(key).spawn()).collect();
    edits.into_iter().for_each(|edit| drop(edit.wait().exited(0)));
    assert_eq!(t.row()["keyCount"], 7);

    t.plugin("add-key photos -").input(keys.join("\n")).exits(1).notes("at most 250");
    t.plugin("add-key photos -").input(keys[..249].join("\n")).ok();
    t.plugin("connect photos -i k248 -- list").ok().prints("first");
}
