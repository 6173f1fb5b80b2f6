//! How much memory the machine can give. The device has more, since what a program never touches costs nothing.

use std::fs;

/// What this process may use. A container's limit counts, since passing it gets the run killed.
pub fn machine_bytes() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return u64::MAX / 2 };
    system.refresh_memory();
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    system.available_memory().min(container) / 4 * 3
}

/// What this process uses.
pub fn resident_bytes() -> u64 {
    const PAGE_BYTES: u64 = 4096;
    let sizes = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    sizes.split(' ').nth(1).and_then(|pages| pages.parse().ok()).map_or(0, |pages: u64| pages * PAGE_BYTES)
}
