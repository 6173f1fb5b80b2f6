//! The runtime's end of the socket to the program. `src/toolkit/shim/wire.h` is the other end.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::sites::Site;
use warpcheck_sim::Host;

const NAME_BYTES: usize = 64;
const MOST_WORDS: usize = 32;
const MOST_FRAMES: usize = 128;

#[derive(Clone, Copy)]
enum Command {
    Return,
    Read,
    Write,
    Locate,
    Map,
    Unmap,
    Poison,
    Unpoison,
    Print,
}

#[derive(Clone, Default)]
pub struct Call {
    /// Without the suffix of a per-thread default stream.
    pub name: String,
    pub has_stream_per_thread: bool,
    pub thread: u64,
    pub words: [u64; MOST_WORDS],
    pub site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Region {
    Stack,
    Heap,
    Global,
}

/// What AddressSanitizer knows of an address.
pub struct Located {
    /// The object that it is in, or the nearest.
    pub object: Option<HostObject>,
    pub is_poisoned: bool,
    pub is_mapped: bool,
}

pub struct HostObject {
    pub region: Region,
    /// A variable's.
    pub name: String,
    pub addresses: Range<u64>,
    /// For the heap.
    pub allocated_by: Site,
}

pub struct Wire {
    reader: BufReader<UnixStream>,
    writer: BufWriter<UnixStream>,
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

impl Wire {
    pub fn new(socket: UnixStream) -> io::Result<Wire> {
        Ok(Wire { reader: BufReader::new(socket.try_clone()?), writer: BufWriter::new(socket) })
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.writer.flush()?;
        self.reader.read_exact(&mut bytes).map(|()| bytes)
    }

    fn words<const N: usize>(&mut self) -> io::Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.writer.flush()?;
        self.reader.read_exact(words.as_flattened_mut()).map(|()| words.map(u64::from_le_bytes))
    }

    fn command(&mut self, command: Command, operands: [u64; 3]) -> io::Result<()> {
        [command as u64].into_iter().chain(operands).try_for_each(|word| self.writer.write_all(&word.to_le_bytes()))
    }

    fn command_on(&mut self, command: Command, addresses: &Range<u64>) -> io::Result<()> {
        self.command(command, [addresses.start, addresses.end - addresses.start, 0])
    }

    /// Nothing if the program is silent for that long.
    pub fn next_call(&mut self, patience: Duration) -> io::Result<Option<Call>> {
        self.reader.get_ref().set_read_timeout(Some(patience))?;
        let waited = self.reader.fill_buf().map(drop);
        self.reader.get_ref().set_read_timeout(None)?;
        match waited {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return Ok(None),
            other => other?,
        }
        let name = text(&self.bytes::<NAME_BYTES>()?);
        let ([thread, frame_count], words, frames) = (self.words()?, self.words()?, self.words::<MOST_FRAMES>()?);
        let plain = name.strip_suffix("_ptds").or(name.strip_suffix("_ptsz"));
        Ok(Some(Call {
            name: plain.unwrap_or(&name).trim_start_matches('_').to_owned(),
            has_stream_per_thread: plain.is_some(),
            thread,
            words,
            site: frames[..MOST_FRAMES.min(frame_count as usize)].into(),
        }))
    }

    pub fn answer(&mut self, first: u64, second: u64) -> io::Result<()> {
        self.command(Command::Return, [first, second, 0]).and_then(|()| self.writer.flush())
    }

    /// A range that the program cannot read kills it.
    pub fn read(&mut self, addresses: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.read_each(&[addresses])?.remove(0))
    }

    /// They are asked for together, which saves a switch between the processes for each.
    pub fn read_each(&mut self, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
        // More requests than the socket holds would leave both sides writing.
        const AT_ONCE: usize = 64;
        let mut answers = Vec::new();
        for batch in ranges.chunks(AT_ONCE) {
            batch
                .iter()
                .try_for_each(|range| self.command_on(Command::Read, range))
                .and_then(|()| self.writer.flush())?;
            for range in batch {
                answers.push(self.receive(range.end - range.start)?);
            }
        }
        Ok(answers)
    }

    fn receive(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(1 << 30) as usize);
        match (&mut self.reader).take(length).read_to_end(&mut bytes)? as u64 == length {
            true => Ok(bytes),
            false => Err(ErrorKind::UnexpectedEof.into()),
        }
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.command(Command::Write, [address, bytes.len() as u64, 0]).and_then(|()| self.writer.write_all(bytes))
    }

    /// Returns once the program has survived the writes so far.
    pub fn confirm(&mut self) -> io::Result<()> {
        self.locate(0).map(drop)
    }

    pub fn locate(&mut self, address: u64) -> io::Result<Located> {
        self.command(Command::Locate, [address, 0, 0])?;
        let (region, name) = (text(&self.bytes::<16>()?), text(&self.bytes::<NAME_BYTES>()?));
        let ([start, length, is_poisoned, is_mapped], frames) = (self.words()?, self.words::<16>()?);
        let object = region.parse().ok().filter(|_| start != 0).map(|region| HostObject {
            region,
            name: name.split(':').next().unwrap_or_default().to_owned(),
            addresses: start..start.saturating_add(length),
            allocated_by: frames.into_iter().take_while(|&frame| frame != 0).collect(),
        });
        Ok(Located { object, is_poisoned: is_poisoned != 0, is_mapped: is_mapped != 0 })
    }

    /// Gives the program memory at these addresses, with every word holding `fill`. Says whether it could.
    pub fn map(&mut self, addresses: &Range<u64>, fill: u32) -> io::Result<bool> {
        self.command(Command::Map, [addresses.start, addresses.end - addresses.start, fill.into()])?;
        Ok(self.words()? != [0])
    }

    pub fn unmap(&mut self, addresses: &Range<u64>) -> io::Result<()> {
        self.command_on(Command::Unmap, addresses)
    }

    /// While memory is poisoned, the program tells of its accesses to it.
    pub fn set_poison(&mut self, addresses: &Range<u64>, is_poisoned: bool) -> io::Result<()> {
        self.command_on(if is_poisoned { Command::Poison } else { Command::Unpoison }, addresses)
    }

    pub fn print(&mut self, text: &str) -> io::Result<()> {
        self.command(Command::Print, [0, text.len() as u64, 0]).and_then(|()| self.writer.write_all(text.as_bytes()))
    }
}

impl Host for Wire {
    fn fetch(&mut self, addresses: Range<u64>) -> Option<Vec<u8>> {
        self.read(addresses).ok()
    }
}
