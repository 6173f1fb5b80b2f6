//! The program's kernels and device variables, as it registers them and asks about them.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use warpcheck_sim::AllocationId;

use super::device::{
    BLOCKS_PER_PROCESSOR, DEFAULT_SHARED_BYTES, REGISTERS, RESERVED_SHARED_BYTES, SHARED_LIMIT, WARPS_PER_PROCESSOR,
};
use crate::Runtime;
use crate::blocks::Home;
use crate::order::Work;
use crate::sites::Site;
use crate::status::{Failure, Outcome, Status};
use warpcheck_sim::Kernel;

const MAX_DYNAMIC_SHARED_MEMORY_SIZE: u64 = 8;

#[derive(Default)]
pub struct Code {
    /// `CUDART_VERSION`.
    pub version: i32,
    modules: u64,
    /// By the address of the host's stub.
    registered: HashMap<u64, Registered>,
    /// The host's stand-in for each device variable, with the variable's block.
    symbols: Vec<(Range<u64>, AllocationId)>,
    pub launches: u64,
    /// A launch whose printing waits for the host to synchronise.
    pub unshown_print: Option<Rc<Work>>,
}

struct Registered {
    module: usize,
    entry: String,
    dynamic_shared_limit: Option<u64>,
}

pub struct Function {
    pub kernel: Rc<Kernel>,
    pub registers: u64,
    pub dynamic_shared_limit: u64,
}

impl Code {
    /// The device variable that the host's address stands in for.
    pub fn variable_behind(&self, address: u64) -> Option<AllocationId> {
        self.symbols.iter().find(|(shadow, _)| shadow.contains(&address)).map(|&(_, id)| id)
    }
}

impl Function {
    /// A warp's registers come in 256s, and a processor's warps in fours.
    fn warps_by_registers(&self) -> u64 {
        REGISTERS / (32 * self.registers.max(1)).next_multiple_of(256) / 4 * 4
    }

    pub fn threads_by_registers(&self) -> u64 {
        32 * self.warps_by_registers()
    }

    fn most_threads(&self) -> u64 {
        self.kernel.thread_limit.unwrap_or(1024).min(1024).min(self.threads_by_registers())
    }

    pub fn blocks_per_processor(&self, threads: u64, dynamic_shared: u64) -> u64 {
        if threads > self.most_threads() || dynamic_shared > self.dynamic_shared_limit {
            return 0;
        }
        let shared = (self.kernel.static_shared_bytes() + dynamic_shared + RESERVED_SHARED_BYTES).next_multiple_of(128);
        let by_warps = self.warps_by_registers().min(WARPS_PER_PROCESSOR.into()) / threads.div_ceil(32);
        by_warps.min((SHARED_LIMIT + RESERVED_SHARED_BYTES) / shared).min(BLOCKS_PER_PROCESSOR)
    }
}

impl Runtime<'_> {
    /// Returns its handle.
    pub(super) fn register_module(&mut self) -> u64 {
        (self.code.version, self.code.modules) = (self.call.words[0] as i32, self.code.modules + 1);
        self.code.modules
    }

    /// The module, the host's address and the name in the compiled code.
    fn registration(&mut self) -> Outcome<(usize, u64, String)> {
        let [module, address, name, length, ..] = self.call.words;
        let name = self.wire.read(name..name + length)?;
        Ok(((module as usize).saturating_sub(1), address, String::from_utf8_lossy(&name).into_owned()))
    }

    pub(super) fn register_kernel(&mut self) -> Outcome {
        let (module, stub, entry) = self.registration()?;
        self.code.registered.insert(stub, Registered { module, entry, dynamic_shared_limit: None });
        Ok(())
    }

    pub(super) fn register_variable(&mut self, is_managed: bool) -> Outcome {
        let (module, address, symbol) = self.registration()?;
        let Some(id) = self.modules.get(module).and_then(|&module| self.simulator.variable(module, &symbol)) else {
            return Ok(());
        };
        let home = if is_managed { Home::ManagedVariable } else { Home::Variable };
        let block = self.add_block(id, format!("`{}`", warpcheck_ptx::variable_name(&symbol)), home);
        block.made_at = Site::default();
        let (addresses, length) = (block.addresses.clone(), block.length());
        if !is_managed {
            self.code.symbols.push((address..address + length.max(1), id));
            return Ok(());
        }
        if !self.wire.map(&addresses, 0)? {
            return Err(Failure::Unable(format!("this machine cannot give the program `{symbol}`")));
        }
        self.write_back(id, &(0..length).into())?;
        self.code.symbols.push((addresses.clone(), id));
        Ok(self.wire.write(address, &addresses.start.to_le_bytes())?)
    }

    /// Its addresses on the device.
    pub(super) fn symbol(&mut self, address: u64) -> Outcome<Range<u64>> {
        if let Some((_, id)) = self.code.symbols.iter().find(|(shadow, _)| shadow.start == address) {
            return Ok(self.blocks[id].addresses.clone());
        }
        let finding = self.api_error(Status::InvalidSymbol, "its symbol is no `__device__` or `__constant__` variable");
        self.fail(Status::InvalidSymbol, finding.help("pass the variable itself: not `&name`, \"name\" or a pointer"))
    }

    pub(super) fn function(&mut self, stub: u64) -> Outcome<Function> {
        let Some(registered) = self.code.registered.get(&stub) else {
            return self.refuse(Status::InvalidResourceHandle, "its function is no kernel");
        };
        let missing =
            || format!("the compiled code has no kernel `{}`", warpcheck_ptx::readable_name(&registered.entry));
        let module = *self.modules.get(registered.module).ok_or_else(|| Failure::Unable(missing()))?;
        let kernel = self.simulator.kernel(module, &registered.entry)?;
        let by_default = DEFAULT_SHARED_BYTES.saturating_sub(kernel.static_shared_bytes());
        Ok(Function {
            registers: self.job.registers.get(&registered.entry).map_or(32, |&count| count.into()),
            dynamic_shared_limit: registered.dynamic_shared_limit.unwrap_or(by_default),
            kernel,
        })
    }

    /// The other attributes are hints.
    pub(super) fn set_function_attribute(&mut self, stub: u64, which: u64, value: i32) -> Outcome {
        let room = SHARED_LIMIT.saturating_sub(self.function(stub)?.kernel.static_shared_bytes());
        if which != MAX_DYNAMIC_SHARED_MEMORY_SIZE {
            return Ok(());
        } else if value as u64 > room {
            let reason = format!("it asks for {value} bytes of dynamic shared memory, and the limit is {room}");
            return self.refuse(Status::InvalidValue, reason);
        }
        self.code.registered.entry(stub).and_modify(|registered| registered.dynamic_shared_limit = Some(value as u64));
        Ok(())
    }

    pub(super) fn function_attributes(&mut self, out: u64, stub: u64) -> Outcome {
        let function = self.function(stub)?;
        let Function { kernel, registers, dynamic_shared_limit, .. } = &function;
        let (shared, local) = (kernel.static_shared_bytes(), kernel.local_bytes());
        let words = [shared, local, function.most_threads(), *registers, kernel.arch.into(), *dynamic_shared_limit];
        self.put(out, words.map(u64::to_le_bytes).as_flattened())
    }

    pub(super) fn occupancy(&mut self) -> Outcome {
        let [out, stub, threads, dynamic_shared, ..] = self.call.words;
        let function = self.function(stub)?;
        if threads as i32 <= 0 {
            return self.refuse(Status::InvalidValue, format!("a block cannot have {} threads", threads as i32));
        }
        self.put(out, &(function.blocks_per_processor(threads, dynamic_shared) as i32).to_le_bytes())
    }
}
