//! The admin port: the dashboard, its API, and the metrics.

mod report;
