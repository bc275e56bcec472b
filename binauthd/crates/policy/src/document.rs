//! Named JSON values that the policy carries beside its records. The store's HMAC covers them, and
//! they change in one step with the records.

use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};

use crate::{Edit, Item, Preview};

/// The name of a document, and the type of its value.
pub struct Document<T> {
    name: &'static str,
    value: PhantomData<fn() -> T>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read the policy's {name}: {error}")]
pub struct MalformedDocument {
    name: &'static str,
    error: serde_json::Error,
}

impl<T> Document<T> {
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            value: PhantomData,
        }
    }

    pub fn is(&self, item: &Item) -> bool {
        matches!(item, Item::Document { name, .. } if name == self.name)
    }
}

impl<T: Serialize + DeserializeOwned> Document<T> {
    pub fn read<'a>(&self, policy: impl Into<Preview<'a>>) -> Result<Option<T>, MalformedDocument> {
        let value = policy.into().document(self.name).map(serde_json::from_str);
        value.transpose().map_err(|error| MalformedDocument {
            name: self.name,
            error,
        })
    }

    /// The edit that stores `value`, or deletes the document.
    pub fn write(&self, value: Option<&T>) -> serde_json::Result<Edit> {
        Ok(Edit::SetDocument {
            name: self.name.into(),
            content: value.map(serde_json::to_string).transpose()?,
        })
    }
}
