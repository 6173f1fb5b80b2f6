//! What the model takes for the host's memory. The driver has answered the program already, so the arguments and the
//! results of the model's commands are only the watcher's own.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use warpcheck_sim::Contents;

use crate::command::{Out, Pointer};
use crate::host::{Gone, Host, HostReader, Located};

/// Where a command leaves its result. Its arguments lie above.
pub const RESULT: Out = Out(1);
const ARGUMENTS: u64 = 2;

pub struct Scratch {
    process_id: u64,
    arguments: Vec<u8>,
    result: Vec<u8>,
}

impl Scratch {
    pub fn of_process(process_id: u64) -> Scratch {
        Scratch { process_id, arguments: Vec::new(), result: Vec::new() }
    }

    pub fn place(&mut self, bytes: impl IntoIterator<Item = u8>) -> Pointer {
        let start = ARGUMENTS + self.arguments.len() as u64;
        self.arguments.extend(bytes);
        Pointer(start)
    }

    /// It is empty if the command has failed.
    pub fn take_result(&mut self) -> Vec<u8> {
        self.arguments.clear();
        std::mem::take(&mut self.result)
    }
}

impl HostReader for Scratch {
    fn read(&mut self, Range { start, end }: Range<u64>) -> Result<Vec<u8>, Gone> {
        let [start, end] = [start, end].map(|address| address.wrapping_sub(ARGUMENTS) as usize);
        self.arguments.get(start..end).map(<[u8]>::to_vec).ok_or(Gone)
    }

    /// The driver reserves the device's addresses in the process too, but does not let it read them.
    fn locate(&mut self, address: u64) -> Result<Located, Gone> {
        let holds = |line: &str| {
            let (addresses, rights) = line.split_once(' ')?;
            let (start, end) = addresses.split_once('-')?;
            let addresses = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            Some(addresses.contains(&address) && rights.starts_with('r'))
        };
        let mappings = fs::read_to_string(format!("/proc/{}/maps", self.process_id)).unwrap_or_default();
        Ok(Located { is_mapped: mappings.lines().any(|line| holds(line) == Some(true)), ..Located::default() })
    }
}

impl warpcheck_sim::Host for Scratch {
    fn fetch(&mut self, _: Range<u64>) -> Option<Contents> {
        None
    }
}

/// No command that the watcher gives maps, watches or prints anything.
impl Host for Scratch {
    fn write(&mut self, _: u64, bytes: &[u8]) -> Result<(), Gone> {
        self.result = bytes.to_vec();
        Ok(())
    }

    fn confirm(&mut self) -> Result<(), Gone> {
        Ok(())
    }

    fn lend(&mut self, _: u64) -> Result<u64, Gone> {
        Err(Gone)
    }

    fn map(&mut self, _: &Range<u64>) -> Result<bool, Gone> {
        Err(Gone)
    }

    fn unmap(&mut self, _: &Range<u64>) -> Result<(), Gone> {
        Err(Gone)
    }

    fn fill(&mut self, _: &Range<u64>, _: u32) -> Result<(), Gone> {
        Err(Gone)
    }

    fn set_watched(&mut self, _: &Range<u64>, _: bool) -> Result<(), Gone> {
        Err(Gone)
    }

    fn print(&mut self, _: &str) -> Result<(), Gone> {
        Err(Gone)
    }

    fn remind(&mut self, _: Duration) -> Result<(), Gone> {
        Err(Gone)
    }

    fn for_kernels(&mut self) -> &mut dyn warpcheck_sim::Host {
        self
    }
}
