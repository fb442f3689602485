//! What has been released keeps working: the files that it wrote, and the names that its users rely on.
//!
//! The tests drive the binary from outside and name nothing inside the crate. `fixtures/released/README.md` describes
//! the fixtures, and how the released binary made them by running these same tests.
#![cfg(test)]

mod fixture;
mod interface;
mod origin;
mod rig;
mod statistics;
mod store;
mod story;
mod tools;
