//! Authenticated encryption (ChaCha20-Poly1305) of client-side state and stored passwords. The key is in the store.

use std::io;

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::tokens::hash_secret;
use crate::store::{RecordKind, Records, generate_random_bytes};

#[derive(Serialize, Deserialize)]
struct KeyRecord {
    key: [u8; 32],
}

/// `purpose` is the associated data: decryption fails with any other.
pub fn seal_value(records: &Records, purpose: &str, value: &impl Serialize) -> io::Result<String> {
    let (nonce, mut bytes) = (generate_random_bytes::<NONCE_LEN>(), serde_json::to_vec(value)?);
    let sealed = load_key(records)?.seal_in_place_append_tag(
        Nonce::assume_unique_for_key(nonce),
        Aad::from(purpose),
        &mut bytes,
    );
    sealed.map_err(io::Error::other)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode([nonce.as_slice(), &bytes].concat()))
}

pub fn open_value<T: DeserializeOwned>(records: &Records, purpose: &str, sealed: &str) -> io::Result<Option<T>> {
    let (key, mut bytes) = (load_key(records)?, BASE64_URL_SAFE_NO_PAD.decode(sealed).unwrap_or_default());
    Ok(bytes.split_first_chunk_mut().and_then(|(nonce, rest)| {
        serde_json::from_slice(key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(purpose), rest).ok()?)
            .ok()
    }))
}

/// Records `sealed` as used until `expires`. Returns false on replay. The base64 is canonical, so its hash is unique.
pub fn mark_token_used(records: &Records, sealed: &str, expires: u64) -> io::Result<bool> {
    records.create(RecordKind::Ephemeral, &get_usage_record_name(sealed, expires), &serde_json::json!({}))
}

pub fn get_usage_record_name(sealed: &str, expires: u64) -> String {
    format!("{expires}.{}", hash_secret(sealed))
}

/// Generates the key on first use, atomically across daemons.
fn load_key(records: &Records) -> io::Result<LessSafeKey> {
    let bytes = records.update(RecordKind::Keys, "seal", |record| {
        record.get_or_insert_with(|| KeyRecord { key: generate_random_bytes() }).key
    })?;
    Ok(LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &bytes).map_err(io::Error::other)?))
}
