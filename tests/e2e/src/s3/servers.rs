//! Starts the S3 servers. Each gets the bucket `plain`, and `locked`, which has Object Lock where there is such a thing.

use std::{env, fs, net::TcpListener};

use serde_json::json;
use tempfile::TempDir;

use super::{ACCESS_KEY, S3, SECRET_KEY, in_directory};
use crate::{Process, eventually, project_path, setting};

/// Garage's usual region. No test names it to the product.
pub(super) const GARAGE: &str = "garage";
const OPENSSL: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";

fn free_port() -> u16 {
    // The kernel gives ports from 32768 up to outgoing connections, which could take one before the server does.
    (0..).map(|_| fastrand::u16(10_000..20_000)).find(|port| TcpListener::bind(("0.0.0.0", *port)).is_ok()).unwrap()
}

impl S3 {
    pub fn minio() -> Self {
        Self::start_minio("http", tempfile::tempdir().unwrap(), SECRET_KEY)
    }

    /// The same over TLS, with a certificate from the authority in [`Self::authority`].
    pub fn minio_with_tls() -> Self {
        let directory = tempfile::tempdir().unwrap();

        let script = format!(
            "mkdir certs; {OPENSSL} -subj /CN=s3-authority -keyout ca.key -out ca.crt; \
             {OPENSSL} -subj /CN=s3 -CA ca.crt -CAkey ca.key -keyout certs/private.key -out certs/public.crt \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{}",
            setting("BORG_E2E_OWN_ADDRESS")
        );
        in_directory(&directory, "sh").arg("-ec").arg(script).ok();
        Self::start_minio("https", directory, SECRET_KEY)
    }

    /// Over TLS, with the simplest certificate for `host` in [`Self::authority`].
    pub fn minio_self_signed(host: &str, secret_key: &'static str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let script = format!(
            "mkdir certs; {OPENSSL} -subj /CN={host} -keyout certs/private.key -out ca.crt; cp ca.crt certs/public.crt"
        );
        in_directory(&directory, "sh").arg("-ec").arg(script).ok();
        Self::start_minio("https", directory, secret_key)
    }

    fn start_minio(scheme: &str, directory: TempDir, secret_key: &'static str) -> Self {
        let address = format!("{}:{}", setting("BORG_E2E_OWN_ADDRESS"), free_port());
        let minio =
            in_directory(&directory, "minio").words("server data --quiet --certs-dir certs --address").arg(&address);
        let minio = minio.env("MINIO_ROOT_USER", ACCESS_KEY).env("MINIO_ROOT_PASSWORD", secret_key);
        let server = minio.env("MINIO_UPDATE", "off").env("MINIO_BROWSER", "off").spawn();
        Self { secret_key, ..Self::at(format!("{scheme}://{address}"), server, directory) }.with_buckets()
    }

    pub fn seaweed() -> Self {
        let (directory, address, port) = (tempfile::tempdir().unwrap(), setting("BORG_E2E_OWN_ADDRESS"), free_port());
        let identity = json!({"name": "tests", "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}], "actions": ["Admin"]});
        fs::write(directory.path().join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
        let ports = ["master", "volume", "filer"].map(|part| format!("-{part}.port={}", free_port())).join(" ");
        let flags =
            format!("server -dir=. -ip={address} {ports} -s3 -s3.port={port} -s3.config=s3.json -s3.port.iceberg=0");
        let server = in_directory(&directory, "weed")
            .words(&flags)
            .words("-master.volumeSizeLimitMB=64 -volume.max=100")
            .spawn();
        Self::at(format!("http://{address}:{port}"), server, directory).with_buckets()
    }

    /// The server for the stories that need no lock: Garage, or Ceph with `BORG_E2E_S3=radosgw`.
    pub fn for_stories() -> Self {
        match env::var("BORG_E2E_S3").as_deref() {
            Ok("radosgw") => Self::radosgw(),
            Ok(other) => panic!("BORG_E2E_S3 cannot be {other}"),
            Err(_) => Self::garage(),
        }
    }

    pub fn garage() -> Self {
        let (directory, address) =
            (tempfile::tempdir().unwrap(), format!("{}:{}", setting("BORG_E2E_OWN_ADDRESS"), free_port()));
        let own = format!("127.0.0.1:{}", free_port());
        let config = format!(
            "metadata_dir = 'meta'\ndata_dir = 'data'\ndb_engine = 'sqlite'\nreplication_factor = 1\n\
             rpc_bind_addr = '{own}'\nrpc_public_addr = '{own}'\nrpc_secret = '{SECRET_KEY}'\n\
             [s3_api]\ns3_region = '{GARAGE}'\napi_bind_addr = '{address}'\n"
        );
        fs::write(directory.path().join("garage.toml"), config).unwrap();
        let garage = |arguments: &str| {
            in_directory(&directory, "garage").words("-c garage.toml").words(arguments).env("RUST_LOG", "warn")
        };
        let server = garage("server").spawn();
        eventually("Garage has started", || garage("status").succeeds());
        garage(&format!("layout assign -z a -c 10G {:.16}", garage("node id -q").ok().stdout)).ok();
        garage("layout apply --version 1").ok();
        garage(&format!("key import --yes {ACCESS_KEY} {SECRET_KEY}")).ok();
        garage(&format!("key allow --create-bucket {ACCESS_KEY}")).ok();
        Self { region: GARAGE, ..Self::at(format!("http://{address}"), server, directory) }.with_buckets()
    }

    fn radosgw() -> Self {
        let (directory, address) =
            (tempfile::tempdir().unwrap(), format!("{}:{}", setting("BORG_E2E_OWN_ADDRESS"), free_port()));
        // Its daemons end with the first process of their namespace.
        let script = in_directory(&directory, "unshare")
            .words("--pid --fork --kill-child --mount-proc")
            .arg(project_path("tests/cluster/radosgw"));
        let server = script.words(&format!("{address} {} {ACCESS_KEY} {SECRET_KEY}", free_port())).spawn();
        Self::at(format!("http://{address}"), server, directory).with_buckets()
    }

    fn at(endpoint: String, server: Process, directory: TempDir) -> Self {
        Self { endpoint, region: "us-east-1", secret_key: SECRET_KEY, _server: server, directory }
    }

    fn with_buckets(self) -> Self {
        eventually("the S3 server has started", || self.request("PUT", "plain").succeeds());
        self.request("PUT", "locked").arg("-H").arg("x-amz-bucket-object-lock-enabled: true").ok();
        self
    }
}
