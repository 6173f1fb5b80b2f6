//! The terms of the PTX memory model that an instruction can carry.

/// The threads that a strong operation or a fence reaches. With one device, the system's scope is the device's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Block,
    Cluster,
    Device,
}

pub const SCOPES: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Strength {
    #[default]
    Weak,
    /// The manual makes it relaxed, of system scope. It is told apart because it is so often taken for a lock.
    Volatile,
    Strong(Scope),
}

impl Strength {
    #[inline(always)]
    pub fn scope(self) -> Option<Scope> {
        match self {
            Strength::Weak => None,
            Strength::Volatile => Some(Scope::Device),
            Strength::Strong(scope) => Some(scope),
        }
    }
}

/// The way by which an access reaches memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Proxy {
    #[default]
    Generic,
    /// `ld.global.nc`, which `__ldg` and `const __restrict__` pointers give.
    ReadOnly,
    Texture,
    Surface,
    /// That of bulk copies and of `wgmma`.
    Async,
    TensorMap,
}

/// An access's place in the memory model.
#[derive(Clone, Copy, Default)]
pub struct Semantics {
    pub strength: Strength,
    pub acquires: bool,
    pub releases: bool,
    pub proxy: Proxy,
}

#[derive(Clone, Copy)]
pub struct Fence {
    pub scope: Scope,
    pub acquires: bool,
    pub releases: bool,
    /// `fence.sc`, or `membar`, which `__threadfence` gives.
    pub is_sequential: bool,
}

/// The fences that order only some accesses, or only between proxies.
#[derive(Clone, Copy)]
pub enum SpecialFence {
    /// `fence.proxy.async`, for each state space.
    Async {
        shared: bool,
        global: bool,
    },
    MbarrierInit,
    ReleaseMaps,
}
