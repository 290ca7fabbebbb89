//! Buckets, certificates and proxies as people have them. `operator/storage` has the providers that are only imitated.

use borg_e2e::{ACCESS_KEY, S3, SECRET_KEY, Sandbox, proxy_to};

use super::{LOCKED, PLAIN};

#[test]
fn garage_is_never_called_locked_and_names_its_region() {
    let (s3, t) = (S3::garage(), Sandbox::with_data(""));
    let set = |secret: &str, flags: &str| {
        let set =
            t.plugin(&format!("offsite set photos {LOCKED} --credentials-file - --endpoint {} {flags}", s3.endpoint));
        set.input(format!("AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY={secret}\n"))
    };
    set("wrong", "").exits(1).notes("does not accept the credentials");
    set(SECRET_KEY, "").ok().prints("The copy is not locked");
    let checkpoint = t.sync();
    let message = set(SECRET_KEY, "--lock compliance")
        .exits(1)
        .notes("cannot lock")
        .never_shows("The copy has")
        .never_shows("The copy is")
        .stderr;
    t.advised(&message, "--lock none").ok();
    t.plugin("offsite set photos s3://Plain/photos").exits(1).notes(&format!("no longer copied to {LOCKED}"));
    s3.offsite(&t, "list").arg(LOCKED).ok().prints(&checkpoint).never_shows("locked until");
    s3.offsite(&t, "list --region auto").arg(LOCKED).exits(1).notes("is in the region garage");
}

#[test]
fn a_self_signed_server_behind_a_proxy_takes_a_secret_that_a_shell_would_change() {
    let (s3, t) = (S3::minio_self_signed("s3.invalid", "pa$$word&7"), Sandbox::with_data(""));
    let proxy = proxy_to(&s3.endpoint);
    let keys = |secret: &str| format!("AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY={secret}\n");
    let flags = format!("{PLAIN} --endpoint https://s3.invalid --credentials-file s3.env");
    let set = || t.plugin(&format!("offsite set photos {flags} --proxy {proxy} --ca-file")).arg(s3.authority());
    t.write("s3.env", keys("'pa$$word&7'") + "PROXY_USER=me:p@ss\n");
    set().ok().never_shows("p@ss");
    let checkpoint = t.sync();

    t.write("s3.env", keys("pa$$word&7"));
    let list = |login: &str| {
        let list = t.plugin(&format!("offsite list {flags}")).env("HTTPS_PROXY", proxy.replace("//", login));
        ["AWS_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().fold(list, borg_e2e::Run::without_env)
    };
    let logged_in = || list("//me:p%40ss@");
    logged_in().exits(1).notes("unknown authority").notes("pass it with --ca-file");
    logged_in().arg("--ca-file").arg(s3.authority()).ok().prints(&checkpoint);
    for variable in ["AWS_CA_BUNDLE", "SSL_CERT_FILE"] {
        logged_in().env(variable, s3.authority()).ok().prints(&checkpoint);
    }
    let other = borg_e2e::project_path("operator/network/src/certificates/authority.pem");
    logged_in().arg("--ca-file").arg(other).exits(1).never_shows("pass it with --ca-file");
    let (refused, bypassed) = (list("//me:wrong@").spawn(), logged_in().env("NO_PROXY", "*.invalid:443").spawn());
    refused.wait().exited(1).notes("the proxy has not connected").never_shows("wrong");
    bypassed.wait().exited(1).notes("cannot be reached").never_shows("proxy");
}
