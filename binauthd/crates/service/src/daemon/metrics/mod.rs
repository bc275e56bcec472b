//! The HTTP endpoint: `GET /metrics` and `GET /healthz`.

mod fleet;
mod host;
mod page;

use std::{io, sync::Arc, time::Duration};

use binauth_host::sync::lock;
use binauth_kernel::Canary;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tracing::warn;

use self::page::Page;
use super::{context::Daemon, status::status};

const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_LEN: u64 = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(10);
/// At boot the address may not exist yet.
const REBIND_INTERVAL: Duration = Duration::from_secs(10);

/// A failure is reported, and stops nothing.
pub(super) async fn bind(daemon: &Daemon) -> Option<TcpListener> {
    let address = daemon.enforcer.state().config.metrics.listen;
    let (listener, fault) = match address {
        None => (None, None),
        Some(address) => match TcpListener::bind(address).await {
            Ok(listener) => (Some(listener), None),
            Err(error) => (
                None,
                Some(format!("cannot serve metrics on {address}: {error}")),
            ),
        },
    };
    let mut known = lock(&daemon.metrics_fault);
    if fault != *known
        && let Some(fault) = &fault
    {
        warn!("{fault}");
    }
    *known = fault;
    listener
}

pub(super) async fn serve(daemon: Arc<Daemon>, mut listener: Option<TcpListener>) {
    let mut reloads = daemon.reloads.subscribe();
    let configured = || daemon.enforcer.state().config.metrics.listen;
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let address = configured();
        tokio::select! {
            _ = reloads.wait_for(|()| configured() != address) => {}
            () = sleep(REBIND_INTERVAL), if listener.is_none() && address.is_some() => {}
            () = accept(&daemon, listener.as_ref(), &slots), if listener.is_some() => {}
        }
        drop(listener);
        listener = bind(&daemon).await;
    }
}

async fn accept(daemon: &Arc<Daemon>, listener: Option<&TcpListener>, slots: &Arc<Semaphore>) {
    while let (Some(listener), Ok(slot)) = (listener, slots.clone().acquire_owned().await) {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let daemon = daemon.clone();
        tokio::spawn(async move {
            // A peer that is slow, gone or not speaking HTTP gets no answer.
            let _ = answer(daemon, stream).await;
            drop(slot);
        });
    }
}

async fn answer(daemon: Arc<Daemon>, mut stream: TcpStream) -> io::Result<()> {
    let request = timeout(TIMEOUT, request_line(&mut stream)).await??;
    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next(), words.next());
    let (status, body) = match (method, path) {
        (Some("GET" | "HEAD"), Some("/metrics")) => {
            ("200 OK", spawn_blocking(move || render(&daemon)).await?)
        }
        (Some("GET" | "HEAD"), Some("/healthz")) => {
            if spawn_blocking(move || daemon.enforcer.canary() != Canary::Unnoticed).await? {
                ("200 OK", "The hooks are live\n".into())
            } else {
                (
                    "503 Service Unavailable",
                    "The hooks are not running\n".into(),
                )
            }
        }
        (Some("GET" | "HEAD"), _) => ("404 Not Found", "See /metrics\n".into()),
        _ => ("405 Method Not Allowed", "Use GET\n".into()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if method == Some("HEAD") { "" } else { &body },
    );
    timeout(TIMEOUT, stream.write_all(response.as_bytes())).await?
}

/// Reads the headers as well, since closing with them unread would reset the connection.
async fn request_line(stream: &mut TcpStream) -> io::Result<String> {
    let mut lines = BufReader::new(stream.take(MAX_REQUEST_LEN)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while lines
        .next_line()
        .await?
        .is_some_and(|header| !header.is_empty())
    {}
    Ok(first)
}

pub(super) fn render(daemon: &Daemon) -> String {
    let (mut page, tally) = (Page::default(), daemon.events.tally());
    let status = status(daemon);
    host::render(&mut page, daemon, &status, tally);
    fleet::render(&mut page, &status);
    page.0
}
