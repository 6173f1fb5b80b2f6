//! The parent's end of a worker.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use warpcheck_diagnostics::Ending;

use super::protocol::{Channel, Event, Request};
use crate::process::{Child, Role, WATCH_INTERVAL};

/// How long a driver may take to start, or a worker to load a trial.
pub const START_LIMIT: Duration = Duration::from_secs(180);
/// How long a worker may take to exit once it has been told to.
const EXIT_LIMIT: Duration = Duration::from_secs(60);

pub struct Worker {
    pub child: Child,
    channel: Channel,
}

/// The worker ended, or was killed, before it had answered.
#[derive(Clone, Copy, Debug)]
pub struct WorkerLost(pub Ending);

impl Worker {
    /// `wrapper` is a command such as compute-sanitizer, to which the worker's command line is appended.
    pub fn start(wrapper: Option<Command>, variables: Vec<(&str, String)>) -> io::Result<Worker> {
        let mut command = Role::Worker.command()?;
        if let Some(mut wrapper) = wrapper {
            wrapper.arg(command.get_program()).args(command.get_args());
            command = wrapper;
        }
        command.envs(variables);
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_write_timeout(Some(EXIT_LIMIT))?;
        ours.set_read_timeout(Some(WATCH_INTERVAL))?;
        let child = Child::spawn(command, OwnedFd::from(theirs).into())?;
        Ok(Worker { child, channel: Channel::new(ours) })
    }

    pub fn is_alive(&self) -> bool {
        self.child.has_ended().is_ok_and(|has_ended| !has_ended)
    }

    /// A worker that has gone is noticed by the next `receive`.
    pub fn send(&mut self, request: &Request) {
        let _seen_on_receiving = self.channel.send(request);
    }

    pub fn receive(&mut self, limit: Duration) -> Result<Event, WorkerLost> {
        let (started, mut has_ended) = (Instant::now(), false);
        loop {
            match self.channel.receive() {
                Ok(Some(event)) if !self.child.is_flooding() => return Ok(event),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                    if has_ended || started.elapsed() >= limit || self.child.is_flooding() {
                        return Err(WorkerLost(self.child.wait(Duration::ZERO).unwrap_or(Ending::TimedOut)));
                    }
                    // A process that host code has started may keep the socket open, so the worker's end is polled. One
                    // more read then gets any last message.
                    has_ended = !self.is_alive();
                }
                _ => return Err(WorkerLost(self.finish())),
            }
        }
    }

    /// Tells the worker that there is no more work, and waits for it to exit.
    pub fn finish(&mut self) -> Ending {
        let _already_closed = self.channel.socket().shutdown(std::net::Shutdown::Write);
        self.child.wait(EXIT_LIMIT).unwrap_or(Ending::TimedOut)
    }
}
