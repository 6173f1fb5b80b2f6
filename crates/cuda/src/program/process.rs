//! The program's process, as a source of messages and as the model's host.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child};
use std::rc::Rc;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use warpcheck_sim::is_device_address;

use super::debug_types;
use super::job::Job;
use super::shim::{FRESH_HEAP_VARIABLE, SOCKET_VARIABLE};
use super::socket::{Request, Socket};
use super::symbolizer::Symbolizer;
use super::table::{ENTRIES, Message};
use super::words::Words;
use crate::command::{Call, Command};
use crate::host::{Gone, Host, HostObject, HostReader, Located};
use crate::types::Types;

/// It is killed when this is dropped.
pub struct Process {
    pub child: Child,
    pub connection: Connection,
}

pub struct Connection {
    socket: Socket,
    symbolizer: Symbolizer,
    /// The executable whose types are yet to be read.
    unread: Option<PathBuf>,
    types: Rc<Types>,
}

pub enum Received {
    /// The program waits for the answer.
    Message(Call, Message),
    /// A child of the program's has made a call.
    Forked(Call),
    Silence,
}

impl Process {
    /// Its standard streams are this process's.
    pub fn spawn(job: &Job) -> io::Result<Process> {
        let (ours, theirs) = UnixStream::pair()?;
        fcntl_setfd(&theirs, FdFlags::empty())?;
        let mut command = process::Command::new(&job.executable);
        command.arg0(&job.args[0]).args(&job.args[1..]).current_dir(&job.folder).env_remove("ASAN_OPTIONS");
        // Frames that outlive their calls slow the host code and look like progress, so only the short run has them.
        let thorough = [(FRESH_HEAP_VARIABLE, "1"), ("ASAN_OPTIONS", "detect_stack_use_after_return=1")];
        command.envs(thorough.into_iter().filter(|_| job.outlives_faults));
        let (symbolizer, unread) = (Symbolizer::of(&job.executable), Some(job.executable.clone()));
        let connection = Connection { socket: Socket::new(ours)?, symbolizer, unread, types: Rc::default() };
        Ok(Process { child: command.env(SOCKET_VARIABLE, theirs.as_raw_fd().to_string()).spawn()?, connection })
    }

    pub fn kill(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Connection {
    /// To a process that something else has started. `folder` is its own in /proc.
    pub fn of_process(socket: UnixStream, folder: &Path) -> io::Result<Connection> {
        Ok(Connection {
            socket: Socket::new(socket)?,
            symbolizer: Symbolizer::of_process(folder),
            unread: None,
            types: Rc::default(),
        })
    }

    pub fn receive(&mut self, patience: Duration) -> Result<Received, Gone> {
        let Some(packet) = self.socket.next_packet(patience)? else { return Ok(Received::Silence) };
        let (entry, thread) = (ENTRIES.get(packet.entry).ok_or(Gone)?, packet.thread);
        let mut name = Cow::Borrowed(entry.name.trim_start_matches('_').trim_end_matches("_v2"));
        if packet.is_forked {
            return Ok(Received::Forked(Call { name, thread, site: self.symbolizer.site(&packet.stack, None) }));
        }
        let message = entry.decode(&mut Words::reading(&packet, &mut self.socket, entry.is_async));
        let written_as = match &message {
            Message::Command(Command::Launch(_)) => Some(">>>"),
            Message::Command(_) => Some(&*name),
            Message::Unsupported(function) => {
                let plain = function.trim_end_matches("_ptds").trim_end_matches("_ptsz");
                name = plain.trim_start_matches('_').to_owned().into();
                None
            }
            Message::Event(_) | Message::Ready(_) => None,
        };
        let site = self.symbolizer.site(&packet.stack, written_as);
        Ok(Received::Message(Call { name, thread, site }, message))
    }

    pub fn answer(&mut self, first: u64, second: u64) -> Result<(), Gone> {
        Ok(self.socket.answer(first, second)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl HostReader for Connection {
    fn read(&mut self, addresses: Range<u64>) -> Result<Vec<u8>, Gone> {
        Ok(self.socket.read(addresses)?)
    }

    fn locate(&mut self, address: u64) -> Result<Located, Gone> {
        let found = self.socket.describe(address)?;
        let object = found.region.parse().ok().filter(|_| found.addresses.start != 0).map(|storage| HostObject {
            storage,
            name: found.name,
            addresses: found.addresses,
            is_out_of_scope: found.is_out_of_scope,
            allocated_at: self.symbolizer.site(&found.allocating_stack, None),
        });
        Ok(Located { object, is_poisoned: found.is_poisoned, is_mapped: found.is_mapped })
    }

    fn types(&mut self) -> Rc<Types> {
        self.unread.take().into_iter().for_each(|executable| self.types = debug_types::read(&executable).into());
        self.types.clone()
    }
}

impl Host for Connection {
    fn read_each(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>, Gone> {
        Ok(self.socket.read_each(ranges)?)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Gone> {
        Ok(self.socket.send_bytes(Request::Write, address, bytes)?)
    }

    fn confirm(&mut self) -> Result<(), Gone> {
        Ok(self.socket.describe(0).map(drop)?)
    }

    fn lend(&mut self, length: u64) -> Result<u64, Gone> {
        Ok(self.socket.lend(length)?)
    }

    fn map(&mut self, addresses: &Range<u64>) -> Result<bool, Gone> {
        Ok(self.socket.map(addresses)?)
    }

    fn unmap(&mut self, addresses: &Range<u64>) -> Result<(), Gone> {
        Ok(self.socket.request(Request::Unmap, addresses, 0)?)
    }

    fn fill(&mut self, addresses: &Range<u64>, word: u32) -> Result<(), Gone> {
        let request = if is_device_address(addresses.start) { Request::FillMapped } else { Request::Fill };
        Ok(self.socket.request(request, addresses, word.into())?)
    }

    /// The sanitizer's checks on poisoned memory reach the shim, which sends them on.
    fn set_watched(&mut self, addresses: &Range<u64>, is_watched: bool) -> Result<(), Gone> {
        Ok(self.socket.request(if is_watched { Request::Poison } else { Request::Unpoison }, addresses, 0)?)
    }

    fn print(&mut self, text: &str) -> Result<(), Gone> {
        Ok(self.socket.send_bytes(Request::Print, 0, text.as_bytes())?)
    }

    fn remind(&mut self, delay: Duration) -> Result<(), Gone> {
        Ok(self.socket.request(Request::Remind, &(0..0), delay.as_millis() as u64)?)
    }

    fn expect_function(&mut self) -> Result<(), Gone> {
        Ok(self.socket.request(Request::ExpectFunction, &(0..0), 0)?)
    }

    fn for_kernels(&mut self) -> &mut dyn warpcheck_sim::Host {
        &mut self.socket
    }
}
