//! Merges the small messages of an upload through a port-forward.
//!
//! kube's `Portforwarder` sends each 4 KiB as a WebSocket message with a write of its own, and the API server, the
//! kubelet and the container runtime each pay for every one. It has no setting for that, so this works beneath it.

use std::{
    io, iter,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use futures::{FutureExt, SinkExt, StreamExt};
use hyper_util::{
    client::legacy::connect::{Connected, Connection},
    rt::TokioIo,
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf, ReadHalf};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        self, Message,
        protocol::{Role, WebSocketConfig},
    },
};

/// So a merged message has at most 256 KiB. The API server allows 32 MiB.
const MESSAGES_AT_ONCE: usize = 64;
const BUFFER_BYTES: usize = 256 << 10;

/// Every response has that of its connection among its extensions.
#[derive(Clone, Default)]
pub struct Switch(Arc<OnceLock<()>>);

impl Switch {
    /// From now on, everything that is written to the connection must be the messages of a port-forward.
    pub fn start_merging(&self) {
        self.0.get_or_init(|| ());
    }
}

type Writer = Pin<Box<dyn AsyncWrite + Send>>;

/// A connection to the API server. It passes everything on unchanged, until its [`Switch`] is thrown.
pub struct Merging<C> {
    reader: ReadHalf<TokioIo<C>>,
    writer: Writer,
    /// `None` once the merging has begun.
    switch: Option<Switch>,
}

pub fn wrap<C: hyper::rt::Read + hyper::rt::Write + Send + 'static>(connection: C) -> TokioIo<Merging<C>> {
    let (reader, writer) = tokio::io::split(TokioIo::new(connection));
    TokioIo::new(Merging { reader, writer: Box::pin(writer), switch: Some(Switch::default()) })
}

impl<C> Merging<C> {
    fn writer(&mut self) -> Pin<&mut (dyn AsyncWrite + Send + 'static)> {
        if self.switch.take_if(|switch| switch.0.get().is_some()).is_some() {
            let (input, output) = tokio::io::duplex(BUFFER_BYTES);
            // If this task fails, it drops its end of the pipe, and the next write fails too.
            tokio::spawn(relay(output, std::mem::replace(&mut self.writer, Box::pin(input))));
        }
        self.writer.as_mut()
    }
}

/// Takes only what kube can send at once, so no message waits for later input.
async fn relay(frames: impl AsyncRead + Unpin, connection: Writer) -> tungstenite::Result<()> {
    // tungstenite clears this whole buffer before each read.
    let config = Some(WebSocketConfig::default().read_buffer_size(16 << 10));
    let from_kube = WebSocketStream::from_raw_socket(tokio::io::join(frames, tokio::io::sink()), Role::Server, config);
    let to_pod = WebSocketStream::from_raw_socket(tokio::io::join(tokio::io::empty(), connection), Role::Client, None);
    let (mut from_kube, mut to_pod) = (from_kube.await, to_pod.await);
    // An error can only be the end of the pipe, and what came before it must still be sent.
    while let Some(Ok(first)) = from_kube.next().await {
        // kube's task gives way after every second message. This lets it go on until it has nothing left.
        tokio::task::yield_now().await;
        let ready = iter::from_fn(|| from_kube.next().now_or_never()??.ok());
        let messages: Vec<Message> = iter::once(first).chain(ready).take(MESSAGES_AT_ONCE).collect();
        for message in merge(&messages) {
            to_pod.feed(message).await?;
        }
        to_pod.flush().await?;
    }
    Ok(())
}

/// The first byte of a message names its channel, and the rest is a part of that channel's stream.
fn merge(messages: &[Message]) -> Vec<Message> {
    fn parts(message: &Message) -> Option<(&u8, &[u8])> {
        if let Message::Binary(bytes) = message { bytes.split_first() } else { None }
    }
    let runs = messages.chunk_by(|a, b| parts(a).zip(parts(b)).is_some_and(|((a, _), (b, _))| a == b));
    let join = |run: &[Message]| {
        let first = run.first()?;
        let Some((channel, _)) = parts(first) else { return Some(first.clone()) };
        let data = run.iter().filter_map(parts).map(|(_, data)| data);
        Some(Message::binary([std::slice::from_ref(channel)].into_iter().chain(data).collect::<Vec<_>>().concat()))
    };
    runs.filter_map(join).collect()
}

impl<C> Connection for Merging<C> {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.switch.clone().unwrap_or_default())
    }
}

impl<C: hyper::rt::Read> AsyncRead for Merging<C> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

impl<C> AsyncWrite for Merging<C> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.writer().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.writer().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.writer().poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[test]
    fn only_neighbours_on_one_channel_are_merged() {
        let (data, pong) = (|bytes: &'static [u8]| Message::binary(bytes), Message::Pong("x".into()));
        let sent = [data(b"\0ab"), data(b"\0c"), data(b"\x02d"), data(b""), pong.clone(), pong.clone(), data(b"\x02e")];
        assert_eq!(merge(&sent), [data(b"\0abc"), data(b"\x02d"), data(b""), pong.clone(), pong, data(b"\x02e")]);
    }

    #[tokio::test]
    async fn a_request_passes_unchanged_and_the_upload_after_it_arrives_whole_in_few_messages() {
        let (near, mut far) = tokio::io::duplex(100_000);
        let mut connection = wrap(TokioIo::new(near)).into_inner();
        connection.write_all(b"GET").await.unwrap();
        let mut request = [0; 3];
        far.read_exact(&mut request).await.unwrap();
        assert_eq!(&request, b"GET");

        connection.switch.as_ref().unwrap().start_merging();
        let upload: Vec<u8> = (0..4_000_000_u32).map(|number| (number % 251) as u8).collect();
        let send = async {
            let mut socket = WebSocketStream::from_raw_socket(connection, Role::Client, None).await;
            for part in upload.chunks(4096) {
                socket.send(Message::binary([&[0], part].concat())).await.unwrap();
            }
            socket.send(Message::Close(None)).await.unwrap();
        };
        let receive = async {
            let (mut socket, mut parts) = (WebSocketStream::from_raw_socket(far, Role::Server, None).await, Vec::new());
            while let Message::Binary(bytes) = socket.next().await.unwrap().unwrap() {
                assert_eq!(bytes[0], 0);
                parts.push(bytes[1..].to_vec());
            }
            parts
        };
        let ((), parts) = tokio::join!(send, receive);
        assert!(parts.concat() == upload);
        assert!(parts.len() < 100, "{} messages", parts.len());
    }
}
