//! The connection to one Valkey server, through which every command goes. While the server is down, calls fail at
//! once; only a probe brings it back.

use std::sync::Arc;

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue, Pipeline, RedisConnectionInfo, RedisResult, Value};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;
use url::Url;

use super::status::StatusCache;
use super::traffic::{CountedStream, Traffic};
use crate::store::backend::Fault;

const UNPROBED: &str = "not connected yet";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServerAddress {
    pub host: String,
    pub port: u16,
}

impl ServerAddress {
    pub fn of(url: &Url) -> Self {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        Self { host, port: url.port().unwrap_or(6379) }
    }
}

impl std::fmt::Display for ServerAddress {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// How to get into a server. It has no `Debug`, since it holds the password.
pub struct Credentials {
    login: RedisConnectionInfo,
    tls: Option<TlsConnector>,
}

impl Credentials {
    pub fn new(url: &Url, tls: Option<TlsConnector>) -> Self {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let database = url.path().trim_matches('/').parse().unwrap_or(0);
        let mut login = RedisConnectionInfo::default().set_skip_set_lib_name().set_db(database);
        if !url.username().is_empty() {
            login = login.set_username(decoded(url.username()));
        }
        if let Some(password) = url.password() {
            login = login.set_password(decoded(password));
        }
        Self { login, tls }
    }
}

/// An open connection, and the task that drives it.
struct OpenConnection {
    connection: MultiplexedConnection,
    driver: AbortHandle,
    traffic: Traffic,
}

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// One server.
pub struct ServerConnection {
    pub address: ServerAddress,
    pub credentials: Arc<Credentials>,
    /// The open connection, or why there is none.
    link: Mutex<Result<Arc<OpenConnection>, String>>,
    /// This is held while a connection is being opened.
    connecting: tokio::sync::Mutex<()>,
    pub cache: StatusCache,
}

impl ServerConnection {
    pub fn new(address: ServerAddress, credentials: Arc<Credentials>) -> Self {
        Self {
            address,
            credentials,
            link: Mutex::new(Err(UNPROBED.to_owned())),
            connecting: <_>::default(),
            cache: StatusCache::default(),
        }
    }

    pub fn is_up(&self) -> bool {
        self.link.lock().is_ok()
    }

    pub fn was_probed(&self) -> bool {
        !self.link.lock().as_ref().is_err_and(|cause| cause == UNPROBED)
    }

    fn fault(&self, cause: &str) -> Fault {
        Fault::Unavailable(format!("{}: {cause}", self.address))
    }

    pub async fn query<T: FromRedisValue>(&self, command: Cmd, deadline: Instant) -> Result<T, Fault> {
        let mut replies = self.send(redis::pipe().add_command(command), deadline).await?;
        super::client::parse(replies.pop().unwrap_or(Value::Nil))
    }

    /// The server's own errors are among the replies.
    pub async fn send(&self, commands: &Pipeline, deadline: Instant) -> Result<Vec<Value>, Fault> {
        let link = self.link.lock().clone().map_err(|cause| self.fault(&cause))?;
        if Instant::now() >= deadline {
            return Err(Fault::Unavailable("the call ran out of time".to_owned()));
        }
        let mut connection = link.connection.clone();
        let cause = match link
            .traffic
            .await_reply(connection.send_packed_commands(commands, 0, commands.len()), deadline)
            .await
        {
            Some(Ok(replies)) => return Ok(replies),
            Some(Err(error)) => error.to_string(),
            None => "no answer in time".to_owned(),
        };
        let mut current = self.link.lock();
        if current.as_ref().is_ok_and(|current| Arc::ptr_eq(current, &link)) {
            *current = Err(cause.clone());
        }
        Err(self.fault(&cause))
    }

    /// Connects, unless the server is up. A failure is what the next `send` returns.
    pub async fn connect(&self, deadline: Instant) {
        let Ok(_connecting) = timeout_at(deadline, self.connecting.lock()).await else { return };
        if !self.is_up() {
            let link = match timeout_at(deadline, self.open()).await {
                Ok(link) => link.map(Arc::new).map_err(|error| error.to_string()),
                Err(_) => Err("no answer in time".to_owned()),
            };
            *self.link.lock() = link;
        }
    }

    async fn open(&self) -> RedisResult<OpenConnection> {
        let stream = TcpStream::connect((self.address.host.as_str(), self.address.port)).await?;
        stream.set_nodelay(true)?;
        let Some(tls) = &self.credentials.tls else { return self.log_in(stream).await };
        let name = ServerName::try_from(self.address.host.clone()).map_err(std::io::Error::other)?;
        self.log_in(tls.connect(name, stream).await?).await
    }

    async fn log_in(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> RedisResult<OpenConnection> {
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let traffic = Traffic::default();
        let stream = CountedStream(stream, traffic.clone());
        let (connection, driver) =
            MultiplexedConnection::new_with_config(&self.credentials.login, stream, config).await?;
        let mut link = OpenConnection { connection, driver: tokio::spawn(driver).abort_handle(), traffic };
        // A server that hangs still accepts connections.
        redis::cmd("PING").exec_async(&mut link.connection).await?;
        Ok(link)
    }
}
