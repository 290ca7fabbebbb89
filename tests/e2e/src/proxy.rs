//! A proxy on loopback in front of the API server, which fails in the ways that networks and processes do.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{Process, Sandbox, api};

const LOOPBACK: &str = "127.0.0.1";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// Cuts a connection that has carried nothing for this long.
    CutIdle(Duration),
    CutAll,
    /// Keeps connections open and carries nothing, as when a laptop is shut.
    Swallow,
    /// Lets this many writes through, and cuts the connection of every one after them.
    WritesLeft(usize),
    /// Cuts every connection once this many bytes have passed.
    BytesLeft(usize),
    /// Cuts every request to upgrade to a protocol whose name has this prefix.
    NoUpgrades(&'static str),
    /// Holds everything back for this long in each direction.
    Delay(Duration),
}

#[derive(Debug)]
struct State {
    fault: Fault,
    writes_cut: usize,
    reads: usize,
}

pub struct Proxy {
    pub kubeconfig: PathBuf,
    state: Arc<Mutex<State>>,
    _kubectl: Option<Process>,
}

impl Proxy {
    /// Passes TLS through unread.
    pub fn new(sandbox: &Sandbox) -> Self {
        let (host, port) = api_server();
        let (local, state) = listen(LOOPBACK, format!("{host}:{port}"), |_| true);
        let kubeconfig = sandbox.kubeconfig_with("proxied kubeconfig", |kubeconfig| {
            kubeconfig["clusters"][0]["cluster"]["server"] = json!(format!("https://{local}"));
            kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = json!(host);
        });
        Self { kubeconfig, state, _kubectl: None }
    }

    /// Speaks plain HTTP to `kubectl proxy`, so that it can tell writes from reads.
    pub fn reading(sandbox: &Sandbox) -> Self {
        let kubectl = sandbox.kubectl("proxy --port=0").spawn();
        let (local, state) =
            listen(LOOPBACK, kubectl.line_with("127.0.0.1:").rsplit(' ').next().unwrap().to_owned(), |_| true);
        let kubeconfig = sandbox.kubeconfig_with("plain kubeconfig", |kubeconfig| {
            kubeconfig["clusters"][0]["cluster"] = json!({"server": format!("http://{local}")});
            kubeconfig["users"][0]["user"] = json!({});
        });
        Self { kubeconfig, state, _kubectl: Some(kubectl) }
    }

    /// Acts as a corporate HTTP proxy. The cluster's host name does not resolve, so clients have to use the proxy.
    pub fn forwarding(sandbox: &Sandbox) -> Self {
        let (host, port) = api_server();
        let (local, state) =
            listen(LOOPBACK, format!("{host}:{port}"), |client| accept_connect(client, "CONNECT cluster.invalid:443 "));
        let kubeconfig = sandbox.kubeconfig_with("forwarded kubeconfig", |kubeconfig| {
            let cluster = &mut kubeconfig["clusters"][0]["cluster"];
            (cluster["server"], cluster["tls-server-name"]) = (json!("https://cluster.invalid"), json!(host));
            cluster["proxy-url"] = json!(format!("http://{local}"));
        });
        Self { kubeconfig, state, _kubectl: None }
    }

    pub fn flags(&self) -> [&str; 2] {
        ["--kubeconfig", self.kubeconfig.to_str().unwrap()]
    }

    pub fn set(&self, fault: Fault) {
        *self.state.lock().unwrap() = State { fault, writes_cut: 0, reads: 0 };
    }

    /// How many GET requests [`Self::reading`] has passed on since the fault was set.
    pub fn reads(&self) -> usize {
        self.state.lock().unwrap().reads
    }

    /// How many writes were cut since the fault was set.
    pub fn writes_cut(&self) -> usize {
        self.state.lock().unwrap().writes_cut
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Fault::CutAll);
    }
}

fn api_server() -> (String, String) {
    let server = api::KUBECONFIG["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let address = server.trim_start_matches("https://").trim_end_matches('/');
    let (host, port) = address.rsplit_once(':').unwrap_or((address, "443"));
    (host.to_owned(), port.to_owned())
}

/// Answers a CONNECT request. The client waits for the answer before sending more, so buffering loses no bytes.
fn accept_connect(mut client: &TcpStream, expected: &str) -> bool {
    let head: Vec<String> =
        BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let is_expected = head.iter().any(|line| line.starts_with(expected));
    write!(client, "HTTP/1.1 {}\r\n\r\n", if is_expected { "200 OK" } else { "407 Who are you" }).unwrap();
    is_expected
}

/// Starts an HTTP proxy that pods can reach, and returns its URL. It leads only to `endpoint`, whatever host is asked
/// for, and only with the login `me:p@ss`.
pub fn proxy_to(endpoint: &str) -> String {
    let upstream = endpoint.split_once("://").unwrap().1.to_owned();
    let greet = |client: &TcpStream| accept_connect(client, "Proxy-Authorization: Basic bWU6cEBzcw==");
    format!("http://{}", listen(&crate::setting("BORG_E2E_OWN_ADDRESS"), upstream, greet).0)
}

fn listen(own: &str, upstream: String, greet: fn(&TcpStream) -> bool) -> (String, Arc<Mutex<State>>) {
    let listener = TcpListener::bind((own, 0)).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let state = Arc::new(Mutex::new(State { fault: Fault::None, writes_cut: 0, reads: 0 }));
    let shared = state.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten().filter(greet) {
            let Ok(server) = TcpStream::connect(&upstream) else { continue };
            let last_traffic = Arc::new(Mutex::new(Instant::now()));
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let (state, last_traffic) = (shared.clone(), last_traffic.clone());
                thread::spawn(move || carry(from, to, &state, &last_traffic));
            }
        }
    });
    (address, state)
}

fn carry(mut from: TcpStream, mut to: TcpStream, state: &Mutex<State>, last_traffic: &Mutex<Instant>) {
    from.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    to.set_nodelay(true).unwrap();
    let first_fault = state.lock().unwrap().fault;
    if let Fault::Delay(delay) = first_fault {
        return carry_late(from, to, delay);
    }
    let mut buffer = vec![0; 1 << 16];
    loop {
        let fault = state.lock().unwrap().fault;
        match fault {
            Fault::CutAll => break,
            Fault::CutIdle(limit) if last_traffic.lock().unwrap().elapsed() > limit => break,
            Fault::Swallow => {
                thread::sleep(Duration::from_millis(200));
                continue;
            }
            _ => {}
        }
        let bytes = match from.read(&mut buffer) {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => continue,
            Ok(0) | Err(_) => break,
            Ok(count) => &buffer[..count],
        };
        *last_traffic.lock().unwrap() = Instant::now();
        if !state.lock().unwrap().admit(bytes) || to.write_all(bytes).is_err() {
            break;
        }
    }
    let _ = from.shutdown(Shutdown::Both);
    let _ = to.shutdown(Shutdown::Both);
}

fn carry_late(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, in_flight) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        to.shutdown(Shutdown::Both)
    });
    from.set_read_timeout(None).unwrap();
    // TCP's own handshake takes a round trip too.
    thread::sleep(2 * delay);
    let mut buffer = vec![0; 1 << 18];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        sender.send((Instant::now() + delay, buffer[..count].to_vec())).unwrap();
    }
}

/// Events do not count as writes, because nothing depends on them.
fn is_write(bytes: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(64)]);
    ["POST /", "PATCH /", "DELETE /"].iter().any(|verb| start.starts_with(verb)) && !start.contains("/events.k8s.io/")
}

impl State {
    fn admit(&mut self, bytes: &[u8]) -> bool {
        self.reads += usize::from(bytes.starts_with(b"GET /"));
        match &mut self.fault {
            Fault::BytesLeft(left) => {
                *left = left.saturating_sub(bytes.len());
                return *left > 0;
            }
            Fault::NoUpgrades(protocol) => {
                return !String::from_utf8_lossy(bytes).to_lowercase().contains(&format!("\nupgrade: {protocol}"));
            }
            _ if !is_write(bytes) => return true,
            Fault::WritesLeft(0) => self.writes_cut += 1,
            Fault::WritesLeft(left) => *left -= 1,
            _ => {}
        }
        self.writes_cut == 0
    }
}
