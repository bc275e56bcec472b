//! The CLI's end of the socket.

use std::{
    io::{self, BufReader, BufWriter, Write},
    os::unix::net::UnixStream,
    path::Path,
};

use binauth_policy::{Digest, Edit, Item, Origins, Policy, RawPath, Record, paths};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Event, EventFilter,
    patient::PatientStream,
    protocol::{Options, Reply, Request, Status, Summary},
    wire,
};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(
        "binauthd is not running; `binauth status` says why, and whether this host is enforcing"
    )]
    NotRunning,
    #[error("lost contact with binauthd: {0}")]
    Io(io::Error),
    #[error("{0}")]
    Declined(String),
    #[error("the policy changed in the meantime; try again")]
    Outdated,
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for ClientError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Self::NotRunning,
            _ => Self::Io(error),
        }
    }
}

const NO_BODY: [(); 0] = [];

fn first<T>(items: &mut impl Iterator<Item = Result<T, ClientError>>) -> Result<T, ClientError> {
    let silence = || Err(ClientError::Failed("binauthd gave no answer".into()));
    items.next().unwrap_or_else(silence)
}

fn as_record(item: Result<Item, ClientError>) -> Option<Result<Record, ClientError>> {
    match item {
        Ok(Item::Record(record)) => Some(Ok(record)),
        other => other.err().map(Err),
    }
}

pub struct Client {
    socket: &'static Path,
}

impl Client {
    /// Fails at once if there is no daemon, before any long work.
    pub fn connect() -> Result<Self, ClientError> {
        let socket = Path::new(paths::SOCKET);
        UnixStream::connect(socket)?;
        Ok(Self { socket })
    }

    /// Sends a request and the lines that follow it, and gives the items of the answer as they come.
    fn stream<T: DeserializeOwned, B: IntoIterator<Item: Serialize>>(
        &self,
        request: &Request,
        body: B,
    ) -> Result<impl Iterator<Item = Result<T, ClientError>> + use<T, B>, ClientError> {
        let mut writer = BufWriter::with_capacity(1 << 16, PatientStream::connect(self.socket)?);
        // A daemon that stops reading has sent its reason, which says more than a broken pipe.
        let _ = wire::send(&mut writer, request)
            .and_then(|()| {
                body.into_iter()
                    .try_for_each(|line| wire::send(&mut writer, &line))
            })
            .and_then(|()| writer.flush());
        let mut reader = BufReader::with_capacity(1 << 16, writer.into_parts().0);
        let mut has_ended = false;
        Ok(std::iter::from_fn(move || {
            let reply = (!has_ended).then(|| wire::receive(&mut reader, wire::MAX_LINE))?;
            has_ended = !matches!(reply, Ok(Reply::Item(_)));
            match reply {
                Ok(Reply::Item(item)) => Some(Ok(item)),
                Ok(Reply::End) => None,
                Ok(Reply::Declined(reason)) => Some(Err(ClientError::Declined(reason))),
                Ok(Reply::Outdated) => Some(Err(ClientError::Outdated)),
                Ok(Reply::Failed(reason)) => Some(Err(ClientError::Failed(reason))),
                Err(error) => Some(Err(ClientError::Io(error))),
            }
        }))
    }

    /// The items of the answer as they come.
    pub fn each<T: DeserializeOwned>(
        &self,
        request: &Request,
    ) -> Result<impl Iterator<Item = Result<T, ClientError>> + use<T>, ClientError> {
        self.stream(request, NO_BODY)
    }

    pub fn list<T: DeserializeOwned>(&self, request: &Request) -> Result<Vec<T>, ClientError> {
        self.each(request)?.collect()
    }

    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, ClientError> {
        first(&mut self.each(request)?)
    }

    /// Asks for a change, which `body` holds.
    pub fn submit(
        &self,
        request: &Request,
        body: impl IntoIterator<Item: Serialize>,
    ) -> Result<Summary, ClientError> {
        let mut parts = self.stream(request, body)?;
        let mut summary: Summary = first(&mut parts)?;
        for part in parts {
            summary.files.extend(part?.files);
        }
        Ok(summary)
    }

    /// Asks for a change that needs no body.
    pub fn order(&self, request: &Request) -> Result<Summary, ClientError> {
        self.submit(request, NO_BODY)
    }

    pub fn status(&self) -> Result<Status, ClientError> {
        self.ask(&Request::Status)
    }

    /// Slower than [`Self::status`], and for root tells more.
    pub fn thorough_status(&self) -> Result<Status, ClientError> {
        if rustix::process::geteuid().is_root() {
            self.ask(&Request::ThoroughStatus)
        } else {
            self.status()
        }
    }

    pub fn change(
        &self,
        edits: &[Edit],
        base_serial: Option<u64>,
        options: Options,
    ) -> Result<Summary, ClientError> {
        self.submit(
            &Request::Change {
                count: edits.len(),
                base_serial,
                options,
            },
            edits,
        )
    }

    pub fn items(&self) -> Result<Vec<Item>, ClientError> {
        self.each_item(None)?.collect()
    }

    fn each_item(
        &self,
        beside: Option<Vec<String>>,
    ) -> Result<impl Iterator<Item = Result<Item, ClientError>> + use<>, ClientError> {
        let mut origins = Origins::default();
        let mut share = move |mut item: Item| {
            if let Item::Record(record) | Item::ImageFile(record) = &mut item {
                origins.share(&mut record.origin);
            }
            item
        };
        let records = true;
        let items = self.each(&Request::Items { records, beside })?;
        Ok(items.map(move |item| item.map(&mut share)))
    }

    /// A copy of the policy to assess files against. Its serial is not set.
    pub fn policy(&self) -> Result<Policy, ClientError> {
        Ok(Policy {
            serial: 0,
            items: self.items()?.into_iter().collect(),
        })
    }

    pub fn records(&self) -> Result<Vec<Record>, ClientError> {
        self.each_record()?.collect()
    }

    /// In order, and without holding them all.
    pub fn each_record(
        &self,
    ) -> Result<impl Iterator<Item = Result<Record, ClientError>> + use<>, ClientError> {
        Ok(self.each_item(None)?.filter_map(as_record))
    }

    /// At least all the records of the paths that have one from any of these sources.
    pub fn records_beside(&self, sources: &[&str]) -> Result<Vec<Record>, ClientError> {
        let sources = sources.iter().copied().map(String::from).collect();
        let items = self.each_item(Some(sources))?;
        items.filter_map(as_record).collect()
    }

    /// The records at or below these paths, each once.
    pub fn records_under(&self, paths: &[RawPath]) -> Result<Vec<Record>, ClientError> {
        self.list(&Request::Records {
            under: paths.into(),
        })
    }

    pub fn bans(&self) -> Result<Vec<Digest>, ClientError> {
        let items = self.policy_without_records()?.items;
        let bans = items.into_iter().filter_map(|item| match item {
            Item::Ban(digest) => Some(digest),
            _ => None,
        });
        Ok(bans.collect())
    }

    /// The policy's bans, documents and mode. Its serial is not set.
    pub fn policy_without_records(&self) -> Result<Policy, ClientError> {
        let items = self.list(&Request::Items {
            records: false,
            beside: None,
        })?;
        Ok(Policy {
            serial: 0,
            items: items.into_iter().collect(),
        })
    }

    pub fn events(&self, filter: EventFilter) -> Result<Vec<Event>, ClientError> {
        let mut events = self.list(&Request::Events {
            filter: filter.clone(),
            follow: false,
        })?;
        // A daemon from before an upgrade passes over the keys that it does not know.
        events.retain(|event| filter.admits(event));
        Ok(events)
    }
}
