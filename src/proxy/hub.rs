//! Telling a WebSub hub of new versions.

#[derive(Default)]
pub struct Hubs {}

impl Hubs {
    /// Returns when no ping is on the wire.
    pub async fn settle(&self) {}

    pub fn abort(&self) {}
}
