//! Starts a program, serves its calls, and sees it to its end.

use std::collections::HashSet;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::process::{Pid, Signal, kill_process};
use warpcheck_diagnostics::{Ending, Finding};
use warpcheck_sim::PtxSource;

use super::capacity::{machine_bytes, resident_bytes};
use super::job::{Conclusion, Job, Record, transcript_beside};
use super::process::{Connection, Process, Received};
use super::progress::StackSamples;
use super::table::{Message, Ready};
use crate::command::{Call, Command};
use crate::host::HostEvent;
use crate::model::{Failure, Options, Outcome, too_much_memory};
use crate::output::Output;
use crate::records::Writer;
use crate::session::{Session, unsupported};
use crate::site::CallSite;

/// How often the limits on time and memory are looked at.
const GLANCE: Duration = Duration::from_millis(20);
/// A program whose calls do less than this on average, in a warp's instructions or loads, would be slow on a GPU too.
const LIGHT_CALL: u64 = 2000;
/// The host code is watched for progress during this much of the end of its time, at most.
const LONGEST_WATCH: Duration = Duration::from_secs(1);
/// The second word of the answer to a call that is blocked.
const ASK_AGAIN: u64 = 1;

/// Runs the program of the job in this file, whose standard streams are this process's.
pub fn serve(job_file: &Path) -> Result<(), Box<dyn Error>> {
    let job: Job = serde_json::from_slice(&fs::read(job_file)?)?;
    let transcript = Arc::new(Mutex::new(Writer::create(&transcript_beside(job_file))?));
    let write = move |record| transcript.lock().unwrap_or_else(PoisonError::into_inner).write(&record);
    let found = |(number, finding): (usize, &Finding)| write(Record::Found(number, finding.clone().into()));

    let mut server = Server::start(&job)?;
    guard_memory(server.machine_bytes, write.clone());
    let (loaded, mut has_launched, mut partial_kinds) = (server.load_modules(), false, 0);
    let mut seen_in_this_test = HashSet::new();
    let paused = server.run(loaded, |session, moment| {
        if moment.is_another_test {
            seen_in_this_test.clear();
        }
        let seen = session.log().take_seen().into_iter().filter(|&number| seen_in_this_test.insert(number));
        seen.for_each(|number| write(Record::SeenAt(number, moment.lines)));
        session.log().take_changed().for_each(found);
        let kinds = session.log().partly_checked();
        let written = std::mem::replace(&mut partial_kinds, kinds.len());
        kinds[written..].iter().for_each(|&kind| write(Record::PartlyChecked(kind)));
        if session.device.launches > 0 && !std::mem::replace(&mut has_launched, true) {
            write(Record::Launched);
        }
    })?;
    let Pause::Concluded(conclusion) = paused else { return Err("this is no whole program".into()) };
    server.process.kill();
    let ending = if let Conclusion::Ended(ending, _) = conclusion { Some(ending) } else { None };
    server.session.conclude(&mut server.process.connection, ending);
    // Their counts have grown since they were written.
    server.session.log().findings().for_each(found);
    server.session.device.approximations.iter().for_each(|&sentence| write(Record::Approximated(sentence.into())));
    if !server.session.device.has_just_failed() {
        write(Record::WentOn);
    }
    if server.session.device.has_dropped_a_kernel {
        write(Record::DroppedKernel);
    }
    write(Record::Concluded(conclusion));
    Ok(())
}

/// Lets the program go on, unless it has to be stopped or is a case's host code that is ready for its next call.
pub fn serve_message(session: &mut Session, program: &mut Connection, call: &Call, message: Message) -> Outcome {
    let (first, second) = match message {
        Message::Command(command) => match session.execute(program, call, &command) {
            Err(Failure::Blocked) => (0, ASK_AGAIN),
            other => (other?, 0),
        },
        Message::Unsupported(_) => (session.execute(program, call, &Command::Unsupported)?, 0),
        Message::Event(event) => session.notify(program, call, &event).map(|quiet| (quiet.start, quiet.end))?,
        Message::Ready(_) => return Ok(()),
    };
    Ok(program.answer(first, second)?)
}

/// The server looks at its memory between calls. This ends the process if one launch goes far past the limit, before
/// the machine runs out.
fn guard_memory(limit: u64, write: impl Fn(Record) + Send + 'static) {
    thread::spawn(move || {
        while resident_bytes() <= limit + limit / 6 {
            thread::sleep(GLANCE);
        }
        write(Record::Concluded(Conclusion::Unable(too_much_memory(limit))));
        std::process::exit(0);
    });
}

/// A program, with the session that it drives.
pub struct Server<'a> {
    job: &'a Job,
    pub process: Process,
    pub session: Session,
    machine_bytes: u64,
    /// The call that is being served. It stays if the program does not survive it, and so says where that ended.
    unfinished: CallSite,
    /// The program has got far enough to send a message.
    has_started: bool,
    output: Output,
}

/// How far the program's output had got when it sent a message.
pub struct Moment {
    lines: usize,
    is_another_test: bool,
}

pub enum Pause {
    Concluded(Conclusion),
    /// The program is a case's host code, and waits for its next call.
    Ready(Ready),
}

/// What a program has done with its time.
struct Activity {
    calls: u64,
    /// In serving them.
    busy: Duration,
    latest_site: CallSite,
    latest_at: Instant,
    stacks: StackSamples,
}

impl<'a> Server<'a> {
    pub fn start(job: &'a Job) -> io::Result<Self> {
        let (process, machine_bytes) = (Process::spawn(job)?, machine_bytes());
        let session = Session::new(Options {
            profile: job.profile,
            devices: job.devices,
            budget: job.budget,
            registers: job.registers.clone(),
            outlives_faults: job.outlives_faults,
            machine_bytes,
        });
        Ok(Server {
            job,
            process,
            session,
            machine_bytes,
            unfinished: CallSite::default(),
            has_started: false,
            output: Output::of(Path::new("/proc/self")),
        })
    }

    pub fn load_modules(&mut self) -> Outcome {
        for files in &self.job.modules {
            let texts = files.iter().map(fs::read).collect::<io::Result<Vec<_>>>();
            let texts = texts.map_err(|cause| Failure::Unable(format!("cannot read the compiled code: {cause}")))?;
            let sources: Vec<_> = files.iter().zip(&texts).map(|(path, text)| PtxSource { text, path }).collect();
            self.session.device.load_module(&sources)?;
        }
        Ok(())
    }

    /// Goes on from `outcome`, and calls `after_each` when it has served a message.
    pub fn run(&mut self, mut outcome: Outcome, mut after_each: impl FnMut(&mut Session, Moment)) -> io::Result<Pause> {
        let (mut is_silent, mut measured_at) = (false, Instant::now());
        let mut activity = Activity {
            calls: 0,
            busy: Duration::ZERO,
            latest_site: CallSite::default(),
            latest_at: measured_at,
            stacks: StackSamples::default(),
        };
        loop {
            if outcome.is_ok() && measured_at.elapsed() > GLANCE {
                measured_at = Instant::now();
                outcome = self.session.device.require_machine_bytes(resident_bytes());
            }
            if let Some(conclusion) = self.conclusion(outcome, is_silent, &activity)? {
                return Ok(Pause::Concluded(conclusion));
            }
            let received = self.process.connection.receive(GLANCE);
            is_silent = matches!(received, Ok(Received::Silence));
            self.has_started |= matches!(received, Ok(Received::Message(..)));
            if Instant::now() + LONGEST_WATCH.min(self.job.budget.time / 2) > self.session.device.deadline {
                activity.stacks.take(self.process.child.id());
            }
            outcome = match received {
                Ok(Received::Message(_, Message::Ready(ready))) => return Ok(Pause::Ready(ready)),
                Ok(Received::Message(call, message)) => {
                    (activity.latest_site, activity.latest_at) = (call.site.clone(), Instant::now());
                    let is_another_test = self.output.advance(u64::MAX);
                    if is_another_test {
                        self.session.device.memory.simulator.forget_findings();
                    }
                    let served = self.serve(&call, message);
                    after_each(&mut self.session, Moment { lines: self.output.lines, is_another_test });
                    (activity.calls, activity.busy) =
                        (activity.calls + 1, activity.busy + activity.latest_at.elapsed());
                    served
                }
                Ok(Received::Forked(call)) => Err(unsupported("CUDA calls in a forked process", &call)),
                Ok(Received::Silence) => Ok(()),
                Err(gone) => Err(gone.into()),
            };
        }
    }

    fn serve(&mut self, call: &Call, message: Message) -> Outcome {
        let is_last = matches!(message, Message::Event(HostEvent::Exit | HostEvent::Signal { .. }));
        self.unfinished = call.site.clone();
        serve_message(&mut self.session, &mut self.process.connection, call, message)?;
        if !is_last {
            self.unfinished = CallSite::default();
        }
        Ok(())
    }

    /// Nothing while the program goes on.
    fn conclusion(&mut self, outcome: Outcome, is_silent: bool, activity: &Activity) -> io::Result<Option<Conclusion>> {
        let may_have_ended = outcome.is_err() || is_silent;
        match outcome {
            Err(Failure::Unable(reason) | Failure::Unsupported(reason)) => return Ok(Some(Conclusion::Unable(reason))),
            Err(Failure::TooSlow) => return Ok(Some(Conclusion::TooSlow)),
            Err(Failure::Stopped) => return Ok(Some(Conclusion::Stopped)),
            Err(Failure::Gone) => thread::sleep(Duration::from_micros(200)),
            Ok(()) | Err(Failure::Status(..) | Failure::OutOfTime | Failure::Blocked) => {}
        }
        let status = if may_have_ended { self.process.child.try_wait()? } else { None };
        Ok(match status.map(Ending::of) {
            Some(Ending::KILLED) => Some(Conclusion::Unable(format!("the program {}", Ending::KILLED))),
            Some(ending) if !self.has_started => Some(Conclusion::NotStarted(ending)),
            Some(ending) => Some(Conclusion::Ended(ending, self.unfinished.line())),
            None => (Instant::now() > self.session.device.deadline).then(|| self.time_out(activity)),
        })
    }

    fn time_out(&mut self, activity: &Activity) -> Conclusion {
        let (device, quarter) = (&self.session.device, self.job.budget.time / 4);
        let is_kept_waiting = activity.busy > quarter && device.work_done() > activity.calls * LIGHT_CALL;
        if is_kept_waiting || activity.stacks.is_advancing() {
            return Conclusion::TooSlow;
        }
        let recent_line = activity.latest_site.line().filter(|_| activity.latest_at.elapsed() < quarter);
        // The signal makes the program say where it is. Inside a call it may not know, so its last call stands in.
        let _already_gone = kill_process(Pid::from_child(&self.process.child), Signal::XCPU);
        let line = match self.process.connection.receive(Duration::from_secs(1)) {
            Ok(Received::Message(call, _) | Received::Forked(call)) => call.site.line(),
            _ => self.unfinished.line(),
        };
        Conclusion::Ended(Ending::TimedOut, line.or(recent_line))
    }
}
