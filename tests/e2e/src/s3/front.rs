//! A proxy in front of an S3 server. It counts what passes, and fails in the ways that networks and servers do.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimePrinter};

use super::{S3, elements};
use crate::setting;

/// Every listing is cut into pages of this many entries.
const PAGE: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    None,
    Down,
    /// A third of all requests get a 500 or a 503, or are cut during the upload or before the reply.
    Flaky,
    /// Uploads of packs wait until the trouble is over.
    Stalled,
    /// Checkpoints are stored, but their replies are lost.
    LosesLastReply,
    WrongClock,
}

struct State {
    trouble: Trouble,
    random: Rng,
    is_paging: bool,
    /// The method, the path and the size of each request.
    requests: Vec<(String, usize)>,
}

pub struct Front {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Front {
    pub fn new(s3: &S3, is_paging: bool) -> Self {
        let listener = TcpListener::bind((setting("BORG_E2E_OWN_ADDRESS"), 0)).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = State { trouble: Trouble::None, random: Rng::with_seed(1), is_paging, requests: Vec::new() };
        let state = Arc::new(Mutex::new(state));
        let (shared, upstream) = (state.clone(), s3.endpoint.replace("http://", ""));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, upstream) = (shared.clone(), upstream.clone());
                thread::spawn(move || relay(&client, &upstream, &state));
            }
        });
        Self { endpoint, state }
    }

    pub fn set(&self, trouble: Trouble) {
        self.state.lock().unwrap().trouble = trouble;
    }

    /// The requests since the last call, each as `METHOD PATH` with the bytes that it sent.
    pub fn take_requests(&self) -> Vec<(String, usize)> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    /// Forgets the requests so far, and waits for one that is a `method` on something in `folder`.
    pub fn until_request(&self, method: &str, folder: &str) {
        let is_wanted = |(line, _): &(String, usize)| line.starts_with(method) && line.contains(folder);
        crate::eventually(&format!("a {method} reaches {folder}"), || self.take_requests().iter().any(is_wanted));
    }
}

/// Serves one request. It goes upstream as HTTP/1.0, whose reply is never chunked and ends with the connection.
fn relay(mut client: &TcpStream, upstream: &str, state: &Mutex<State>) -> io::Result<()> {
    let mut input = BufReader::new(client);
    let mut head: Vec<String> =
        (&mut input).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    if head.extract_if(.., |header| header.starts_with("expect:")).count() > 0 {
        client.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let Some(line) = head.first() else { return Ok(()) };
    let length = head.iter().find_map(|header| header.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let (length, is_put): (usize, _) = (length.unwrap_or(0), line.starts_with("PUT"));
    let (trouble, dice, is_paging) = {
        let mut state = state.lock().unwrap();
        state.requests.push((line.split('?').next().unwrap().to_owned(), length + head.concat().len()));
        (state.trouble, state.random.u8(..12), state.is_paging)
    };
    while is_put && line.contains("/packs/") && state.lock().unwrap().trouble == Trouble::Stalled {
        thread::sleep(Duration::from_millis(50));
    }
    let mut body = vec![0; length];
    input.read_exact(&mut body)?;
    let refusal = |status: &str, code: &str| format!("HTTP/1.0 {status}\r\n\r\n<Error><Code>{code}</Code></Error>");
    match (trouble, dice) {
        (Trouble::Down, _) => return Ok(()),
        (Trouble::Flaky, 0) => {
            return client.write_all(refusal("500 Internal Server Error", "InternalError").as_bytes());
        }
        (Trouble::Flaky, 1) => return client.write_all(refusal("503 Slow Down", "SlowDown").as_bytes()),
        _ => {}
    }
    let mut server = TcpStream::connect(upstream)?;
    server.write_all(format!("{}\r\n\r\n", head.join("\r\n").replacen(" HTTP/1.1", " HTTP/1.0", 1)).as_bytes())?;
    if (trouble, dice) == (Trouble::Flaky, 2) {
        return server.write_all(&body[..length / 2]);
    }
    server.write_all(&body)?;
    let mut reply = Vec::new();
    server.read_to_end(&mut reply)?;
    match trouble {
        Trouble::Flaky if dice == 3 => {
            reply.truncate(if is_put || line.starts_with("DELETE") { 0 } else { reply.len() / 2 })
        }
        Trouble::LosesLastReply if is_put && line.contains("/checkpoints/") => reply.clear(),
        Trouble::WrongClock => {
            let date =
                DateTimePrinter::new().timestamp_to_rfc9110_string(&(Timestamp::now() + SignedDuration::from_hours(2)));
            reply = String::from_utf8_lossy(&reply)
                .replacen("\r\nDate: ", &format!("\r\nDate: {}\r\nWas: ", date.unwrap()), 1)
                .into();
        }
        _ if is_paging && line.contains("versions=") => reply = first_page(&String::from_utf8_lossy(&reply)).into(),
        _ => {}
    }
    client.write_all(&reply)
}

fn first_page(reply: &str) -> String {
    let versions = elements(reply, "Version");
    if versions.len() <= PAGE {
        return reply.to_owned();
    }
    let last = &versions[PAGE - 1];
    assert!(!reply.contains("<DeleteMarker>"), "paging does not keep delete markers in their place");
    let entries: String = versions[..PAGE].iter().map(|version| format!("<Version>{version}</Version>")).collect();
    format!(
        "HTTP/1.0 200 OK\r\n\r\n<ListVersionsResult><IsTruncated>true</IsTruncated><NextKeyMarker>{}</NextKeyMarker>\
         <NextVersionIdMarker>{}</NextVersionIdMarker>{entries}</ListVersionsResult>",
        elements(last, "Key")[0],
        elements(last, "VersionId")[0]
    )
}
