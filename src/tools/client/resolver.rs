//! Looking up names, for a client that may not reach every address.

use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{io, vec};

use hyper_util::client::legacy::connect::dns::Name;
use tower_service::Service;

use super::reach::{PRIVATE, is_public};

/// The addresses that are checked are the ones connected to, so a name cannot change in between.
#[derive(Clone)]
pub struct Resolver {
    pub public_only: bool,
}

impl Resolver {
    fn admit(&self, found: impl Iterator<Item = SocketAddr>) -> io::Result<Vec<SocketAddr>> {
        let admitted: Vec<_> = found.filter(|address| !self.public_only || is_public(address.ip())).collect();
        if admitted.is_empty() { Err(io::Error::other(PRIVATE)) } else { Ok(admitted) }
    }
}

impl Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async move { Ok(resolver.admit(tokio::net::lookup_host((name.as_str(), 0)).await?)?.into_iter()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_only_to_its_public_addresses() {
        let [inner, outer]: [SocketAddr; 2] = ["10.0.0.1:0", "203.0.114.1:0"].map(|text| text.parse().unwrap());
        let guarded = Resolver { public_only: true };
        assert_eq!(guarded.admit([inner, outer].into_iter()).unwrap(), [outer]);
        assert!(guarded.admit([inner].into_iter()).unwrap_err().to_string().contains("--allow-private"));
        assert_eq!(Resolver { public_only: false }.admit([inner].into_iter()).unwrap(), [inner]);
    }
}
