//! Upgrades of a driver or a toolkit: what has changed, and which stage is at fault.

mod blame;
mod bug_report;
mod changes;
mod code;
mod compare;
mod fleet;
mod stage;
mod views;

pub use self::blame::blame;
pub use self::compare::compare;
