//! Kubeconfigs as companies and clouds hand them out.

use std::{fs, os::unix::fs::PermissionsExt};

use borg_e2e::{Proxy, Sandbox};
use serde_json::{Value, json};

#[test]
fn a_backup_works_with_several_files_a_credential_plugin_and_a_proxy() {
    let t = Sandbox::with_data("");
    let own: Value = serde_json::from_str(&fs::read_to_string(t.account("edit")).unwrap()).unwrap();
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": own["users"][0]["user"]});
    // It reads its input to the end, as one that asks for a password would.
    t.write("parts/login", format!("#!/bin/sh\ncat >/dev/null\necho 'logged in' >&2\necho '{credential}'\n"));
    fs::set_permissions(t.path("parts/login"), fs::Permissions::from_mode(0o755)).unwrap();
    let exec = json!({"apiVersion": credential["apiVersion"], "command": "./login", "interactiveMode": "IfAvailable"});
    let users = json!([{"name": own["users"][0]["name"], "user": {"exec": exec}}]);
    t.write("parts/user", json!({"current-context": "", "users": users}).to_string());
    t.write("parts/empty", "");
    t.kubeconfig_with("parts/cluster", |kubeconfig| kubeconfig["users"] = json!([]));
    let several = "parts/user:parts/absent::parts/empty:parts/cluster";

    t.kubectl("get borgrepo photos").env("KUBECONFIG", several).ok();
    let elsewhere = t.plugin("connect photos -- sh -c").arg("cd / && borg create ::plugin -");
    elsewhere.env("KUBECONFIG", several).input("through a plugin").ok().notes("logged in");
    t.expect_archive("plugin", b"through a plugin");
    t.plugin("list").env("KUBECONFIG", "parts/absent").exits(1).notes("parts/absent");
    t.write("parts/login", "#!/bin/sh\necho 'your login has expired' >&2\nexit 1\n");
    t.plugin("list").env("KUBECONFIG", several).exits(1).notes("your login has expired");

    let proxy = Proxy::forwarding(&t);
    t.back_up("proxied", b"through a proxy").env("KUBECONFIG", &proxy.kubeconfig).ok();
    let mut direct: Value = serde_json::from_str(&fs::read_to_string(&proxy.kubeconfig).unwrap()).unwrap();
    let url = direct["clusters"][0]["cluster"]["proxy-url"].take();
    t.write("direct", direct.to_string());
    let list = t.plugin("connect photos --transport proxy -- list").env("KUBECONFIG", "direct");
    list.env("HTTPS_PROXY", url.as_str().unwrap()).env("NO_PROXY", "").env("no_proxy", "").ok().prints("proxied");
    t.plugin("list").env("HTTPS_PROXY", "http://127.0.0.1:1").env("NO_PROXY", "*").ok();
}

#[test]
fn no_error_shows_a_credential() {
    let t = Sandbox::new();
    t.write("mistyped", "users:\n- name: a\n  user:\n    token: hush-hush\n\tusername: a\n");
    t.plugin("list --kubeconfig mistyped").exits(1).notes("mistyped: line 4").never_shows("hush");

    for (script, cause) in [
        (r#"echo '{"status": {"token": "hush-hush"}'"#, "failed to parse auth exec output"),
        ("echo hush-hush; echo no login >&2; exit 7", "the credential plugin failed (exit status: 7) no login"),
    ] {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "sh", "args": ["-c", script]});
        let broken = t.kubeconfig_with("broken", |kubeconfig| kubeconfig["users"][0]["user"] = json!({"exec": exec}));
        t.plugin("list").env("KUBECONFIG", broken).exits(1).notes(cause).never_shows("hush");
    }
}
