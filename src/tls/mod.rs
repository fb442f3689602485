//! Certificates: ours, and those that we believe.

pub mod trust;
