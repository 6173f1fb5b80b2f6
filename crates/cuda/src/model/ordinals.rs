//! The devices by their numbers: which is each thread's current one, and which can reach each other's memory.

use std::collections::{HashMap, HashSet};

use warpcheck_diagnostics::{Finding, Kind, Witness};

use super::failure::unsupported;
use super::{
    AboutAllocation, Allocation, Cause, Context, Device, Failure, Launched, Outcome, Status, StreamId, require_flags,
};
use crate::command::{Call, Pointer, PoolHandle, ThreadId};

const FIRST_POOL: u64 = 0x6f00_0000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ordinal(pub u8);

impl Ordinal {
    /// Each device has one.
    pub fn pool(self) -> PoolHandle {
        PoolHandle(FIRST_POOL + u64::from(self.0))
    }
}

impl std::fmt::Display for Ordinal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "device {}", self.0)
    }
}

pub struct Ordinals {
    pub count: u8,
    current: HashMap<ThreadId, Ordinal>,
    /// The first of each pair can reach the memory of the second.
    peers: HashSet<[Ordinal; 2]>,
    /// The same for the memory of the second's pool, which peer access does not cover.
    pool_peers: HashSet<[Ordinal; 2]>,
}

impl Ordinals {
    pub fn new(count: u8) -> Ordinals {
        Ordinals { count, current: HashMap::new(), peers: HashSet::new(), pool_peers: HashSet::new() }
    }

    pub fn current(&self, thread: ThreadId) -> Ordinal {
        self.current.get(&thread).copied().unwrap_or_default()
    }

    pub fn get(&self, number: i32) -> Outcome<Ordinal> {
        self.get_or(number, Status::InvalidDevice)
    }

    pub fn get_or(&self, number: i32, status: Status) -> Outcome<Ordinal> {
        match (u8::try_from(number), self.count) {
            (Ok(number), count) if number < count => Ok(Ordinal(number)),
            (Ok(_), count) => status.because(format!(
                "there is no device {number}, as the last is {}; `--engine cpu --devices N` simulates more",
                count - 1
            )),
            _ => status.because(format!("there is no device {number}")),
        }
    }

    pub fn of_pool(&self, PoolHandle(handle): PoolHandle) -> Outcome<Ordinal> {
        match handle.wrapping_sub(FIRST_POOL) {
            number if number < self.count.into() => Ok(Ordinal(number as u8)),
            _ => Status::InvalidValue.because("its pool is none of the device's"),
        }
    }

    pub fn set(&mut self, thread: ThreadId, number: i32) -> Outcome {
        self.get(number).map(|ordinal| _ = self.current.insert(thread, ordinal))
    }

    /// Programs commonly ask for access that they have already, and ignore that error.
    pub fn enable_peer(&mut self, thread: ThreadId, peer: i32, flags: u32) -> Outcome {
        let pair = [self.current(thread), self.get(peer)?];
        require_flags(flags, 0)?;
        if pair[0] == pair[1] {
            return Status::PeerAccessUnsupported.because("a device cannot be its own peer");
        }
        if self.peers.insert(pair) {
            Ok(())
        } else {
            Err(Failure::Status(Status::PeerAccessAlreadyEnabled, Cause::Expected))
        }
    }

    pub fn disable_peer(&mut self, thread: ThreadId, peer: i32) -> Outcome {
        let pair = [self.current(thread), self.get(peer)?];
        if self.peers.remove(&pair) {
            Ok(())
        } else {
            Status::PeerAccessNotEnabled.because(format!("{} has no access to {}", pair[0], pair[1]))
        }
    }

    pub fn reset(&mut self, ordinal: Ordinal) {
        self.peers.retain(|pair| !pair.contains(&ordinal));
    }

    pub fn can_reach(&self, user: Ordinal, memory: &Allocation) -> bool {
        let peers = if memory.is_stream_ordered { &self.pool_peers } else { &self.peers };
        memory.kind.is_shared_with_host() || user == memory.ordinal || peers.contains(&[user, memory.ordinal])
    }
}

/// For a call that is given a stream or an event of one device, and needs that of another.
pub fn require_same(call: &Call, [given, needed]: [Ordinal; 2], what: &str, whose: &str) -> Outcome {
    let message = format!(
        "{} is given {what} of {given}, and {whose} is {needed}",
        call.name.replace("cudaLaunchKernel", "a launch")
    );
    let help = "a stream or an event belongs to the device that was current when it was created";
    if given == needed {
        Ok(())
    } else {
        Status::InvalidResourceHandle.with_finding(call.finding(Kind::WrongDevice, message).help(help))
    }
}

impl Device {
    pub(super) fn require_current(&self, call: &Call, stream: StreamId) -> Outcome {
        let pair = [self.streams[stream].ordinal, self.ordinals.current(call.thread)];
        if self.is_in_graph { Ok(()) } else { require_same(call, pair, "a stream", "the current one") }
    }

    pub(super) fn set_pool_access(
        &mut self,
        cx: &mut Context<'_>,
        pool: PoolHandle,
        Pointer(start): Pointer,
        count: u32,
    ) -> Outcome {
        const DEVICE: i32 = 1;
        const NONE: i32 = 0;
        const READ_WRITE: i32 = 3;
        let owner = self.ordinals.of_pool(pool)?;
        let bytes = cx.host.read(start..start.saturating_add(12 * u64::from(count)))?;
        for description in bytes.as_chunks::<4>().0.as_chunks::<3>().0 {
            let [DEVICE, device, access] = description.map(i32::from_le_bytes) else {
                return Status::InvalidValue.because("the type of a location must be cudaMemLocationTypeDevice");
            };
            let pair = [self.ordinals.get(device)?, owner];
            match access {
                READ_WRITE => _ = self.ordinals.pool_peers.insert(pair),
                NONE if pair[0] == owner => {
                    return Status::InvalidDevice.because("a pool's own device cannot lose access");
                }
                NONE => _ = self.ordinals.pool_peers.remove(&pair),
                _ => return unsupported("other access to a pool than all or none"),
            }
        }
        Ok(())
    }

    /// The finding, if a kernel has touched memory that its device cannot reach.
    pub(super) fn foreign_access(&self, launched: &Launched<'_>) -> Option<Finding> {
        let (user, name) = (self.streams[launched.operation.epoch.stream].ordinal, launched.kernel.name());
        let mut touched = launched.trace.footprints.iter().filter_map(|&(id, _)| self.memory.get(id));
        let foreign = touched.find(|each| !self.ordinals.can_reach(user, each))?;
        let message = format!("`{name}` runs on {user}, and uses {}, which is on {}", foreign.name, foreign.ordinal);
        let finding = Finding::new(Witness::Host, Kind::WrongDevice, message).in_kernel(name);
        let finding = finding.at(launched.operation.site.line_and_caller()).about(foreign);
        Some(match foreign.is_stream_ordered {
            true => finding.help("peer access does not cover cudaMallocAsync's memory; call cudaMemPoolSetAccess"),
            false => finding,
        })
    }
}
