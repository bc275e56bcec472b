//! The stored form of an item: a kind byte, then fields of tag, 32-bit length and bytes. Numbers
//! are little-endian. `docs/architecture.md` lists the tags; their meanings never change.

use std::{collections::HashMap, sync::Arc};

use binauth_policy::{
    Digest, Item, Mode, ModeSetting, Origin, Privileges, RawPath, Record, Revert, Scope, State,
};
use jiff::Timestamp;

mod kind {
    pub(super) const RECORD: u8 = b'R';
    pub(super) const IMAGE_FILE: u8 = b'I';
    pub(super) const BAN: u8 = b'B';
    pub(super) const DOCUMENT: u8 = b'D';
    pub(super) const MODE: u8 = b'M';
}

mod tag {
    pub(super) const PATH: u8 = 1;
    pub(super) const SHA256: u8 = 2;
    pub(super) const SIZE: u8 = 3;
    pub(super) const ANY_LOCATION: u8 = 4;
    pub(super) const PENDING: u8 = 5;
    pub(super) const RETIRED: u8 = 6;
    pub(super) const CAPABILITIES: u8 = 7;
    pub(super) const SET_USER: u8 = 8;
    pub(super) const SET_GROUP: u8 = 9;
    pub(super) const ID: u8 = 10;
    pub(super) const SOURCE: u8 = 11;
    pub(super) const NAME: u8 = 12;
    pub(super) const VALUE: u8 = 13;
    pub(super) const ENFORCE: u8 = 14;
    pub(super) const REVERT_AT: u8 = 15;
    pub(super) const REVERT_TO_ENFORCE: u8 = 16;
    pub(super) const USER: u8 = 17;
    pub(super) const GROUP: u8 = 18;
    pub(super) const PROFILE: u8 = 19;
    pub(super) const ROLE: u8 = 20;
    pub(super) const JIT: u8 = 21;
    pub(super) const PIN: u8 = 22;
    pub(super) const EXPANDED: u8 = 23;
    pub(super) const UNTIL: u8 = 24;
}

struct Writer(Vec<u8>);

impl Writer {
    fn new(kind: u8) -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.push(kind);
        Self(bytes)
    }

    fn put(mut self, tag: u8, value: impl AsRef<[u8]>) -> Self {
        self.0.push(tag);
        self.0.extend((value.as_ref().len() as u32).to_le_bytes());
        self.0.extend(value.as_ref());
        self
    }

    fn optional(self, tag: u8, value: Option<impl AsRef<[u8]>>) -> Self {
        match value {
            Some(value) => self.put(tag, value),
            None => self,
        }
    }

    fn each(self, tag: u8, values: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        values
            .into_iter()
            .fold(self, |writer, value| writer.put(tag, value))
    }

    fn time(self, tag: u8, time: Option<Timestamp>) -> Self {
        self.optional(tag, time.map(|time| time.as_nanosecond().to_le_bytes()))
    }

    fn flag(self, tag: u8, is_set: bool) -> Self {
        self.optional(tag, is_set.then_some(b""))
    }
}

pub(super) fn encode(item: &Item) -> Vec<u8> {
    let writer = match item {
        Item::Record(record) => encode_record(kind::RECORD, record),
        Item::ImageFile(record) => encode_record(kind::IMAGE_FILE, record),
        Item::Ban(digest) => Writer::new(kind::BAN).put(tag::SHA256, digest.0),
        Item::Document { name, content } => Writer::new(kind::DOCUMENT)
            .put(tag::NAME, name)
            .put(tag::VALUE, content),
        Item::Mode(ModeSetting { mode, revert }) => Writer::new(kind::MODE)
            .flag(tag::ENFORCE, *mode == Mode::Enforce)
            .time(tag::REVERT_AT, revert.map(|revert| revert.at))
            .flag(
                tag::REVERT_TO_ENFORCE,
                revert.is_some_and(|revert| revert.to == Mode::Enforce),
            ),
    };
    writer.0
}

fn encode_record(kind: u8, record: &Record) -> Writer {
    let (privileges, scope) = (record.privileges, record.scope());
    let writer = Writer::new(kind)
        .put(tag::PATH, record.path.as_bytes())
        .put(tag::SHA256, record.sha256.0)
        .optional(tag::SIZE, record.size.map(u64::to_le_bytes))
        .flag(tag::ANY_LOCATION, record.any_location)
        .flag(tag::PENDING, record.state == State::Pending)
        .flag(tag::RETIRED, record.state == State::Retired)
        .optional(
            tag::CAPABILITIES,
            privileges.map(|known| known.capabilities.to_le_bytes()),
        )
        .optional(
            tag::SET_USER,
            privileges
                .and_then(|known| known.set_user)
                .map(u32::to_le_bytes),
        )
        .optional(
            tag::SET_GROUP,
            privileges
                .and_then(|known| known.set_group)
                .map(u32::to_le_bytes),
        )
        .each(tag::USER, scope.users.iter().map(|uid| uid.to_le_bytes()))
        .each(tag::GROUP, scope.groups.iter().map(|gid| gid.to_le_bytes()))
        .each(
            tag::PROFILE,
            scope.profiles.iter().map(|name| name.as_str()),
        )
        .each(tag::ROLE, &scope.roles)
        .flag(tag::JIT, scope.jit)
        .flag(tag::PIN, scope.pin)
        .time(tag::UNTIL, scope.until)
        .optional(
            tag::EXPANDED,
            record.expanded.as_ref().map(|digest| digest.0),
        )
        .put(tag::ID, &record.origin.id)
        .put(tag::SOURCE, &record.origin.source);
    record
        .origin
        .attributes
        .iter()
        .fold(writer, |writer, (name, value)| {
            writer.put(tag::NAME, name).put(tag::VALUE, value)
        })
}

/// Takes fields in the order that they were written. Whatever it cannot take stays behind, and so
/// fails the item.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take<T>(&mut self, tag: u8, convert: impl FnOnce(&'a [u8]) -> Option<T>) -> Option<T> {
        let (length, rest) = self.0.strip_prefix(&[tag])?.split_first_chunk()?;
        let (bytes, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        let value = convert(bytes)?;
        self.0 = rest;
        Some(value)
    }

    fn array<const N: usize>(&mut self, tag: u8) -> Option<[u8; N]> {
        self.take(tag, |bytes| bytes.try_into().ok())
    }

    fn flag(&mut self, tag: u8) -> bool {
        self.array::<0>(tag).is_some()
    }

    fn text(&mut self, tag: u8) -> Option<String> {
        self.take(tag, |bytes| str::from_utf8(bytes).ok().map(String::from))
    }

    fn time(&mut self, tag: u8) -> Option<Timestamp> {
        self.take(tag, |bytes| {
            Timestamp::from_nanosecond(i128::from_le_bytes(bytes.try_into().ok()?)).ok()
        })
    }

    fn scope(&mut self) -> Option<Arc<Scope>> {
        use std::iter::from_fn;
        // Most records have none, and building it to find that out slows the start.
        if self.0.first() == Some(&tag::ID) {
            return None;
        }
        let name = |bytes| str::from_utf8(bytes).ok()?.parse().ok();
        let scope = Scope {
            users: from_fn(|| self.array(tag::USER).map(u32::from_le_bytes)).collect(),
            groups: from_fn(|| self.array(tag::GROUP).map(u32::from_le_bytes)).collect(),
            profiles: from_fn(|| self.take(tag::PROFILE, name)).collect(),
            roles: from_fn(|| self.text(tag::ROLE)).collect(),
            jit: self.flag(tag::JIT),
            pin: self.flag(tag::PIN),
            until: self.time(tag::UNTIL),
        };
        (scope != *Scope::OPEN).then(|| scope.into())
    }

    fn mode(&mut self, tag: u8) -> Mode {
        if self.flag(tag) {
            Mode::Enforce
        } else {
            Mode::Audit
        }
    }
}

/// Decodes items, giving the records of one package one shared origin.
#[derive(Default)]
pub(super) struct Decoder {
    /// By their stored form.
    origins: HashMap<Box<[u8]>, Arc<Origin>>,
}

impl Decoder {
    pub(super) fn decode(&mut self, bytes: &[u8]) -> Option<Item> {
        let (&kind, fields) = bytes.split_first()?;
        let mut reader = Reader(fields);
        let item = match kind {
            kind::RECORD => Item::Record(self.record(&mut reader)?),
            kind::IMAGE_FILE => Item::ImageFile(self.record(&mut reader)?),
            kind::BAN => Item::Ban(Digest(reader.array(tag::SHA256)?)),
            kind::DOCUMENT => Item::Document {
                name: reader.text(tag::NAME)?,
                content: reader.text(tag::VALUE)?,
            },
            kind::MODE => {
                let mode = reader.mode(tag::ENFORCE);
                let revert = reader.time(tag::REVERT_AT).map(|at| Revert {
                    at,
                    to: reader.mode(tag::REVERT_TO_ENFORCE),
                });
                Item::Mode(ModeSetting { mode, revert })
            }
            _ => return None,
        };
        reader.0.is_empty().then_some(item)
    }

    fn record(&mut self, reader: &mut Reader<'_>) -> Option<Record> {
        Some(Record {
            path: reader.take(tag::PATH, |bytes| Some(RawPath::from(bytes)))?,
            sha256: Digest(reader.array(tag::SHA256)?),
            size: reader.array(tag::SIZE).map(u64::from_le_bytes),
            any_location: reader.flag(tag::ANY_LOCATION),
            state: if reader.flag(tag::PENDING) {
                State::Pending
            } else if reader.flag(tag::RETIRED) {
                State::Retired
            } else {
                State::Current
            },
            privileges: reader
                .array(tag::CAPABILITIES)
                .map(|capabilities| Privileges {
                    capabilities: u64::from_le_bytes(capabilities),
                    set_user: reader.array(tag::SET_USER).map(u32::from_le_bytes),
                    set_group: reader.array(tag::SET_GROUP).map(u32::from_le_bytes),
                }),
            scope: reader.scope(),
            expanded: reader
                .array(tag::EXPANDED)
                .map(|bytes| Digest(bytes).into()),
            origin: self.origin(reader)?,
        })
    }

    fn origin(&mut self, reader: &mut Reader<'_>) -> Option<Arc<Origin>> {
        // It ends the item.
        let stored = reader.0;
        if let Some(known) = self.origins.get(stored) {
            reader.0 = &[];
            return Some(known.clone());
        }
        let mut origin = Origin::new(reader.text(tag::ID)?, reader.text(tag::SOURCE)?);
        while let Some(name) = reader.text(tag::NAME) {
            origin.attributes.insert(name, reader.text(tag::VALUE)?);
        }
        reader.0.is_empty().then_some(())?;
        Some(
            self.origins
                .entry(stored.into())
                .or_insert(origin.into())
                .clone(),
        )
    }
}

pub(super) const FORMAT_VERSION: u32 = 1;

/// More than the control socket lets through.
pub(super) const MAX_ITEM_LEN: usize = 32 << 20;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use test_support::seeded;

    use super::*;

    fn item() -> impl Strategy<Value = Item> {
        let state = prop::sample::select(vec![State::Current, State::Pending, State::Retired]);
        let mode = || prop::sample::select(vec![Mode::Audit, Mode::Enforce]);
        let origin = any::<(String, String, Option<(String, String)>)>();
        let record = (
            any::<(Vec<u8>, [u8; 32], Option<u64>, bool)>(),
            state,
            any::<Option<(Option<u32>, Option<u32>, u64)>>(),
            origin,
        )
            .prop_map(
                |(
                    (path, digest, size, any_location),
                    state,
                    privileges,
                    (id, source, attribute),
                )| Record {
                    path: path[..].into(),
                    sha256: Digest(digest),
                    size,
                    any_location,
                    state,
                    privileges: privileges.map(|(set_user, set_group, capabilities)| Privileges {
                        set_user,
                        set_group,
                        capabilities,
                    }),
                    scope: None,
                    expanded: None,
                    origin: Origin {
                        id,
                        source,
                        attributes: attribute.into_iter().collect(),
                    }
                    .into(),
                },
            );
        let revert = (any::<i64>(), mode()).prop_map(|(time, to)| Revert {
            at: Timestamp::from_nanosecond(time.into()).unwrap(),
            to,
        });
        let scope = (
            any::<(Option<u32>, Option<u32>, Option<String>, bool, bool)>(),
            "[a-z]{1,3}",
            any::<Option<i64>>(),
        )
            .prop_map(|((user, group, role, jit, pin), profile, until)| Scope {
                users: user.into_iter().collect(),
                groups: group.into_iter().collect(),
                profiles: [profile.parse().unwrap()].into(),
                roles: role.into_iter().collect(),
                jit,
                pin,
                until: until.map(|time| Timestamp::from_nanosecond(time.into()).unwrap()),
            });
        let record = (record, prop::option::of(scope), any::<Option<[u8; 32]>>()).prop_map(
            |(record, scope, expanded)| Record {
                scope: scope.map(Arc::new),
                expanded: expanded.map(|bytes| Digest(bytes).into()),
                ..record
            },
        );
        let record = record.boxed();
        prop_oneof![
            record.clone().prop_map(Item::Record),
            record.prop_map(Item::ImageFile),
            any::<[u8; 32]>().prop_map(|digest| Item::Ban(Digest(digest))),
            any::<(String, String)>().prop_map(|(name, content)| Item::Document { name, content }),
            (mode(), prop::option::of(revert))
                .prop_map(|(mode, revert)| Item::Mode(ModeSetting { mode, revert })),
        ]
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn items_survive_and_damage_is_never_the_same_item(
            item in item(),
            index: prop::sample::Index,
            flip in 1..=255u8,
        ) {
            let mut bytes = encode(&item);
            prop_assert_eq!(Decoder::default().decode(&bytes), Some(item.clone()));
            let index = index.index(bytes.len());
            prop_assert_ne!(Decoder::default().decode(&bytes[..index]), Some(item.clone()));
            bytes[index] ^= flip;
            prop_assert_ne!(Decoder::default().decode(&bytes), Some(item));
        }
    }
}
