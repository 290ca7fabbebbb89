//! The off-site copy, against real S3 servers.

mod attack;
mod damage;
mod defaults;
mod faults;
mod loss;
mod providers;
mod repair;
mod settings;
mod writers;

use borg_e2e::{S3, Sandbox};
use serde_json::{Value, json};

const PLAIN: &str = "s3://plain/photos";
const LOCKED: &str = "s3://locked/photos";

/// A repository with the archive `first`, which is copied to [`PLAIN`] unless `settings` say otherwise.
fn copied(endpoint: &str, settings: &Value) -> Sandbox {
    let mut offsite = json!({"url": PLAIN, "endpoint": endpoint});
    offsite.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    let t = Sandbox::with_offsite("256Mi", &offsite);
    t.store_data();
    t
}

/// Fetches with `arguments` into a new directory, checks all its data, and returns the directory.
#[track_caller]
fn fetch_whole(s3: &S3, t: &Sandbox, arguments: &str) -> String {
    let directory = format!("fetched-{}", fastrand::u32(..));
    s3.offsite(t, "fetch").words(arguments).arg(&directory).ok();
    t.local_borg(&directory, "check --verify-data").ok();
    directory
}

fn archives_in(t: &Sandbox, directory: &str) -> Vec<String> {
    t.local_borg(directory, "list --short").ok().stdout.lines().map(str::to_owned).collect()
}

/// A new namespace and a new client, with the bucket's credentials.
fn elsewhere() -> Sandbox {
    let t = Sandbox::new();
    t.store_credentials(borg_e2e::SECRET_KEY);
    t
}

fn create_from(t: &Sandbox, url: &str, endpoint: &str) -> borg_e2e::Run {
    t.plugin("create photos --ssh-key .ssh/id_ed25519.pub --credentials-secret s3 --from")
        .arg(url)
        .arg("--endpoint")
        .arg(endpoint)
}
