//! Encryption, all of which is the `age` crate's.

#![expect(
    deprecated,
    reason = "every `age` program reads X25519, and an attack by a quantum computer needs the \
              public key, which is never stored"
)]

use age::secrecy::{ExposeSecret, SecretString};
use age::{DecryptError, scrypt, x25519};
use ckpt_api::mirror::Hash;
use ckpt_api::{Code, Error, Result};

/// Takes 128 MiB and about half a second. It is fixed so that a small machine can join too.
const WORK_FACTOR: u8 = 17;
const MAX_WORK_FACTOR: u8 = 20;

/// The public half is never stored, so only someone who has the key can write a valid file.
pub struct Key {
    identity: x25519::Identity,
    recipient: x25519::Recipient,
}

pub enum UnwrapError {
    WrongPassphrase,
    Damaged,
}

impl Key {
    pub fn generate() -> Self {
        Self::of(x25519::Identity::generate())
    }

    fn of(identity: x25519::Identity) -> Self {
        Self { recipient: identity.to_public(), identity }
    }

    pub fn parse(text: &str) -> Result<Self> {
        text.trim().parse().map(Self::of).map_err(|_| {
            let message = "this machine's copy of the mirror's key is damaged";
            Error::new(Code::Mirror, message, "Run `ckptctl mirror init URL` again.")
        })
    }

    pub fn to_text(&self) -> String {
        self.identity.to_string().expose_secret().into()
    }

    /// Tells one mirror from another.
    pub fn id(&self) -> String {
        format!("{:.16}", Hash::of(self.recipient.to_string().as_bytes()))
    }

    pub fn wrap(&self, passphrase: &str) -> Result<Vec<u8>> {
        let mut recipient = scrypt::Recipient::new(SecretString::from(passphrase));
        recipient.set_work_factor(WORK_FACTOR);
        age::encrypt(&recipient, format!("{}\n", self.to_text()).as_bytes())
            .map_err(Error::internal)
    }

    pub fn unwrap(wrapped: &[u8], passphrase: &str) -> Result<Self, UnwrapError> {
        let mut identity = scrypt::Identity::new(SecretString::from(passphrase));
        identity.set_max_work_factor(MAX_WORK_FACTOR);
        let text = age::decrypt(&identity, wrapped).map_err(|cause| match cause {
            DecryptError::DecryptionFailed => UnwrapError::WrongPassphrase,
            _ => UnwrapError::Damaged,
        })?;
        Self::parse(&String::from_utf8_lossy(&text)).map_err(|_| UnwrapError::Damaged)
    }

    pub fn encrypt(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        age::encrypt(&self.recipient, bytes).map_err(Error::internal)
    }

    /// None if the file was altered or cut short, or was written with another key.
    pub fn decrypt(&self, file: &[u8]) -> Option<Vec<u8>> {
        age::decrypt(&self.identity, file).ok()
    }
}

/// How many bytes to add to a file's content, so that its size says little about it. This is Padmé,
/// which adds at most 12%.
pub fn padding(size: usize, at_least: usize) -> usize {
    const SMALLEST_STEP: usize = 4096;
    let least = (size + at_least).max(SMALLEST_STEP);
    let step = 1 << (least.ilog2() - least.ilog2().ilog2() - 1);
    least.next_multiple_of(SMALLEST_STEP.max(step)) - size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_that_are_close_become_equal_and_grow_little() {
        let padded = |size| size + padding(size, 8);
        assert_eq!([padded(0), padded(4088), padded(4089)], [4096, 4096, 8192]);
        assert_eq!(padded(16_000_000), padded(16_100_000));
        assert!((40_000..20_000_000).step_by(9973).all(|size| padded(size) < size + size / 8));
    }
}
