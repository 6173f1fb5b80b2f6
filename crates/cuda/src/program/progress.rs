//! Tells host code that is only slow from host code that goes round in circles, when its time runs out.
//!
//! Host code is built without optimisation unless the user asks, so its loop counters are on its stack. A program
//! whose stack never looks the same twice is counting its way through something.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_millis(5);
const LEAST_SAMPLES: usize = 8;

#[derive(Default)]
pub struct StackSamples {
    taken: usize,
    distinct: HashSet<u64>,
    latest_at: Option<Instant>,
}

impl StackSamples {
    pub fn take(&mut self, process: u32) {
        if self.latest_at.is_none_or(|at| at.elapsed() > INTERVAL) {
            self.distinct.extend(digest_of_stack(process));
            (self.taken, self.latest_at) = (self.taken + 1, Some(Instant::now()));
        }
    }

    pub fn is_advancing(&self) -> bool {
        self.taken >= LEAST_SAMPLES && 10 * self.distinct.len() >= 9 * self.taken
    }
}

fn digest_of_stack(process: u32) -> Option<u64> {
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).ok()?;
    let (start, end) = maps.lines().find(|line| line.ends_with("[stack]"))?.split(' ').next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let (mut bytes, mut hasher) = (vec![0; (end - start) as usize], DefaultHasher::new());
    File::open(format!("/proc/{process}/mem")).ok()?.read_exact_at(&mut bytes, start).ok()?;
    hasher.write(&bytes);
    Some(hasher.finish())
}
