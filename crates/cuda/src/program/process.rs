//! The program's process, as a source of messages and as the model's host.

use std::borrow::Cow;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Child};
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use warpcheck_sim::is_device_address;

use super::job::Job;
use super::shim::SOCKET_VARIABLE;
use super::socket::{Request, Socket};
use super::symbolizer::Symbolizer;
use super::table::{ENTRIES, Message};
use super::words::Words;
use crate::command::{Call, Command};
use crate::host::{Gone, Host, HostObject, HostReader, Located};

/// It is killed when this is dropped.
pub struct Process {
    pub child: Child,
    socket: Socket,
    symbolizer: Symbolizer,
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
        let socket = Socket::new(ours)?;
        let child = command.env(SOCKET_VARIABLE, theirs.as_raw_fd().to_string()).spawn()?;
        Ok(Process { child, socket, symbolizer: Symbolizer::of(&job.executable) })
    }

    pub fn receive(&mut self, patience: Duration) -> Result<Received, Gone> {
        let Some(packet) = self.socket.next_packet(patience)? else { return Ok(Received::Silence) };
        let (entry, thread) = (ENTRIES.get(packet.entry).ok_or(Gone)?, packet.thread);
        let mut name = Cow::Borrowed(entry.name.trim_start_matches('_'));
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

    pub fn kill(&mut self) {
        let _already_gone = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl HostReader for Process {
    fn read(&mut self, addresses: Range<u64>) -> Result<Vec<u8>, Gone> {
        Ok(self.socket.read(addresses)?)
    }

    fn locate(&mut self, address: u64) -> Result<Located, Gone> {
        let found = self.socket.describe(address)?;
        let object = found.region.parse().ok().filter(|_| found.addresses.start != 0).map(|storage| HostObject {
            storage,
            name: found.name,
            addresses: found.addresses,
            allocated_at: self.symbolizer.site(&found.allocating_stack, None),
        });
        Ok(Located { object, is_poisoned: found.is_poisoned, is_mapped: found.is_mapped })
    }
}

impl Host for Process {
    fn read_each(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>, Gone> {
        Ok(self.socket.read_each(ranges)?)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Gone> {
        Ok(self.socket.send_bytes(Request::Write, address, bytes)?)
    }

    fn confirm(&mut self) -> Result<(), Gone> {
        Ok(self.socket.describe(0).map(drop)?)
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

    fn for_kernels(&mut self) -> &mut dyn warpcheck_sim::Host {
        &mut self.socket
    }
}
