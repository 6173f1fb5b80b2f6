//! Serves a process of a watched command that has loaded the shim as its runtime library.
//!
//! Its build is the user's own, so its host code is not instrumented. What is found goes into the same transcript as
//! that of a process which uses the driver.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use warpcheck_sim::Budget;

use super::capacity::machine_bytes;
use super::process::{Connection, Received};
use super::serve::serve_message;
use crate::driver::{Checked, Job, KernelUse, Moment, Record, origins};
use crate::model::{Failure, Options};
use crate::output::Output;
use crate::records::Writer;
use crate::session::{Session, unsupported};

struct Notes {
    transcript: Writer,
    moment: Moment,
    /// The launches of the running test, by their kernel's symbol.
    uses: IndexMap<(String, Checked), KernelUse>,
    /// How many findings and uses the earlier tests have had.
    earlier: [usize; 2],
}

impl Notes {
    fn count(&mut self, symbol: String, checked: Checked) {
        let entry = self.uses.entry((symbol.clone(), checked.clone()));
        let number = self.earlier[1] + entry.index();
        let used = entry.or_insert_with(|| KernelUse { moment: self.moment.clone(), symbol, checked, launches: 0 });
        used.launches += 1;
        if used.launches == 1 {
            self.transcript.write(&Record::Used(number, used.clone()));
        }
    }

    fn write_news(&mut self, session: &mut Session) {
        for (number, finding) in session.log().take_changed() {
            self.transcript.write(&Record::Found(
                self.earlier[0] + number,
                self.moment.clone(),
                finding.clone().into(),
            ));
        }
        session.take_launched().into_iter().for_each(|(symbol, checked)| self.count(symbol, checked));
    }

    /// Writes the final counts. The next test gets findings of its own.
    fn end_test(&mut self, session: &mut Session) {
        session.device.memory.simulator.forget_findings();
        for (_, finding) in std::mem::take(session.log()).findings() {
            self.transcript.write(&Record::Found(self.earlier[0], self.moment.clone(), finding.clone().into()));
            self.earlier[0] += 1;
        }
        for (_, used) in self.uses.drain(..) {
            self.transcript.write(&Record::Used(self.earlier[1], used));
            self.earlier[1] += 1;
        }
    }
}

/// A process that cannot be served any further ends when its socket is closed.
pub fn serve(job: &Job, socket: UnixStream, process_id: u64, transcript: &Path) -> io::Result<()> {
    let folder = origins::process(process_id);
    let (mut connection, mut output) = (Connection::of_process(socket, &folder)?, Output::of(&folder));
    let mut session = Session::of_calls(Options {
        profile: job.profile,
        devices: job.devices,
        budget: Budget { time: job.time_limit, steps: u64::MAX, threads: job.threads },
        registers: Default::default(),
        outlives_faults: false,
        machine_bytes: machine_bytes(),
    });
    let moment = Moment { pytest: origins::inherited_test(process_id), lines: 0 };
    let mut notes = Notes { transcript: Writer::create(transcript)?, moment, uses: IndexMap::new(), earlier: [0; 2] };
    origins::under_ctest(process_id)
        .into_iter()
        .for_each(|process| notes.transcript.write(&Record::UnderCtest(process)));
    let mut last_call = SystemTime::now();
    let failure = loop {
        let served = match connection.receive(Duration::from_secs(60)) {
            Ok(Received::Message(call, message)) => {
                if output.advance(u64::MAX) {
                    notes.end_test(&mut session);
                }
                notes.moment.lines = output.lines;
                let served = serve_message(&mut session, &mut connection, &call, message);
                last_call = SystemTime::now();
                served
            }
            Ok(Received::Forked(call)) => Err(unsupported("CUDA calls in a forked process", &call)),
            Ok(Received::Silence) => Ok(()),
            Err(gone) => Err(gone.into()),
        };
        notes.write_news(&mut session);
        if let Err(failure) = served {
            break failure;
        }
    };
    let reason = match failure {
        Failure::Unable(reason) | Failure::Unsupported(reason) => Some(reason),
        Failure::TooSlow | Failure::OutOfTime => Some("it reached the time limit on the CPU engine".into()),
        _ => None,
    };
    reason.into_iter().for_each(|reason| notes.count("a program".into(), Checked::Not(reason)));
    notes.end_test(&mut session);
    session
        .device
        .approximations
        .iter()
        .for_each(|&sentence| notes.transcript.write(&Record::Approximated(sentence.into())));
    if !session.device.memory.simulator.partly_checked().is_empty() {
        notes.transcript.write(&Record::SampledSchedules);
    }
    if session.device.has_dropped_a_kernel {
        notes.transcript.write(&Record::DroppedKernel);
    }
    notes.transcript.write(&Record::Ended(last_call));
    Ok(())
}
