//! Asks `borg-server` for its status, over whatever connection the caller has to it.

use borg_contract::server::{ServerStatus, status_path};
use borg_crds::names::MetadataExt;
use http::{Request, StatusCode, header::HOST};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use tokio::io::{AsyncRead, AsyncWrite};

/// A tenant chooses the server's image, so the reply's size is limited. The limit fits the last use of every key.
const MAX_REPLY_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum StatusError {
    #[error("the server did not answer: {0}")]
    Transport(#[from] Box<dyn std::error::Error + Send + Sync>),
    #[error("the server answered with HTTP status {0}")]
    Refused(StatusCode),
    #[error("the server's answer is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

/// The caller sets the time limit.
pub async fn server_status(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    pod: &Pod,
) -> Result<ServerStatus, StatusError> {
    let request =
        Request::get(status_path(pod.uid_str())).header(HOST, "borg-server").body(String::new()).map_err(Box::from)?;
    let (mut sender, driver) =
        hyper::client::conn::http1::handshake(TokioIo::new(connection)).await.map_err(Box::from)?;
    let exchange = async move {
        let response = sender.send_request(request).await.map_err(Box::from)?;
        if !response.status().is_success() {
            return Err(StatusError::Refused(response.status()));
        }
        let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await?;
        Ok(serde_json::from_slice(&body.to_bytes())?)
    };
    // The driver ends when the exchange drops its sender. If the driver fails, the exchange fails too.
    tokio::join!(exchange, driver).0
}
