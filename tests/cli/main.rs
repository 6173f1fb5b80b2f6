//! The `warpcheck` command, run as its users run it.

mod adoption;
mod builds;
mod cpu_engine;
mod diagnose;
mod disks;
mod docs;
mod drafts;
mod expectations;
mod faults;
mod files;
mod findings;
mod gate;
mod gpu_path;
mod green;
mod harm;
mod launchers;
mod own_builds;
mod project;
mod release;
mod reports;
mod right_build;
mod targets;
mod upgrade;
mod waivers;
mod watching;
