//! An entry is a checksum, keyed by the entry's name, then the encoded value.

use anywarp_contract::protocol;
use blake3::Hash;
use serde::{Serialize, de::DeserializeOwned};

pub fn seal(key: &Hash, value: &impl Serialize) -> Vec<u8> {
    let body = protocol::encode(value);
    [blake3::keyed_hash(key.as_bytes(), &body).as_bytes(), &body[..]].concat()
}

/// `None` if it is damaged, or belongs under another name.
pub(super) fn body<'a>(key: &Hash, bytes: &'a [u8]) -> Option<&'a [u8]> {
    let (checksum, body) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    (blake3::keyed_hash(key.as_bytes(), body) == *checksum).then_some(body)
}

pub fn open<T: DeserializeOwned>(key: &Hash, bytes: &[u8]) -> Option<T> {
    protocol::read(body(key, bytes)?).ok()
}
