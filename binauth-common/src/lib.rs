//! What crosses the kernel boundary, and the decision that both sides share.

#![cfg_attr(not(test), no_std)]
