//! The runtime's process: it starts the program, serves its calls, and sees it to its end.

use std::error::Error;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Signal};

use super::Runtime;
use super::job::{self, Conclusion, Event, Job};
use super::log::Log;
use super::sites::{Site, Sites};
use super::status::{Failure, Outcome};
use super::wire::Wire;
use warpcheck_diagnostics::Ending;
use warpcheck_sim::{DeviceProfile, PtxSource, Simulator};

/// How long the program may be silent before its limits are looked at.
const GLANCE: Duration = Duration::from_millis(20);
/// A program whose calls do less than this on average, in a warp's instructions or loads, would be slow on a GPU too.
const LIGHT_CALL: u64 = 2000;
const WARP_BYTES: u64 = 128;

/// Runs the program of the job in this file, whose standard streams are this process's.
pub fn serve(job_file: &Path) -> Result<(), Box<dyn Error>> {
    let job: Job = serde_json::from_slice(&fs::read(job_file)?)?;
    let log = Log::new(File::create(job::transcript_beside(job_file))?);

    let (mut runtime, mut program) = Runtime::start(&job, log)?;
    let loaded = runtime.load_modules();
    let conclusion = runtime.run(&mut program, loaded)?.ok_or("this is no whole program")?;
    let _already_gone = program.kill().and_then(|()| program.wait());
    runtime.conclude(&conclusion);
    runtime.log.write_counts();
    runtime.log.write(&Event::Concluded(conclusion));
    Ok(())
}

impl<'a> Runtime<'a> {
    pub(super) fn start(job: &'a Job, log: Log) -> io::Result<(Self, Child)> {
        let (ours, theirs) = UnixStream::pair()?;
        fcntl_setfd(&theirs, FdFlags::empty())?;
        let mut command = Command::new(&job.executable);
        command.arg0(&job.args[0]).args(&job.args[1..]).current_dir(&job.folder).env_remove("ASAN_OPTIONS");
        let program = command.env(crate::shim::SOCKET_VARIABLE, theirs.as_raw_fd().to_string()).spawn()?;
        drop(theirs);

        let runtime = Runtime {
            job,
            deadline: Instant::now() + job.budget.time,
            wire: Wire::new(ours)?,
            sites: Sites::of(&job.executable),
            log,
            simulator: Simulator::new(DeviceProfile::DEFAULT, job.budget),
            modules: Vec::new(),
            call: Default::default(),
            blocks: Default::default(),
            shared: Default::default(),
            live_bytes: 0,
            moved_bytes: 0,
            order: Default::default(),
            device: Default::default(),
            code: Default::default(),
            textures: Default::default(),
            suspects: Vec::new(),
            last_errors: Default::default(),
            fault: None,
            has_failed_a_call: false,
        };
        Ok((runtime, program))
    }

    pub(super) fn load_modules(&mut self) -> Outcome {
        for files in &self.job.modules {
            let texts = files.iter().map(fs::read).collect::<io::Result<Vec<_>>>();
            let texts = texts.map_err(|cause| Failure::Unable(format!("cannot read the compiled code: {cause}")))?;
            let sources: Vec<_> = files.iter().zip(&texts).map(|(path, text)| PtxSource { text, path }).collect();
            self.modules.push(self.simulator.load_module(&sources)?);
        }
        Ok(())
    }

    /// Goes on from `outcome`. Nothing when the program is a case's host code, and waits for its next call.
    pub(super) fn run(&mut self, program: &mut Child, mut outcome: Outcome) -> io::Result<Option<Conclusion>> {
        let (mut calls, mut busy) = (0, Duration::ZERO);
        let mut is_silent = false;
        let (mut latest_site, mut called_at) = (Site::default(), Instant::now());

        loop {
            match outcome {
                Err(Failure::Unable(reason)) => return Ok(Some(Conclusion::Unable(reason))),
                Err(Failure::Stopped) => return Ok(Some(Conclusion::Stopped)),
                Err(Failure::Gone) => thread::sleep(Duration::from_micros(200)),
                Ok(()) | Err(Failure::Status(_) | Failure::OutOfTime) => {}
            }
            let status = if outcome.is_err() || is_silent { program.try_wait()? } else { None };
            let ending = status.map(Ending::of);
            if ending == Some(Ending::KILLED) {
                return Ok(Some(Conclusion::Unable(format!("the program {}", Ending::KILLED))));
            } else if let Some(ending) = ending {
                return Ok(Some(Conclusion::Ended(ending, self.sites.line(&self.call.site))));
            } else if Instant::now() > self.deadline {
                let work = self.job.budget.steps - self.simulator.steps_left() + self.moved_bytes / WARP_BYTES;
                let was_slowed = busy > self.job.budget.time / 4 && work > calls * LIGHT_CALL;
                if was_slowed {
                    return Ok(Some(Conclusion::Unable(self.too_large())));
                }
                let is_calling = called_at.elapsed() < self.job.budget.time / 4;
                return Ok(Some(self.time_out(program, is_calling.then_some(&latest_site))));
            }
            let call = match self.wire.next_call(GLANCE) {
                Ok(Some(call)) if call.name == "awaitCall" => {
                    self.call = call;
                    return Ok(None);
                }
                other => other,
            };
            outcome = call.map_err(Failure::from).and_then(|call| {
                is_silent = call.is_none();
                call.map_or(Ok(()), |call| {
                    let started = Instant::now();
                    (latest_site, called_at) = (call.site.clone(), started);
                    self.call = call;
                    let served = self.serve_call();
                    (calls, busy) = (calls + 1, busy + started.elapsed());
                    served
                })
            });
        }
    }

    fn serve_call(&mut self) -> Outcome {
        let is_last = matches!(&*self.call.name, "exit" | "signal");
        self.sites.note_call(&self.call.site, &self.call.name);
        let [first, second] = self.answer()?;
        self.wire.answer(first, second)?;
        // Only a call that the program does not survive says where it ended.
        if !is_last {
            self.call.site = Site::default();
        }
        Ok(())
    }

    /// The signal makes the program say where it is. In the middle of a call it may not know, so its last call stands in.
    fn time_out(&mut self, program: &Child, recent_call: Option<&Site>) -> Conclusion {
        let _already_gone = process::kill_process(Pid::from_child(program), Signal::XCPU);
        let call = self.wire.next_call(Duration::from_secs(1)).ok().flatten();
        let line = self.sites.line(&call.as_ref().unwrap_or(&self.call).site);
        Conclusion::Ended(Ending::TimedOut, line.or_else(|| self.sites.line(recent_call?)))
    }

    pub(super) fn too_large(&self) -> String {
        format!(
            "the program was still making progress after {:?} on the CPU engine; use a smaller size or a GPU, or \
             raise the time limit",
            self.job.budget.time
        )
    }
}
