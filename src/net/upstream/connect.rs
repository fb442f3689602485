//! Opening a connection to the first of an origin's addresses that takes it.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::link::{Link, Stream};
use crate::config::{self, Address};
use crate::core::time::Time;
use crate::net::body::BoxError;
use crate::net::tls::trust::{self, TlsError};
use crate::runtime::clock::Clock;

/// How long an address that failed goes last.
const SHUNNED_FOR: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Connector(Arc<Origin>);

struct Origin {
    /// Each with the time at which it last failed.
    addresses: Vec<(Address, AtomicI64)>,
    tls: Option<(TlsConnector, String)>,
    clock: Clock,
    limit: Duration,
}

impl Connector {
    pub fn new(upstream: &config::Upstream, clock: Clock) -> Result<Self, TlsError> {
        let tls = (upstream.scheme == Scheme::HTTPS).then(|| trust::client(upstream.ca.as_deref())).transpose()?;
        let name = upstream.authority.host().trim_matches(['[', ']']);
        Ok(Self(Arc::new(Origin {
            addresses: upstream.addresses.iter().map(|address| (address.clone(), AtomicI64::new(0))).collect(),
            tls: tls.map(|tls| (Arc::new(tls).into(), name.to_owned())),
            clock,
            limit: upstream.connect_timeout,
        })))
    }

    pub fn has_spare(&self) -> bool {
        self.0.addresses.len() > 1
    }

    pub fn shun(&self, index: usize, cause: &dyn std::fmt::Display) {
        let now = self.0.clock.now();
        if let Some((address, failed)) = self.0.addresses.get(index).filter(|_| self.has_spare())
            && !now.is_within(SHUNNED_FOR, Time(failed.swap(now.0, Ordering::Relaxed)))
        {
            tracing::warn!("{address} failed ({cause}); the upstream's other addresses go first");
        }
    }

    async fn connect(self) -> Result<Link, BoxError> {
        let (origin, now) = (&*self.0, self.0.clock.now());
        let mut order: Vec<_> = origin.addresses.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, (_, failed))| {
            Some(Time(failed.load(Ordering::Relaxed))).filter(|failed| now.is_within(SHUNNED_FOR, *failed))
        });
        let mut failure: BoxError = "it has no address".into();
        for (index, (address, _)) in order {
            let late = || {
                Err(io::Error::new(io::ErrorKind::TimedOut, format!("no connection within {:?}", origin.limit)).into())
            };
            match origin.clock.within(origin.limit, origin.open(address)).await.unwrap_or_else(late) {
                Ok(stream) => return Ok(Link::new(stream, index)),
                Err(error) => failure = error,
            }
            self.shun(index, &super::failure::explain(&*failure));
        }
        Err(failure)
    }
}

impl Origin {
    async fn open(&self, address: &Address) -> Result<Box<dyn Stream>, BoxError> {
        let stream: Box<dyn Stream> = match address {
            Address::Tcp(address) => {
                // It tries a name's IPv4 and IPv6 addresses side by side.
                let mut tcp = HttpConnector::new();
                tcp.set_nodelay(true);
                Box::new(tcp.call(format!("http://{address}").parse()?).await?.into_inner())
            }

            Address::Unix(path) => {
                Box::new(tokio::net::UnixStream::connect(path).await.map_err(|error| format!("{address}: {error}"))?)
            }
        };
        let Some((tls, name)) = &self.tls else { return Ok(stream) };
        Ok(Box::new(tls.connect(ServerName::try_from(name.clone())?, stream).await?))
    }
}

impl Service<Uri> for Connector {
    type Response = Link;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Link, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        Box::pin(self.clone().connect())
    }
}
