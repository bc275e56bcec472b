//! The `binauth` command as a user runs it, without root or a daemon.

mod importing;
mod signing;
