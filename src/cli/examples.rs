//! What `--help` and the man pages say below the options.

pub const MAIN: &str = "\
Examples:
  deltafeed demo
  deltafeed bench
  deltafeed serve --upstream http://127.0.0.1:9000
  deltafeed pull https://blog.example/feed.xml blog

DELTAFEED_LOG sets the log's level: off, error, warn, info, debug or trace.
Exit status: 0 success, 1 the work failed, 2 called wrongly or a bad configuration.";

pub const SERVE: &str = "\
Examples:
  deltafeed serve --upstream http://127.0.0.1:9000 --admin 127.0.0.1:8081
  deltafeed serve --config /etc/deltafeed/proxy.toml

SIGHUP reloads the configuration, and keeps the old one if the new is bad. SIGUSR1 reopens the access log.
SIGTERM and SIGINT let answers under way finish; a second one stops at once.";

pub const CHECK: &str = "Example:\n  deltafeed check --config /etc/deltafeed/proxy.toml";

pub const DEMO: &str = "Example:\n  deltafeed demo --seconds 30";

pub const BENCH: &str = "\
Examples:
  deltafeed bench https://blog.example/feed.xml
  deltafeed bench versions/ --every 6h --html report.html
  deltafeed bench --log /var/log/nginx/access.log*
  deltafeed bench --scenario dead-feed";

pub const PULL: &str = "Example:\n  deltafeed pull https://blog.example/feed.xml blog";
