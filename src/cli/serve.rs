//! `deltafeed serve`: the proxy, until it is asked to stop.

use std::net::SocketAddr;
use std::path::PathBuf;

use futures_util::FutureExt;
use tokio::signal::unix::SignalKind;
use tracing::level_filters::LevelFilter;

use super::config_file;
use super::failure::CommandError;
use super::signals::{StopSignals, catch};
use crate::config::{Config, Listen, Storage, listen_address};
use crate::logging;
use crate::runtime::clock::Clock;
use crate::runtime::threads;
use crate::server::restart::{self, PortOffer, Service};
use crate::server::{self, Mode, Role, Running, system};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    #[arg(long, short, value_name = "FILE", default_value = config_file::DEFAULT, conflicts_with = "upstream")]
    config: PathBuf,
    /// Your site, such as http://127.0.0.1:9000. With this, no configuration file is read
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Where readers connect. Repeat it for several addresses [default: the file's, or 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    listen: Vec<SocketAddr>,
    /// Where the dashboard is, such as 127.0.0.1:8081. It may be repeated too [default: the file's, or nowhere]
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    admin: Vec<SocketAddr>,
    /// The file that keeps the feeds' history [default: the file's, or deltafeed.db]
    #[arg(long, value_name = "PATH")]
    store: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let config = configure(args)?;
    logging::start_log(LevelFilter::INFO);
    warn_of(&config);
    let mut inherited =
        system::inherited_sockets().map_err(CommandError::because("cannot use a socket that was handed over"))?;
    let is_activated = !inherited.is_empty();
    let service = service(args, &config, is_activated);
    system::raise_file_limit(config.limits.connections);
    let mut shared = tokio::runtime::Builder::new_multi_thread();
    shared.on_thread_start(threads::lower_priority);
    super::run_on(shared, async {
        let mut signals = StopSignals::catch()?;
        let (mut hangup, mut usr1) = (catch(SignalKind::hangup())?, catch(SignalKind::user_defined1())?);
        let (predecessors, taken) = restart::take_ports(&config, &service).await.map_err(CommandError::work)?;
        inherited.extend(taken);
        let proxy = server::start_as(Mode::Live, config, Clock::System, inherited).await.map_err(CommandError::work)?;
        // An operator who has given up on a slow start keeps the process that was serving.
        if !predecessors.is_empty() && signals.next().now_or_never().is_some() {
            signals.stop(proxy.stop_for_successor()).await;
            return Ok(());
        }
        let mut offer = PortOffer::open(&proxy, service);
        predecessors.relieve(&proxy).await;
        proxy.addresses(Role::Admin).for_each(|address| tracing::info!("dashboard at http://{address}/"));
        proxy.addresses(Role::Secure).for_each(|address| tracing::info!("listening on https://{address}"));
        proxy.addresses(Role::Plain).for_each(|address| tracing::info!("listening on http://{address}"));
        system::notify("READY=1");
        let reason = loop {
            tokio::select! {
                // Sockets that were activated stay open without us, and whoever presses Ctrl-C plans no restart.
                () = signals.next() => break Stop::Signal { lingers: !signals.was_interrupt && !is_activated },
                successor = offer.taken() => break Stop::Successor(successor),
                _ = hangup.recv() => reload(args, &proxy).await,
                _ = usr1.recv() => proxy.reopen_log().await,
            }
        };
        tracing::info!("stopping");
        system::notify("STOPPING=1");
        signals.stop(stop(proxy, offer, reason)).await;
        Ok(())
    })
}

enum Stop {
    Signal {
        lingers: bool,
    },
    /// This process has taken the ports over.
    Successor(String),
}

async fn stop(mut proxy: Running, mut offer: PortOffer, reason: Stop) {
    let successor = match reason {
        Stop::Successor(successor) => Some(successor),
        Stop::Signal { lingers: false } => None,
        Stop::Signal { lingers: true } => tokio::select! {
            successor = offer.taken() => Some(successor),
            () = proxy.linger() => None,
        },
    };
    let Some(successor) = successor.or(offer.withdraw().await) else { return proxy.stop().await };
    tracing::info!("{successor} has taken the ports over; finishing the responses under way");
    proxy.stop_for_successor().await;
}

/// Someone who tries the configuration on another port with `--listen` doesn't mean to replace the running proxy.
fn service(args: &Args, config: &Config, is_activated: bool) -> Service {
    let upstream = args.upstream.iter().map(|url| format!(" and --upstream {url}"));
    let port = args.listen.first().map(|address| format!(" and --listen on port {}", address.port()));
    Service {
        file: if args.upstream.is_some() { config.store.path.clone() } else { args.config.clone() },
        options: upstream.chain(port).collect(),
        is_managed: is_activated || system::notify_socket().is_some(),
    }
}

/// A reload reopens the access log, even if the configuration is refused.
async fn reload(args: &Args, proxy: &Running) {
    let reloading = async { proxy.reload(configure(args).inspect(warn_of)?).await.map_err(CommandError::work) };
    let error = reloading.await.err().map(|failure| failure.message().to_string());
    proxy.note_reload(error.clone());
    let Some(error) = error else { return tracing::info!("reloaded the configuration") };
    tracing::error!("the new configuration is refused, and the old one stays: {error}");
    proxy.reopen_log().await;
}

fn warn_of(config: &Config) {
    config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
}

fn configure(args: &Args) -> Result<Config, CommandError> {
    let mut config = match &args.upstream {
        Some(url) => {
            Config::for_upstream(url).map_err(|invalid| CommandError::Usage(format!("--upstream: {invalid}")))?
        }
        None => config_file::load(&args.config)?,
    };
    config.listen = addresses("--listen", &args.listen)?.unwrap_or(config.listen);
    if let Some(path) = &args.store {
        config.store = Storage { path: path.clone(), servers: Vec::new(), ..config.store };
    }
    config.admin.listen = addresses("--admin", &args.admin)?.or(config.admin.listen);
    config.admin.check().map_err(|invalid| CommandError::Usage(format!("--admin: {invalid}")))?;
    let apart = config.upstreams.iter().try_for_each(|upstream| upstream.check_apart_from(&config.listen));
    apart.map_err(|invalid| CommandError::Usage(format!("{invalid}\nhelp: choose the proxy's with --listen")))?;
    Ok(config)
}

fn addresses(option: &str, given: &[SocketAddr]) -> Result<Option<Listen>, CommandError> {
    let listen = (!given.is_empty()).then(|| Listen::new(given.to_vec())).transpose();
    listen.map_err(|invalid| CommandError::Usage(format!("{option}: {invalid}")))
}
