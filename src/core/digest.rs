//! The one hash of the project: BLAKE3, cut to 128 bits. It must resist collisions, because a
//! commenter's text is part of what is hashed.

use serde::{Deserialize, Serialize};

/// A hash of 128 bits. Digests are stored and stand in tags, so how they are computed must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub u128);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Hasher::default().bytes(bytes).finish()
    }

    pub fn short(self) -> u64 {
        self.0 as u64
    }
}

#[derive(Default)]
pub struct Hasher(blake3::Hasher);

impl Hasher {
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.update(bytes);
        self
    }

    /// Like `bytes`, but with the length first, so that the boundary to the next part counts too.
    pub fn field(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.number(bytes.as_ref().len() as u64).bytes(bytes.as_ref())
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    pub fn digest(&mut self, digest: Digest) -> &mut Self {
        self.bytes(&digest.0.to_le_bytes())
    }

    pub fn finish(&self) -> Digest {
        let mut first = [0; 16];
        first.copy_from_slice(&self.0.finalize().as_bytes()[..16]);
        Digest(u128::from_le_bytes(first))
    }
}
