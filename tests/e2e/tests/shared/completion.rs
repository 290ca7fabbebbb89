//! Completion, asked for through kubectl as a shell does.

use std::env;

use borg_e2e::{Sandbox, Terminal, setting};
use serde_json::json;

#[test]
fn kubectl_completes_commands_flags_and_live_names() {
    let t = Sandbox::new();
    let odd = t.new_key("odd", "$(touch me) \x1b[2J");
    t.apply(&t.manifest(&json!({"storageClassName": "absent", "authorizedKeys": [t.own_key(), odd]})));
    t.apply(&t.schedule_manifest(&json!({"suspend": true})));
    t.plugin("completion bash").exits(2).notes("--install");
    t.plugin("completion --install bin").ok().notes("is not on PATH");
    assert_eq!(t.plugin("completion").ok().stdout, t.read("bin/kubectl_complete-borg"));

    let path = env::join_paths([t.path("bin")].into_iter().chain(env::split_paths(&setting("PATH")))).unwrap();
    let complete = |line: &str| {
        let answer =
            line.split(' ').fold(t.kubectl("__complete borg"), |run, word| run.arg(word)).env("PATH", &path).ok();
        answer.stdout.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join(" ")
    };
    let (namespace, fingerprint) = (&t.namespace, t.run("ssh-keygen -lf odd.pub").ok().stdout);
    let fingerprint = fingerprint.split(' ').nth(1).unwrap();
    for (line, expected) in [
        ("un", "undelete unlock uninstall :4".to_owned()),
        ("comp", "compact completion :4".to_owned()),
        ("schedule su", "suspend :4".to_owned()),
        ("delete photos --keep", "--keep-data :4".to_owned()),
        ("list -o j", "json :4".to_owned()),
        ("list --output=y", "yaml :4".to_owned()),
        ("status ", "photos :4".to_owned()),
        ("status x", ":4".to_owned()),
        ("create ", ":4".to_owned()),
        ("status -n borg-system ", ":4".to_owned()),
        ("-n borg-system status ", ":4".to_owned()),
        ("status --context absent ", ":4".to_owned()),
        ("list -n borg-sy", "borg-system :4".to_owned()),
        (&format!("list --namespace={namespace}"), format!("{namespace} :4")),
        ("remove-key photos ", format!("{fingerprint} me@laptop :0")),
        ("add-key photos ", ":0".to_owned()),
        ("import photos ", ":0".to_owned()),
        ("schedule run ", "db :4".to_owned()),
        ("restore ", "db :4".to_owned()),
        ("schedule create new --to ", "photos :4".to_owned()),
        ("schedule create new -n borg-system --to ", ":4".to_owned()),
        ("connect photos -- borg create ", ":0".to_owned()),
    ] {
        assert_eq!(complete(line), expected, "{line:?}");
    }

    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "interactiveMode": "Never",
        "args": ["-c", "while kill -0 $PPID; do sleep 1; done"]});
    t.kubeconfig_with("hanging", |kubeconfig| kubeconfig["users"][0]["user"] = json!({"exec": exec}));
    assert_eq!(complete("status --kubeconfig hanging "), ":4");

    let terminal = Terminal::new(&t);
    terminal.enter("PATH=~/bin:$PATH; . /usr/share/bash-completion/bash_completion; . <(kubectl completion bash)");
    terminal.enter("kubectl borg ke\tph\t");
    terminal.until_shown("me@laptop");
}
