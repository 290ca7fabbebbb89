//! Kubeconfigs as companies and clouds hand them out.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use borg_e2e::{Proxy, Sandbox, project_path};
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
    let bare = url.as_str().unwrap().trim_start_matches("http://");
    t.plugin("list --kubeconfig direct").env("HTTPS_PROXY", bare).env("NO_PROXY", "a.invalid,,b c,").ok();
    t.plugin("list").env("KUBECONFIG", &proxy.kubeconfig).env("NO_PROXY", "*").ok();
}

#[test]
fn no_error_shows_a_credential() {
    let t = Sandbox::new();
    t.write("mistyped", "users:\n- name: a\n  user:\n    token: hush-hush\n\tusername: a\n");
    t.plugin("list --kubeconfig mistyped").exits(1).notes("mistyped: line 4").never_shows("hush");

    for (script, cause) in [
        (r#"echo '{"status": {"token": "hush-hush"}'"#, "is not a valid ExecCredential"),
        ("echo hush-hush; echo no login >&2; exit 7", "the credential plugin sh failed (exit status: 7)"),
    ] {
        let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
            "command": "sh", "args": ["-c", script]});
        let broken = t.kubeconfig_with("broken", |kubeconfig| kubeconfig["users"][0]["user"] = json!({"exec": exec}));
        t.plugin("list").env("KUBECONFIG", broken).exits(1).notes(cause).never_shows("hush");
    }
}

/// Expects kubectl and the plugin to agree on whether the kubeconfig works.
#[track_caller]
fn expect(t: &Sandbox, works: bool, kubeconfig: &Path) {
    let runs = [t.kubectl("get --raw").arg(format!("/api/v1/namespaces/{}/pods", t.namespace)), t.plugin("list")];
    for output in runs.map(|run| run.env("KUBECONFIG", kubeconfig).output()) {
        assert_eq!(output.status.success(), works, "{output:?}\n{}", fs::read_to_string(kubeconfig).unwrap());
    }
}

fn plugin_named(command: &str) -> Value {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "command": command, "interactiveMode": "IfAvailable"})
}

fn answer(status: &Value) -> String {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string()
}

fn token_of(kubeconfig: &Path) -> String {
    let kubeconfig: Value = serde_json::from_str(&fs::read_to_string(kubeconfig).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["token"].as_str().unwrap().to_owned()
}

#[test]
fn certificates_are_accepted_and_refused_as_kubectl_does() {
    let t = Sandbox::new();
    let certificates = "
        key() { openssl ecparam -genkey -name prime256v1 -out $1.key; }
        issue() {
            openssl req -new -key $1.key -subj /CN=$1 | openssl x509 -req -CA ca.crt -CAkey ca.key -out $1.crt $2
        }
        for name in ca server sec1; do key $name; done
        openssl req -x509 -key ca.key -subj /CN=ca -out ca.crt
        echo subjectAltName=DNS:api.example,IP:127.0.0.1 > names
        issue server '-extfile names'
        openssl genrsa -traditional -out pkcs1.key 2048
        openssl genpkey -algorithm ed25519 -out pkcs8.key
        for name in sec1 pkcs1 pkcs8; do issue $name; done
        base64 ca.crt > ca.lines";
    t.run("sh -ec").arg(certificates).ok();
    let api = t.kubectl("proxy --port=0").spawn();
    let front = t
        .run("python3")
        .arg(project_path("tests/e2e/tls-front"))
        .arg(api.line_with("127.0.0.1:").rsplit(':').next().unwrap())
        .spawn();
    let server = front.line_with("https://");
    let check = |works, mut cluster: Value, user: &Value| {
        cluster["server"] = json!(server);
        let kubeconfig = t.kubeconfig_with("front", |kubeconfig| {
            (kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]) = (cluster, user.clone());
        });
        expect(&t, works, &kubeconfig);
    };
    let pair = |name: &str| json!({"client-certificate": format!("{name}.crt"), "client-key": format!("{name}.key")});
    let trusting = |name: &str| json!({"certificate-authority": name});

    // Without extensions, these are version 1 certificates.
    for format in ["sec1", "pkcs1", "pkcs8"] {
        check(true, trusting("ca.crt"), &pair(format));
    }
    check(false, trusting("ca.crt"), &json!({"client-certificate": "sec1.crt", "client-key": "server.key"}));
    let status = json!({"clientCertificateData": t.read("sec1.crt"), "clientKeyData": t.read("sec1.key")});
    t.write("answer", answer(&status));
    t.write_program("login", "cat answer");
    check(true, trusting("ca.crt"), &json!({"exec": plugin_named("./login")}));

    for (works, cluster) in [
        (true, trusting("server.crt")),
        (true, json!({"certificate-authority": "server.crt", "tls-server-name": "api.example"})),
        (false, json!({"certificate-authority": "server.crt", "tls-server-name": "other.example"})),
        (false, trusting("sec1.crt")),
        (false, json!({})),
        (true, json!({"insecure-skip-tls-verify": true, "certificate-authority": "", "tls-server-name": ""})),
        (false, json!({"insecure-skip-tls-verify": true, "certificate-authority": "sec1.crt"})),
        (true, json!({"certificate-authority-data": t.read("ca.lines")})),
    ] {
        check(works, cluster, &pair("sec1"));
    }
}

#[test]
fn tokens_and_credential_plugins_are_used_as_kubectl_uses_them() {
    let t = Sandbox::new();
    let token = token_of(&t.account("edit"));
    let with_user = |user: Value| t.kubeconfig_with("mine", |kubeconfig| kubeconfig["users"][0]["user"] = user);
    t.write("token", format!("{token}\n"));
    expect(&t, true, &with_user(json!({"tokenFile": "token", "token": "stale"})));
    expect(&t, true, &with_user(json!({"token": token, "client-key": "", "as": "", "exec": plugin_named("absent")})));
    let mut absent = plugin_named("absent");
    absent["installHint"] = json!("Get it from the wiki.");
    t.plugin("list").env("KUBECONFIG", with_user(json!({"exec": absent}))).exits(1).notes("Get it from the wiki.");

    let impersonating = t.kubeconfig_with("impersonating", |kubeconfig| {
        let user = &mut kubeconfig["users"][0]["user"];
        (user["as"], user["as-uid"]) = (json!("visitor"), json!("7"));
    });
    t.plugin("list").env("KUBECONFIG", impersonating).exits(1).notes("\"visitor\" cannot");

    t.write_program("login", "printf '%s\\n' \"$PROFILE $KUBERNETES_EXEC_INFO\" >> calls; cat answer");
    let mut exec = plugin_named("./login");
    (exec["env"], exec["provideClusterInfo"]) = (json!([{"name": "PROFILE", "value": "work"}]), json!(true));
    let kubeconfig = with_user(json!({"token": "", "exec": exec}));
    let calls = |expiry: &str| {
        t.write("calls", "");
        t.write("answer", answer(&json!({"token": token, "expirationTimestamp": expiry})));
        t.plugin("list").env("KUBECONFIG", &kubeconfig).ok();
        t.read("calls")
    };
    assert!(calls("2001-01-01T00:00:00Z").lines().count() > 1);
    let once = calls("2101-01-01T00:00:00Z");
    let request: Value = serde_json::from_str(once.strip_prefix("work ").unwrap()).unwrap();
    assert_eq!(request["spec"]["interactive"], false);
    assert!(request["spec"]["cluster"]["certificate-authority-data"].is_string(), "{request}");
}

#[test]
fn a_tunnel_needs_nothing_from_the_environment_that_starts_borg() {
    let t = Sandbox::with_data("");
    let token = token_of(&t.account("edit"));
    // As the clouds' plugins do, it runs another program, which reads a profile in the home directory.
    t.write_program("tools/cloud-login", "exec cloud-token");
    t.write_program("tools/cloud-token", "cat \"$HOME/profiles/$AWS_PROFILE\"");
    t.write("profiles/work", answer(&json!({"token": token})));
    let proxy = Proxy::forwarding(&t);
    let mut kubeconfig: Value = serde_json::from_str(&fs::read_to_string(&proxy.kubeconfig).unwrap()).unwrap();
    let url = kubeconfig["clusters"][0]["cluster"]["proxy-url"].take();
    kubeconfig["users"][0]["user"] = json!({"exec": plugin_named("cloud-login")});
    t.write(".kube/config", kubeconfig.to_string());
    let path = format!("{}:{}", t.path("tools").display(), std::env::var("PATH").unwrap());
    let today = |line: &str| {
        let run = t.plugin(line).without_env("KUBECONFIG").env("PATH", &path).env("AWS_PROFILE", "work");
        let run = run.env("HTTPS_PROXY", url.as_str().unwrap()).without_env("NO_PROXY").without_env("no_proxy");
        run.env("AWS_SECRET_ACCESS_KEY", "hush")
    };
    let later = r#"env -i HOME="$PWD/other" PATH=/usr/bin:/bin BORG_PASSPHRASE="$BORG_PASSPHRASE" \
        BORG_REPO="$BORG_REPO" BORG_RSH="$BORG_RSH" borg list"#;

    today("connect photos -- sh -c").arg(later).ok().prints("first");
    let setup = today("client-config photos").ok().never_shows("hush").never_shows(&token).stdout;
    t.run("sh -ec").arg(format!("{setup}\n{later}")).ok().prints("first");
    let with_password = url.as_str().unwrap().replace("//", "//me:hush@");
    today("client-config photos").env("HTTPS_PROXY", with_password).ok().notes("HTTPS_PROXY").never_shows("hush");
}
