//! Opening a connection: DNS, then TCP or a Unix socket, then TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, vec};

use futures_util::future::BoxFuture;
use http::Uri;
use http::uri::Scheme;
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::{UnixStream, lookup_host};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::socket::{Socket, Stream};
use super::{AddressFilter, Options};
use crate::config::Address;
use crate::net::body::BoxError;
use crate::net::open_files::FilePermit;
use crate::net::tls::Chain;

#[derive(Clone)]
pub struct Connector(pub Arc<Options>);

impl Connector {
    async fn connect(self, uri: Uri) -> Result<TokioIo<Socket>, BoxError> {
        let permit = if self.0.needs_file_permit { Some(FilePermit::acquire().await?) } else { None };
        let ((stream, chain), address_index) = match &self.0.failover {
            Some(failover) => failover.connect(|address| self.open(&uri, Some(address))).await?,
            None => (self.open(&uri, None).await?, 0),
        };
        Ok(TokioIo::new(Socket::new(stream, address_index, chain, self.0.traffic.clone(), permit)))
    }

    /// Connects to `address`, or without one to the host of `uri`.
    async fn open(&self, uri: &Uri, address: Option<&Address>) -> Result<(Box<dyn Stream>, Option<Chain>), BoxError> {
        let tls = match (uri.scheme(), &self.0.tls) {
            (Some(scheme), Some(tls)) if *scheme == Scheme::HTTPS => Some(TlsConnector::from(Arc::clone(tls))),
            (Some(scheme), _) if *scheme == Scheme::HTTP && !self.0.https_only => None,
            _ => return Err(format!("unsupported scheme {}", uri.scheme_str().unwrap_or_default()).into()),
        };
        let stream: Box<dyn Stream> = match address {
            None => self.open_tcp(uri.clone()).await?,
            Some(Address::Tcp(address)) => self.open_tcp(format!("http://{address}").parse()?).await?,
            Some(address @ Address::Unix(path)) => {
                Box::new(UnixStream::connect(path).await.map_err(|error| format!("{address}: {error}"))?)
            }
        };
        let Some(tls) = tls else { return Ok((stream, None)) };
        let name = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let stream = tls.connect(ServerName::try_from(name.to_owned())?, stream).await?;
        let chain = stream.get_ref().1.peer_certificates().filter(|_| self.0.notes_chain).and_then(Chain::of);
        Ok((Box::new(stream), chain))
    }

    /// Races a name's IPv6 and IPv4 addresses (Happy Eyeballs, RFC 6555).
    async fn open_tcp(&self, uri: Uri) -> Result<Box<dyn Stream>, BoxError> {
        let given = self.0.resolve.as_ref().and_then(|resolve| resolve.addresses(&uri));
        let is_given = given.is_some();
        let mut tcp = HttpConnector::new_with_resolver(Resolver { given, filter: self.0.address_filter.unwrap_or(Ok) });
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(self.0.tcp_connect_timeout);
        // hyper asks no resolver about an IP address, so it gets a name.
        let stream =
            tcp.call(if is_given { Uri::from_static("http://given") } else { uri.clone() }).await?.into_inner();
        if let Some(resolve) = &self.0.resolve {
            resolve.record(&uri, stream.peer_addr()?, is_given);
        }
        Ok(Box::new(stream))
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<Socket>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

/// The system's resolver, with its results filtered, unless the addresses are given.
#[derive(Clone)]
struct Resolver {
    given: Option<Vec<SocketAddr>>,
    filter: AddressFilter,
}

impl Service<Name> for Resolver {
    type Response = vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let Self { given, filter } = self.clone();
        Box::pin(async move {
            match given {
                Some(addresses) => Ok(addresses.into_iter()),
                None => Ok(filter(lookup_host((name.as_str(), 0)).await?.collect())?.into_iter()),
            }
        })
    }
}
