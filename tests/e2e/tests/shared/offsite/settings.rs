//! Each mistake in the settings gets its own message, and credentials stay secret.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    thread,
};

use borg_e2e::{ACCESS_KEY, Front, S3, SECRET_KEY, Sandbox, Trouble, eventually, never_soon};
use serde_json::json;

use super::*;

#[test]
fn each_mistake_has_its_own_message_and_the_secret_is_rotated_without_a_restart() {
    let (s3, plain_http, t) = (S3::minio_with_tls(), S3::minio(), Sandbox::with_data(""));
    let set = |arguments: &str| t.plugin("offsite set photos").words(arguments);
    let mut shown = String::new();
    let mut refused = |arguments: &str, words: &str| shown += &set(arguments).exits(1).notes(words).stderr;
    set(PLAIN).exits(2).notes("--credentials-secret");
    set("s3://locked/a --credentials-secret s3 --lock compliance --keep never").exits(2).notes("cannot be Never");

    // The pod gets both Secrets now, although neither exists.
    refused(
        &format!("{PLAIN} --credentials-secret s3 --ca-secret ca --endpoint {}", s3.endpoint),
        "authority that was given is missing",
    );
    let identity = t.server_identity();
    let store_authority = |path: &std::path::Path| {
        let text = std::fs::read_to_string(path).unwrap();
        t.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ca"}, "stringData": {"ca.crt": text}}),
        );
    };
    store_authority(&borg_e2e::project_path("operator/network/src/certificates/authority.pem"));
    refused(PLAIN, "AWS_SECRET_ACCESS_KEY are not both set");
    t.expect_data();
    t.store_credentials("a wrong secret");
    refused(PLAIN, "signed by an unknown authority");
    store_authority(&s3.authority());
    refused(PLAIN, "does not accept the credentials");
    t.until("Offsite", "CredentialsRefused");
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon()})));
    t.plugin("coverage").exits(3).notes("does not accept the credentials");
    t.plugin("doctor photos").exits(3).prints("does not accept the credentials");
    t.plugin("list -o wide").ok().prints("Ready (off-site failing)");
    t.store_credentials(&format!("\u{feff}{SECRET_KEY}\r\n"));
    refused("s3://absent/photos", "The bucket absent does not exist");
    refused("s3://plain/photos --lock governance", "does not have Object Lock enabled");
    let front = Front::new(&plain_http, false);
    front.set(Trouble::WrongClock);
    refused(&format!("{LOCKED} --endpoint {}", front.endpoint), "but the clock of");
    set(&format!("{LOCKED} --endpoint {}", s3.endpoint)).ok().prints("enforces locks");
    t.sync();
    assert_eq!(t.server_identity(), identity);

    t.until("Offsite", "Copied");
    t.plugin("status photos").ok().prints("s3://locked/photos; copied");
    let metric = |name: &str| t.metric(&format!("borg_repository_{name}"), "photos").unwrap();
    eventually("the metrics are there", || [metric("offsite"), metric("offsite_lag_seconds")] == ["1", "0"]);
    assert!(metric("offsite_bytes").parse::<usize>().unwrap() > Sandbox::data().len());
    s3.offsite(&t, "list").arg(LOCKED).exits(1).notes("--ca-file");
    s3.offsite(&t, "list").arg(LOCKED).arg("--ca-file").arg(s3.authority()).ok().prints("Complete");

    let stored = s3.versions("locked");
    let checkpoint = stored.iter().find(|stored| stored.key.contains("/checkpoints/")).unwrap();
    s3.request("DELETE", &format!("locked/{}", checkpoint.key)).ok();
    let message = t.plugin("offsite sync photos").exits(1).notes("Someone else has deleted").stderr;
    t.advised(&message.replace("release", "release --yes"), "release").ok();
    t.plugin("offsite status photos").ok();
    s3.offsite(&t, "list").arg(LOCKED).arg("--ca-file").arg(s3.authority()).ok().never_shows("someone else");

    shown += &t.kubectl("get borgrepo,deployment,pods,events -o yaml").ok().stdout;
    shown += &t.kubectl("logs deployment/photos --all-containers").ok().prints("CredentialsRefused").stdout;
    shown += &t.plugin("status photos -o json").ok().stdout;
    let processes = "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null || true";
    shown += &t
        .kubectl("exec deployment/photos -c copier -- sh -c")
        .arg(format!("! touch /data/x && {{ {processes}; }}"))
        .ok()
        .stdout;
    shown += &t
        .on_server(&format!(
            "test ! -e /etc/borg-copier; cat /data/.borg-server/offsite/* /etc/borg-server/*.json; {processes}"
        ))
        .ok()
        .stdout;
    assert!([ACCESS_KEY, SECRET_KEY, "a wrong secret"].iter().all(|secret| !shown.contains(secret)), "{shown}");

    set(&format!("{LOCKED} --service-account copier")).exits(1).notes("ServiceAccount copier does not exist");
    t.patch(
        "borgrepo photos",
        &json!({"spec": {"offsite": {"serviceAccountName": "copier", "credentialsSecretRef": null}}}),
    );
    let message = t.until("Offsite", "CredentialsMissing");
    t.until_ready();
    t.expect_data();
    t.plugin("offsite status photos").exits(3).prints("ServiceAccount copier does not exist");
    t.advised(&message, "serviceaccount").ok();
    eventually("the copier runs with it", || t.resource().to_string().contains("Link the ServiceAccount to a role"));
}

/// Answers one request with `body`, and returns its address and that request.
fn issuer(body: String) -> (String, thread::JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let answer = move || {
        let client = listener.accept().unwrap().0;
        let mut input = BufReader::new(&client);
        let mut request: String = (&mut input)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .map(|line| line + "\n")
            .collect();
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        input.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
        write!(&client, "HTTP/1.0 200 OK\r\n\r\n{body}").unwrap();
        request
    };
    (address, thread::spawn(answer))
}

#[test]
fn temporary_credentials_come_only_from_a_service_that_a_variable_names() {
    let (s3, t) = (S3::minio(), Sandbox::new());
    let list =
        || s3.offsite(&t, "list").arg(PLAIN).without_env("AWS_ACCESS_KEY_ID").without_env("AWS_SECRET_ACCESS_KEY");
    list().exits(1).notes("are not both set");
    t.write("token", "the-identity\n");

    let assume =
        "curl -sS --fail-with-body --aws-sigv4 aws:amz:us-east-1:sts -d Action=AssumeRole&Version=2011-06-15 -u";
    let issued = t.run(assume).arg(format!("{ACCESS_KEY}:{SECRET_KEY}")).arg(format!("{}/", s3.endpoint)).ok().stdout;
    let (service, request) = issuer(issued.replace("AssumeRoleRes", "AssumeRoleWithWebIdentityRes"));
    let with_role = list().env("AWS_ROLE_ARN", "role").env("AWS_WEB_IDENTITY_TOKEN_FILE", "token");
    with_role.env("AWS_ENDPOINT_URL_STS", service).ok().notes("the prefix is empty");
    assert!(request.join().unwrap().contains("WebIdentityToken=the-identity"));

    let field = |name: &str| issued.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap().to_owned();
    let (service, request) = issuer(
        json!({"AccessKeyId": field("AccessKeyId"), "SecretAccessKey": field("SecretAccessKey"),
            "Token": field("SessionToken"), "Expiration": field("Expiration")})
        .to_string(),
    );
    list()
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", service)
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token")
        .ok();
    assert!(request.join().unwrap().contains("authorization: the-identity\n"));
}
