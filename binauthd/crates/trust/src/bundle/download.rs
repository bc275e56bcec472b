//! What the daemon and the child that downloads its bundle say to each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub url: String,
    /// The `ETag` of the last download.
    pub known: Option<String>,
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
    /// The authorities for https, as DER.
    pub authorities: Vec<Vec<u8>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// Comes with the file.
    New {
        etag: Option<String>,
    },
    Unchanged,
    /// The server asks for fewer requests. `wait` is zero if it does not say for how long.
    Busy {
        status: String,
        wait: Duration,
    },
    Failed(String),
}
