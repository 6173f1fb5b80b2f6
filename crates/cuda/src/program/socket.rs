//! This end of the socket to the program. `shim/wire.h` is the other end.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::command::ThreadId;
use crate::host::Gone;

pub const MOST_WORDS: usize = 32;
const MOST_FRAMES: usize = 128;
const NAME_BYTES: usize = 64;

/// What the program is asked to do while it waits for its answer.
#[derive(Clone, Copy)]
pub enum Request {
    Return,
    Read,
    Write,
    Locate,
    Map,
    Unmap,
    Fill,
    /// Only for memory from `Map`.
    FillMapped,
    Poison,
    Unpoison,
    Print,
    Remind,
    ExpectFunction,
    Lend,
}

/// One message from the program, before it is decoded.
pub struct Packet {
    /// Its index in the table.
    pub entry: usize,
    pub has_stream_per_thread: bool,
    /// It is from a child of the program's, which has not waited for an answer.
    pub is_forked: bool,
    pub thread: ThreadId,
    pub words: [u64; MOST_WORDS],
    /// The addresses of its calls, innermost first.
    pub stack: Vec<u64>,
}

/// AddressSanitizer's shadow bytes for a variable whose function has returned, and for one whose block has ended.
const OUT_OF_SCOPE: [u64; 2] = [0xf5, 0xf8];

/// What AddressSanitizer knows of an address.
pub struct Description {
    /// Such as "heap".
    pub region: String,
    pub name: String,
    pub addresses: Range<u64>,
    pub is_poisoned: bool,
    pub is_out_of_scope: bool,
    pub is_mapped: bool,
    pub allocating_stack: Vec<u64>,
}

pub struct Socket {
    reader: BufReader<UnixStream>,
    writer: BufWriter<UnixStream>,
}

impl From<io::Error> for Gone {
    fn from(_: io::Error) -> Gone {
        Gone
    }
}

impl Socket {
    pub fn new(stream: UnixStream) -> io::Result<Socket> {
        Ok(Socket { reader: BufReader::new(stream.try_clone()?), writer: BufWriter::new(stream) })
    }

    fn text<const N: usize>(&mut self) -> io::Result<String> {
        let mut bytes = [0; N];
        self.writer.flush()?;
        self.reader.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned())
    }

    fn words<const N: usize>(&mut self) -> io::Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.writer.flush()?;
        self.reader.read_exact(words.as_flattened_mut()).map(|()| words.map(u64::from_le_bytes))
    }

    fn send(&mut self, request: Request, operands: [u64; 3]) -> io::Result<()> {
        [request as u64].into_iter().chain(operands).try_for_each(|word| self.writer.write_all(&word.to_le_bytes()))
    }

    /// It is buffered until something is read, or the program is answered.
    pub fn request(&mut self, request: Request, addresses: &Range<u64>, detail: u64) -> io::Result<()> {
        self.send(request, [addresses.start, addresses.end - addresses.start, detail])
    }

    /// Nothing if the program is silent for that long.
    pub fn next_packet(&mut self, patience: Duration) -> io::Result<Option<Packet>> {
        self.reader.get_ref().set_read_timeout(Some(patience))?;
        let waited = self.reader.fill_buf().map(drop);
        self.reader.get_ref().set_read_timeout(None)?;
        match waited {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return Ok(None),
            other => other?,
        }
        let [entry, has_stream_per_thread, is_forked, thread, frame_count] = self.words()?;
        let (words, frames) = (self.words()?, self.words::<MOST_FRAMES>()?);
        Ok(Some(Packet {
            entry: entry as usize,
            has_stream_per_thread: has_stream_per_thread != 0,
            is_forked: is_forked != 0,
            thread: ThreadId(thread),
            words,
            stack: frames[..MOST_FRAMES.min(frame_count as usize)].into(),
        }))
    }

    /// Lets the program go on.
    pub fn answer(&mut self, first: u64, second: u64) -> io::Result<()> {
        self.send(Request::Return, [first, second, 0]).and_then(|()| self.writer.flush())
    }

    pub fn read(&mut self, addresses: Range<u64>) -> io::Result<Vec<u8>> {
        Ok(self.read_each(&[addresses])?.remove(0))
    }

    /// They are asked for together, which saves a switch between the processes for each.
    pub fn read_each(&mut self, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
        // More requests than the socket holds would leave both sides writing.
        const AT_ONCE: usize = 64;
        let mut answers = Vec::new();
        for batch in ranges.chunks(AT_ONCE) {
            batch.iter().try_for_each(|range| self.request(Request::Read, range, 0))?;
            self.writer.flush()?;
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

    /// For `Write` and `Print`.
    pub fn send_bytes(&mut self, request: Request, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.send(request, [address, bytes.len() as u64, 0]).and_then(|()| self.writer.write_all(bytes))
    }

    pub fn describe(&mut self, address: u64) -> io::Result<Description> {
        self.send(Request::Locate, [address, 0, 0])?;
        let (region, name) = (self.text::<16>()?, self.text::<NAME_BYTES>()?);
        let ([start, length, poison, is_mapped], frames) = (self.words()?, self.words::<16>()?);
        Ok(Description {
            region,
            name: name.split(':').next().unwrap_or_default().to_owned(),
            addresses: start..start.saturating_add(length),
            is_poisoned: poison != 0,
            is_out_of_scope: OUT_OF_SCOPE.contains(&poison),
            is_mapped: is_mapped != 0,
            allocating_stack: frames.into_iter().take_while(|&frame| frame != 0).collect(),
        })
    }

    /// Says whether the program could.
    pub fn map(&mut self, addresses: &Range<u64>) -> io::Result<bool> {
        self.request(Request::Map, addresses, 0)?;
        Ok(self.words()? != [0])
    }

    pub fn lend(&mut self, length: u64) -> io::Result<u64> {
        self.request(Request::Lend, &(0..length), 0)?;
        self.words().map(|[address]| address)
    }
}

impl warpcheck_sim::Host for Socket {
    fn fetch(&mut self, addresses: Range<u64>) -> Option<warpcheck_sim::Contents> {
        self.read(addresses).ok().map(|values| warpcheck_sim::Contents { values, tags: Vec::new() })
    }
}
