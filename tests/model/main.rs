//! The real planners under every order of crashes, stale reads and lost replies, checked with stateright.

mod claims;
mod ops;
mod process;
mod store;
