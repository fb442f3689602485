//! A simulated week, for the dashboard to show: real requests through the real proxy, on a manual clock.

mod readers;
mod sites;

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::SystemTime;

use super::FREE_PORT;
use crate::config::Config;
use crate::core::time::HOUR;
use crate::net::body::BoxError;
use crate::runtime::clock::{Clock, ManualClock};
use crate::server;
use crate::tools::bench::origin::Origin;
use crate::tools::bench::poller::CountingClient;

const HOURS: u32 = 7 * 24;

/// The origins of the week's sites. What they serve follows the clock.
pub struct Week {
    clock: ManualClock,
    /// Their `[[upstream]]` tables.
    pub upstreams: String,
    origins: Vec<Origin>,
}

impl Week {
    pub async fn new() -> io::Result<Self> {
        let start = SystemTime::now() - HOUR * HOURS;
        let mut week = Self { clock: ManualClock::new(start.into()), upstreams: String::new(), origins: Vec::new() };
        for site in sites::ALL {
            let clock = week.clock.clone();
            let hour = move || (clock.now().since(start.into()).as_secs() / HOUR.as_secs()) as u32;
            let origin = Origin::start(move |_| site.respond(start, hour())).await?;
            let (address, host, settings) = (origin.address, site.host, site.settings);
            week.upstreams += &format!("[[upstream]]\nurl = \"http://{address}\"\nhosts = [\"{host}\"]\n{settings}\n");
            week.origins.push(origin);
        }
        Ok(week)
    }

    pub async fn replay(&self, mut config: Config) -> Result<u64, BoxError> {
        (config.listen, config.admin.listen) = (FREE_PORT.into(), Some(FREE_PORT.into()));
        // Each reader names an address of its own in `X-Forwarded-For`.
        config.trusted_proxies = vec![IpAddr::from(Ipv4Addr::LOCALHOST).into()];
        let proxy = server::start(config, Clock::Manual(self.clock.clone())).await?;
        let (start, mut subscriptions, mut polls) = (self.clock.now(), readers::subscriptions(), 0);
        for hour in 0..HOURS {
            self.clock.set(start + HOUR * hour);
            let mut client = CountingClient::new(proxy.address());
            for subscription in subscriptions.iter_mut().filter(|subscription| subscription.is_due(hour)) {
                subscription.poll(hour, &mut client).await?;
                polls += 1;
            }
            proxy.tick().await?;
            // The proxy's timeouts run on the clock, so nothing may be under way when it jumps.
            proxy.settle().await;
        }
        proxy.stop().await;
        Ok(polls)
    }
}
