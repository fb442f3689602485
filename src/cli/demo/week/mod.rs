//! A simulated week, for the dashboard to show: real requests through the real proxy, on a clock that jumps.

mod audience;
mod sites;

use std::net::{IpAddr, Ipv4Addr};

use crate::config::Config;
use crate::core::time::{HOUR, Time};
use crate::net::body::BoxError;
use crate::runtime::clock::{Clock, ManualClock};
use crate::server;
use crate::tools::bench::wire::CountingClient;
pub use sites::Sites;

pub const HOURS: u32 = 7 * 24;

/// Leaves its history and its figures in the files that `config` names, and returns the number of polls.
pub async fn replay(sites: &Sites, mut config: Config) -> Result<u64, BoxError> {
    let free_port = (Ipv4Addr::LOCALHOST, 0).into();
    (config.listen, config.admin.listen) = (free_port, Some(free_port));
    // So that each reader can name an address of its own.
    config.trusted_proxies = vec![IpAddr::from(Ipv4Addr::LOCALHOST).into()];
    let start = Time::from(sites.start());
    let clock = ManualClock::new(start);
    let proxy = server::start(config, Clock::Manual(clock.clone())).await?;

    let (mut subscriptions, mut polls) = (audience::subscriptions(), 0);
    for hour in 0..HOURS {
        sites.move_to(hour);
        clock.set(start + HOUR * hour);
        let mut client = CountingClient::new(proxy.address());
        for subscription in subscriptions.iter_mut().filter(|subscription| subscription.is_due(hour)) {
            subscription.poll(hour, &mut client).await?;
            polls += 1;
        }
        proxy.background_turn().await;
        // The proxy's timeouts run on the clock, so nothing may be under way when it jumps.
        proxy.settle().await;
    }
    proxy.stop().await;
    Ok(polls)
}
