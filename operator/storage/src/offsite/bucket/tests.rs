//! What some providers do, imitated by a server on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use super::*;
use crate::offsite::Catalog;

const NO_VERSIONS: &str = "<ListVersionsResult><IsTruncated>false</IsTruncated></ListVersionsResult>";

/// The head of each request, in lower case.
type Requests = Arc<Mutex<Vec<String>>>;

/// Answers with a status, any headers and a body. It is also the proxy, so it sees the requests for any host.
fn server(answer: impl Fn(&str) -> (&'static str, String) + Send + 'static) -> (Bucket, Requests) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Requests::default());
    let address = Address {
        bucket: "family-backups".to_owned(),
        prefix: "p".to_owned(),
        endpoint: Some("http://s3.example".to_owned()),
        proxy: Some(format!("http://{}", listener.local_addr().unwrap())),
        ..Address::default()
    };
    let seen = requests.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            assert!(read_request(&client).starts_with("connect "));
            write!(&client, "HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let head = read_request(&client);
            let (status, body) = answer(&head);
            seen.lock().unwrap().push(head);
            write!(&client, "HTTP/1.0 {status}\r\n\r\n{body}").unwrap();
        }
    });
    (Bucket::new(&address, CredentialSource::of_keys(|_| Some("the-key".to_owned()))).unwrap(), requests)
}

fn read_request(client: &TcpStream) -> String {
    let mut input = BufReader::new(client);
    let lines = (&mut input).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    input.take(length.unwrap_or(0)).read_to_end(&mut Vec::new()).unwrap();
    head
}

fn complaint(code: &str) -> String {
    format!("<Error><Code>{code}</Code></Error>")
}

fn entry(element: &str, key: &str, more: &str) -> String {
    format!(
        "<{element}><Key>{key}</Key><LastModified>2027-01-01T00:00:00Z</LastModified><Size>1</Size>{more}</{element}>"
    )
}

fn names(bucket: &Bucket) -> Vec<String> {
    bucket.list("").unwrap().into_iter().map(|version| version.name).collect()
}

#[test]
fn a_server_without_versions_is_listed_plainly_is_never_given_one_and_cannot_lock() {
    let of_google = format!(
        "<ListBucketResult><IsTruncated>false</IsTruncated>{}</ListBucketResult>",
        entry("Version", "p/old", "")
    );
    for refusal in [("501 Not Implemented", complaint("NotImplemented")), ("200 OK", of_google)] {
        let (bucket, requests) = server(move |request| {
            let page =
                |more: &str, key| format!("<ListBucketResult>{more}{}</ListBucketResult>", entry("Contents", key, ""));
            match request {
                _ if request.contains("versions=") => refusal.clone(),
                _ if request.contains("continuation-token=next") => {
                    ("200 OK", page("<IsTruncated>false</IsTruncated>", "p/b"))
                }
                _ if request.contains("list-type=2") => (
                    "200 OK",
                    page("<IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>", "p/a"),
                ),
                _ => ("200 OK\r\nx-amz-version-id: unlisted", String::new()),
            }
        });
        let receipt = bucket.put("a".to_owned(), b"a", None).unwrap();
        assert_eq!(
            (names(&bucket), &receipt.version_id),
            (vec!["a".to_owned(), "b".to_owned()], &bucket.list("").unwrap()[0].id)
        );
        bucket.get("a", &receipt.version_id, 1).unwrap();
        bucket.delete("a", &receipt.version_id).unwrap();
        let lock = Lock { mode: LockMode::Compliance, until: Timestamp::MAX };
        assert_eq!(bucket.put("a".to_owned(), b"a", Some(lock)).err().unwrap().kind, ErrorKind::CannotLock);
        assert!(!requests.lock().unwrap().concat().contains("versionid"));
    }
}

#[test]
fn a_denied_listing_of_versions_is_not_taken_for_a_server_without_them() {
    let (bucket, requests) = server(|_| ("403 Forbidden", complaint("AccessDenied")));
    assert_eq!((bucket.list("").unwrap_err().kind, requests.lock().unwrap().len()), (ErrorKind::AccessDenied, 1));
}

#[test]
fn the_bucket_moves_into_the_host_once_the_server_has_refused_it_in_the_path() {
    for code in ["SecondLevelDomainForbidden", "PathStyleDomainForbidden"] {
        let (bucket, requests) = server(move |request| match request.contains("host: family-backups.s3.example") {
            true => ("200 OK", NO_VERSIONS.to_owned()),
            false => ("403 Forbidden", complaint(code)),
        });
        assert!(names(&bucket).is_empty() && names(&bucket).is_empty());
        let in_path =
            requests.lock().unwrap().iter().map(|request| request.contains(" /family-backups/")).collect::<Vec<_>>();
        assert_eq!(in_path, [true, false, false]);
    }
}

#[test]
fn every_upload_has_a_checksum_that_the_server_takes_and_verifies() {
    let (both, crc, md5) = ((true, true), (true, false), (false, true));
    for (to_a_crc, expected) in [
        ("200 OK\r\nx-amz-checksum-crc32: 6Le+Qw==", &[both, crc][..]),
        ("200 OK", &[both, md5]),
        ("400 Bad Request", &[both, md5, md5]),
        ("501 Not Implemented", &[both, md5, md5]),
    ] {
        let (bucket, requests) = server(move |request| {
            (if request.contains(CRC_HEADER) { to_a_crc } else { "200 OK" }, NO_VERSIONS.to_owned())
        });
        for name in ["first", "second"] {
            bucket.put(name.to_owned(), b"a", None).unwrap();
        }
        let requests = requests.lock().unwrap();
        let uploads = requests.iter().filter(|request| request.starts_with("put"));
        assert_eq!(
            Vec::from_iter(uploads.map(|put| (put.contains(CRC_HEADER), put.contains("content-md5")))),
            expected
        );
    }
}

#[test]
fn names_and_the_position_of_the_next_page_are_decoded() {
    let (bucket, _) = server(|request| {
        assert!(request.contains("encoding-type=url"));
        let (more, key) = match request.contains("key-marker=p%2fa%20%2b%01&") {
            true => ("<IsTruncated>false</IsTruncated>", "p%2Fb"),
            false => (
                "<EncodingType>url</EncodingType><IsTruncated>true</IsTruncated><NextKeyMarker>p/a+%2B%01</NextKeyMarker>",
                "p/a+%2B%01",
            ),
        };
        ("200 OK", format!("<ListVersionsResult>{more}{}</ListVersionsResult>", entry("Version", key, "")))
    });
    assert_eq!(names(&bucket), ["a +\u{1}", "b"]);
}

#[test]
fn an_object_in_glacier_is_told_from_one_in_a_class_that_can_be_read_and_from_a_missing_permission() {
    let (bucket, _) = server(|request| match request {
        _ if request.contains("versions=") => {
            let entries = [("cold", "Archive"), ("thawed", "GLACIER"), ("cheap", "GLACIER_IR")].map(|(name, class)| {
                entry(
                    "Version",
                    &format!("p/0123456789abcdef/checkpoints/{name}"),
                    &format!("<StorageClass>{class}</StorageClass>"),
                )
            });
            ("200 OK", NO_VERSIONS.replace("<Is", &format!("{}<Is", entries.concat())))
        }
        _ if request.contains("/cold?") => ("403 Forbidden", complaint("InvalidObjectState")),
        _ => ("206 Partial Content", "a".to_owned()),
    });
    let listing = bucket.list("").unwrap();
    assert_eq!(Vec::from_iter(bucket.archive_classes(&listing).unwrap()), ["Archive", "GLACIER"]);
    assert!(
        Catalog::read(&bucket).unwrap().tampering.iter().any(|(_, finding)| finding.contains("archive storage class"))
    );
}
