//! The server's side of `--transport proxy`: an HTTP Upgrade through `pods/proxy` that hands the connection to sshd.
//! The client still has to authenticate to sshd.

use std::{convert::Infallible, io, time::Duration};

use borg_contract::server::UPGRADE_PROTOCOL;
use rustix::process::{Pid, test_kill_process};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::warn;

use super::sshd::Sshd;

const MAX_REQUEST_BYTES: usize = 16 << 10;
/// Proxies on the way add headers of their own.
const MAX_HEADERS: usize = 512;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Each connection gets a separate sshd, so `MaxStartups` does not limit their number.
const MAX_CONNECTIONS: usize = 100;

pub async fn serve(listener: &TcpListener, sshd: &Sshd) -> Infallible {
    let mut requests = JoinSet::new();
    let mut running: Vec<Pid> = Vec::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if requests.len() < MAX_CONNECTIONS => match accepted {
                Ok((connection, _)) => drop(requests.spawn(timeout(REQUEST_TIMEOUT, upgrade(connection)))),
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
            Some(request) = requests.join_next() => {
                running.retain(|pid| test_kill_process(*pid).is_ok());
                if let Ok(Ok(Ok(Some(connection)))) = request && running.len() < MAX_CONNECTIONS {
                    running.extend(sshd.take_over(connection).inspect_err(|error| warn!(%error, "cannot start sshd")));
                }
            }
        }
    }
}

/// Returns the connection if the client asked for an upgrade to ssh.
async fn upgrade(mut connection: TcpStream) -> io::Result<Option<std::net::TcpStream>> {
    let mut request = Vec::new();
    // The client sends nothing more until it has the answer, so this loop cannot consume any ssh traffic.
    let is_for_ssh = loop {
        if request.len() > MAX_REQUEST_BYTES || connection.read_buf(&mut request).await? == 0 {
            return Ok(None);
        }
        if let Some(answer) = asks_for_ssh(&request) {
            break answer;
        }
    };
    if !is_for_ssh {
        connection
            .write_all(b"HTTP/1.1 426 Upgrade Required\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
            .await?;
        return Ok(None);
    }
    connection.set_nodelay(true)?;
    let answer =
        format!("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: {UPGRADE_PROTOCOL}\r\n\r\n");
    connection.write_all(answer.as_bytes()).await?;
    let connection = connection.into_std()?;
    connection.set_nonblocking(false).map(|()| Some(connection))
}

/// `None` while the request is incomplete.
fn asks_for_ssh(bytes: &[u8]) -> Option<bool> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let Ok(status) = request.parse(bytes) else { return Some(false) };
    let is_ours = |header: &httparse::Header<'_>| {
        header.name.eq_ignore_ascii_case("upgrade") && header.value == UPGRADE_PROTOCOL.as_bytes()
    };
    status.is_complete().then(|| request.headers.iter().any(is_ours))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_request_with_our_protocol_in_its_header_is_upgraded() {
        for (request, expected) in [
            ("GET / HTTP/1.1\r\nHost: a\r\nupgrade:  borg-ssh \r\n\r\n", Some(true)),
            ("GET / HTTP/1.1\r\nUpgrade: borg-ssh\r\n", None),
            ("GET / HTTP/1.1\r\nUpgrade: websocket\r\nX: Upgrade: borg-ssh\r\n\r\n", Some(false)),
            ("Upgrade: borg-ssh\r\n\r\n", Some(false)),
            ("SSH-2.0-OpenSSH_9.2\r\n", Some(false)),
        ] {
            assert_eq!(asks_for_ssh(request.as_bytes()), expected, "{request}");
        }
    }
}
