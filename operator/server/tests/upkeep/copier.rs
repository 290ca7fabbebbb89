//! The copier's rounds, against MinIO on loopback.

use std::{
    fs,
    net::TcpListener,
    os::{fd::OwnedFd, unix::net::UnixListener},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use borg_contract::offsite::CopierReport;
use serde_json::json;

use crate::server::{ACCEPT_LOSS, REPAIR, Server, flip_a_byte};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// Starts the bucket, the copier, and the process that answers it.
fn start(server: &Server) -> [Running; 3] {
    // The kernel gives ports from 32768 up to outgoing connections, and the end-to-end tests take those below 20000.
    let mut addresses = (0..).map(|_| format!("127.0.0.1:{}", fastrand::u16(30_100..32_000)));
    let address = addresses.find(|address| TcpListener::bind(address).is_ok()).unwrap();
    fs::create_dir_all(server.path("s3/plain")).unwrap();
    let mut minio = server.command(Some("minio"));
    minio.args(["server", "s3", "--quiet", "--certs-dir", "certs", "--address", &address]);
    minio.envs([
        ("MINIO_ROOT_USER", "tests"),
        ("MINIO_ROOT_PASSWORD", "secret-key"),
        ("MINIO_UPDATE", "off"),
        ("MINIO_BROWSER", "off"),
    ]);
    let minio = Running(minio.stdout(Stdio::null()).spawn().expect("minio is not installed"));

    let spec = json!({"url": "s3://plain/photos", "endpoint": format!("http://{address}"), "credentialsSecretRef": {"name": "s3"}});
    server.mount("etc/borg-server/offsite.json", &json!({"version": 1, "spec": spec}).to_string());
    server.mount("etc/borg-copier/credentials/AWS_ACCESS_KEY_ID", "tests");
    server.mount("etc/borg-copier/credentials/AWS_SECRET_ACCESS_KEY", "secret-key");
    fs::create_dir_all(server.path("pod/run/borg-copier")).unwrap();
    let listener = UnixListener::bind(server.path("pod/run/borg-copier/socket")).unwrap();
    let copier = Running(server.command(None).args(["copier", "--access", "secret=s3"]).spawn().unwrap());
    let (connection, mut answering) = (listener.accept().unwrap().0, server.command(None));
    answering
        .arg("answer-copier")
        .stdin(OwnedFd::from(connection.try_clone().unwrap()))
        .stdout(OwnedFd::from(connection));
    [copier, Running(answering.spawn().unwrap()), minio]
}

/// Waits for a checkpoint that is newer than `after`, and that passes `is_wanted`.
fn checkpoint(server: &Server, after: &str, is_wanted: impl Fn(&CopierReport) -> bool) -> String {
    let (deadline, path) = (Instant::now() + Duration::from_mins(3), server.path("pod/tmp/borg-server/copier-report"));
    loop {
        let report: CopierReport = serde_json::from_slice(&fs::read(&path).unwrap_or(b"{}".into())).unwrap();
        match report.newest.as_ref().filter(|newest| newest.id != after && is_wanted(&report)) {
            Some(newest) => return newest.id.clone(),
            None => assert!(Instant::now() < deadline, "{report:?}"),
        }
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
#[ignore = "needs minio, which tests/run provides"]
fn a_round_copies_puts_back_what_it_has_copied_and_holds_the_last_checkpoint_before_a_loss() {
    let server = Server::with(&["a", "b"]);
    let mut running = Some(start(&server));
    let is_complete = |report: &CopierReport| report.newest.as_ref().is_some_and(|newest| newest.complete);
    let first = checkpoint(&server, "", is_complete);

    let whole = server.fingerprint();
    flip_a_byte(&server.data_segments()[0]);
    assert_eq!(server.perform(REPAIR).unwrap().trouble, None);
    assert_eq!(server.fingerprint(), whole);

    // A client waits for the segments of a lost commit, which its own write would erase.
    fs::remove_file(server.data_segments().pop().unwrap())
        .and_then(|()| fs::remove_file(server.last_segment()))
        .unwrap();
    server.back_up("c", "c").unwrap();
    assert_eq!((server.trouble(), server.has_whole("b")), (None, true));
    checkpoint(&server, &first, is_complete);

    // The bucket never gets this segment.
    running.take();
    server.back_up("d", "d").unwrap();
    flip_a_byte(&server.data_segments().pop().unwrap());
    assert!(server.trouble().is_some());
    server.perform(ACCEPT_LOSS).unwrap();
    fs::remove_file(server.path("pod/run/borg-copier/socket")).unwrap();
    let _running = start(&server);
    checkpoint(&server, "", |report| !is_complete(report) && !report.held.is_empty());
}
