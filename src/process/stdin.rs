//! Records this process's standard input, and replays it to each run of a program.

use std::io::{self, IsTerminal, Read, Write};
use std::process::Stdio;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::error::{Error, Result};

const INPUT_LIMIT: usize = 256 << 20;

#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    has_ended: bool,
}

/// The input is read as it arrives, so a pipe that stays open holds up only a program that reads from it.
#[derive(Clone, Default)]
pub struct ReplayableStdin(Arc<(Mutex<Received>, Condvar)>);

impl ReplayableStdin {
    /// A terminal counts as empty, since nobody would see the program's prompts.
    pub fn of_this_process() -> ReplayableStdin {
        let input = ReplayableStdin::default();
        let receiver = input.clone();
        thread::spawn(move || {
            let (mut stdin, mut piece) = (io::stdin().take(INPUT_LIMIT as u64 + 1), vec![0; 1 << 16]);
            while !io::stdin().is_terminal()
                && let Ok(length @ 1..) = stdin.read(&mut piece)
            {
                receiver.lock().bytes.extend_from_slice(&piece[..length]);
                receiver.0.1.notify_all();
            }
            receiver.lock().has_ended = true;
            receiver.0.1.notify_all();
        });
        input
    }

    fn lock(&self) -> MutexGuard<'_, Received> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn so_far(&self) -> Vec<u8> {
        self.lock().bytes.clone()
    }

    /// Fails if the input passed the limit, since the runs then got only the start of it.
    pub fn check_whole(&self) -> Result<()> {
        match self.lock().bytes.len() > INPUT_LIMIT {
            true => Err(Error::bad_input(format!("standard input is longer than {} MiB", INPUT_LIMIT >> 20))),
            false => Ok(()),
        }
    }

    pub fn replay(&self) -> io::Result<Stdio> {
        let ((reader, mut writer), input) = (io::pipe()?, self.clone());
        thread::spawn(move || {
            let mut sent = 0;
            loop {
                let received =
                    input.0.1.wait_while(input.lock(), |so_far| so_far.bytes.len() == sent && !so_far.has_ended);
                let piece: Vec<_> =
                    received.iter().flat_map(|so_far| &so_far.bytes[sent..]).take(1 << 16).copied().collect();
                drop(received);
                if piece.is_empty() || writer.write_all(&piece).is_err() {
                    return;
                }
                sent += piece.len();
            }
        });
        Ok(reader.into())
    }
}
