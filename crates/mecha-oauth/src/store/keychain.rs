//! The keyring of macOS: generic passwords in the user's default keychain.

use std::io;

use mecha_env::HostEnv;
use security_framework::passwords;
use serde::{Deserialize, Serialize};

const SERVICE: &str = "mecha";
/// `errSecItemNotFound`.
const NOT_FOUND: i32 = -25300;

/// The keychain needs no address.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Keyring {}

impl Keyring {
    pub(super) fn new(_env: &HostEnv) -> Self {
        Self {}
    }

    pub(super) fn or<'a>(&'a self, _other: &'a Self) -> &'a Self {
        self
    }

    pub(super) fn get(&self, account: &str) -> io::Result<Option<Vec<u8>>> {
        match passwords::get_generic_password(SERVICE, account) {
            Err(error) if error.code() == NOT_FOUND => Ok(None),
            found => found.map(Some).map_err(io::Error::other),
        }
    }

    pub(super) fn set(&self, account: &str, secret: &[u8]) -> io::Result<()> {
        passwords::set_generic_password(SERVICE, account, secret).map_err(io::Error::other)
    }

    pub(super) fn delete(&self, account: &str) -> io::Result<()> {
        match passwords::delete_generic_password(SERVICE, account) {
            Err(error) if error.code() == NOT_FOUND => Ok(()),
            deleted => deleted.map_err(io::Error::other),
        }
    }
}
