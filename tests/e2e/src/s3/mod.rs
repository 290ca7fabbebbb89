//! A real S3 server for one test, on an address that the cluster's pods can reach.

mod front;
mod servers;

use std::{fs, path::PathBuf, process::Command};

pub use front::{Front, Trouble};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, Run, Sandbox};

/// Garage takes keys only of this form.
pub const ACCESS_KEY: &str = "GK0123456789abcdef01234567";
pub const SECRET_KEY: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2";

pub struct S3 {
    pub endpoint: String,
    region: &'static str,
    secret_key: &'static str,
    /// It comes before its directory, so that it ends first.
    _server: Process,
    directory: TempDir,
}

/// An object version or a delete marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub key: String,
    pub version: String,
    pub bytes: u64,
}

/// The text of each element `name` in `xml`.
fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let (start, end) = (format!("<{name}>"), format!("</{name}>"));
    xml.split(&start).skip(1).map(|rest| rest.split(&end).next().unwrap()).collect()
}

impl S3 {
    pub fn authority(&self) -> PathBuf {
        self.directory.path().join("ca.crt")
    }

    /// A request with all rights, made with curl. The names in the query must be in order, each with its `=`.
    pub fn request(&self, method: &str, path: &str) -> Run {
        let curl = in_directory(&self.directory, "curl")
            .words(&format!("-sS --fail-with-body --aws-sigv4 aws:amz:{}:s3 -X", self.region))
            .arg(method);
        let curl = curl
            .arg("-u")
            .arg(format!("{ACCESS_KEY}:{}", self.secret_key))
            .words("-H x-amz-content-sha256:UNSIGNED-PAYLOAD");
        curl.words(if self.endpoint.starts_with("https") { "--insecure" } else { "" })
            .arg(format!("{}/{path}", self.endpoint))
    }

    pub fn get(&self, bucket: &str, key: &str) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        self.request("GET", &format!("{bucket}/{key}")).arg("-o").arg(file.path()).ok();
        fs::read(file).unwrap()
    }

    pub fn put(&self, bucket: &str, key: &str, bytes: &[u8]) {
        self.request("PUT", &format!("{bucket}/{key}"))
            .words("-H content-type:application/octet-stream --data-binary @-")
            .input(bytes)
            .ok();
    }

    /// Changes bytes of a large object on MinIO's own disk.
    pub fn rot(&self, bucket: &str, key: &str) {
        let script = format!("printf damage | dd of=$(ls data/{bucket}/{key}/*/part.1) bs=1 seek=5000 conv=notrunc");
        in_directory(&self.directory, "sh").arg("-ec").arg(script).ok();
    }

    /// Everything in the bucket, delete markers included.
    pub fn versions(&self, bucket: &str) -> Vec<Stored> {
        let (mut found, mut after) =
            (Vec::new(), if self.region == servers::GARAGE { "list-type=2" } else { "versions=" }.to_owned());
        loop {
            let page = self.request("GET", &format!("{bucket}?{after}")).ok().stdout;
            for entry in ["Version", "DeleteMarker", "Contents"].iter().flat_map(|kind| elements(&page, kind)) {
                let field = |name| elements(entry, name).concat();
                found.push(Stored {
                    key: field("Key"),
                    version: field("VersionId"),
                    bytes: field("Size").parse().unwrap_or(0),
                });
            }
            if elements(&page, "IsTruncated") != ["true"] {
                return found;
            }
            let Stored { key, version, .. } = found.iter().max_by_key(|stored| &stored.key).unwrap();
            after = format!("key-marker={}&version-id-marker={version}&versions=", key.replace('/', "%2F"));
        }
    }

    /// The objects below `prefix` that no checkpoint needs, and any multipart upload that has not ended.
    pub fn leftovers(&self, t: &Sandbox, bucket: &str, prefix: &str) -> Vec<String> {
        let mut left: Vec<Stored> =
            self.versions(bucket).into_iter().filter(|stored| stored.key.starts_with(prefix)).collect();
        let checkpoints: Vec<Stored> = left.extract_if(.., |stored| stored.key.contains("/checkpoints/")).collect();
        for checkpoint in checkpoints {
            let list = serde_json::from_slice::<Value>(&self.get(bucket, &checkpoint.key)).unwrap()["contents"].take();
            let packed = self.get(bucket, &format!("{prefix}/{}", list["name"].as_str().unwrap()));
            let contents: Value = serde_json::from_str(&t.run("gunzip").input(packed).ok().stdout).unwrap();
            for object in contents["packs"].as_object().unwrap().values().chain([&list]) {
                left.retain(|stored| {
                    !(stored.key.ends_with(object["name"].as_str().unwrap()) && object["versionId"] == stored.version)
                });
            }
        }
        let uploads = self.request("GET", &format!("{bucket}?uploads=")).ok().stdout;
        left.into_iter()
            .map(|stored| stored.key)
            .chain(elements(&uploads, "Upload").into_iter().map(str::to_owned))
            .collect()
    }

    /// Gives a command the variables with which the plugin and rclone reach this server. Rclone calls it `s3:`.
    pub fn reach(&self, run: Run) -> Run {
        let settings = [
            ("TYPE", "s3"),
            ("PROVIDER", "Minio"),
            ("ENV_AUTH", "true"),
            ("ENDPOINT", &self.endpoint),
            ("REGION", self.region),
        ];
        let run = settings.iter().fold(run, |run, (name, value)| run.env(&format!("RCLONE_CONFIG_S3_{name}"), value));
        let run = run
            .env("AWS_ACCESS_KEY_ID", ACCESS_KEY)
            .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
            .without_env("AWS_CA_BUNDLE");
        run.env("AWS_ENDPOINT_URL", &self.endpoint)
    }

    /// An `offsite` command on a machine that has no cluster.
    pub fn offsite(&self, t: &Sandbox, arguments: &str) -> Run {
        self.reach(t.plugin("offsite").words(arguments)).env("KUBECONFIG", t.path("no such file"))
    }

    pub fn checkpoints(&self, t: &Sandbox, url: &str) -> Vec<Value> {
        self.offsite(t, "list").arg(url).json()["items"].as_array().unwrap().clone()
    }
}

fn in_directory(directory: &TempDir, program: &str) -> Run {
    let mut command = Command::new(program);
    command.current_dir(directory.path()).env("HOME", directory.path());
    Run(command)
}

impl Sandbox {
    /// Creates or changes the Secret `s3`.
    pub fn store_credentials(&self, secret_key: &str) {
        let keys = json!({"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": secret_key});
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": keys}));
    }

    /// A sandbox with a ready repository that was created with that `spec.offsite`, and so needs no restart.
    pub fn with_offsite(storage: &str, offsite: &Value) -> Self {
        let t = Self::new();
        t.store_credentials(SECRET_KEY);
        t.apply(&t.offsite_manifest(storage, offsite));
        t.until_ready();
        t
    }

    pub fn offsite_manifest(&self, storage: &str, offsite: &Value) -> Value {
        let mut offsite = offsite.clone();
        offsite["credentialsSecretRef"] = json!({"name": "s3"});
        self.manifest(&json!({"storage": storage, "offsite": offsite}))
    }

    /// Waits until the last commit is in the bucket, and returns its checkpoint.
    #[track_caller]
    pub fn sync(&self) -> String {
        self.plugin("offsite sync photos").json()["checkpoint"]["id"].as_str().unwrap().to_owned()
    }

    /// Borg on a repository in the user's home directory, as a client that has seen no other.
    pub fn local_borg(&self, directory: &str, arguments: &str) -> Run {
        let borg = self.run("borg").words(arguments).env("BORG_REPO", self.path(directory));
        borg.env("BORG_BASE_DIR", self.path(&format!("{directory}.client")))
    }

    /// Kills the process in `container` whose command line has `pattern`, if there is one.
    pub fn kill_in(&self, container: &str, pattern: &str) {
        let script = format!(
            "for p in /proc/[0-9]*; do [ $p != /proc/1 ] && [ $p != /proc/$$ ] && grep -qa '{pattern}' $p/cmdline && kill -9 ${{p#/proc/}}; done"
        );
        self.kubectl("exec deployment/photos -c").arg(container).words("-- sh -c").arg(script).output();
    }
}
