//! Ends a run early and leaves no process behind: on a signal, and even when the run is killed.
//!
//! A watchdog process outlives the run. If the run is killed, the watchdog kills the processes that it left behind.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::Role;
use crate::error::Error;
use crate::process;

pub const REASON: &str = "the run was interrupted";
/// Every descendant inherits this variable, whatever process group or session it moves to.
const VARIABLE: &str = "WARPCHECK_PARENT";
/// How long a run has to write its report.
const GRACE: Duration = Duration::from_secs(10);

static SIGNAL: AtomicI32 = AtomicI32::new(0);

pub fn is_requested() -> bool {
    SIGNAL.load(Ordering::SeqCst) != 0
}

/// Fails after an interrupt. This is for work that is of no use unless it finishes.
pub fn check() -> crate::error::Result<()> {
    if is_requested() { Err(Error::could_not_check(REASON)) } else { Ok(()) }
}

/// After an interrupt, ends the process as the signal would have, so that a shell's loop stops too.
pub fn reraise() {
    if is_requested() {
        let _never_returns = signal_hook::low_level::emulate_default_handler(SIGNAL.load(Ordering::SeqCst));
    }
}

/// Marks a child so that it is killed when this process ends. The first call installs the signal handlers and starts
/// the watchdog.
pub fn track_child(command: &mut Command) {
    static WATCH: OnceLock<(String, Option<std::process::Child>)> = OnceLock::new();
    let (mark, _) = WATCH.get_or_init(|| {
        // Process ids are reused, and an old run's watchdog must not kill a new run's children, so the mark has the
        // time too.
        let mark = format!("{}-{:?}", std::process::id(), std::time::UNIX_EPOCH.elapsed().unwrap_or_default());
        watch_signals(mark.clone());
        let watchdog = Role::Watchdog.command().and_then(|mut watchdog| {
            watchdog.arg(&mark).current_dir("/").process_group(0);
            watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        });
        (mark, watchdog.ok())
    });
    command.env(VARIABLE, mark);
}

/// A terminal's Ctrl-C does not reach other process groups, so it is passed on. A second one ends the run at once.
fn watch_signals(mark: String) {
    let Ok(mut signals) = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP]) else { return };
    thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        SIGNAL.store(signal, Ordering::SeqCst);
        process::kill_children();
        kill_marked(VARIABLE, mark.as_bytes());
        let started = Instant::now();
        while started.elapsed() < GRACE && signals.pending().next().is_none() {
            thread::sleep(Duration::from_millis(20));
        }
        reraise();
    });
}

/// The watchdog process. Its standard input ends when its parent does, for whatever reason.
pub fn run_watchdog() -> io::Result<()> {
    io::stdin().read_to_end(&mut Vec::new())?;
    env::args().nth(2).into_iter().for_each(|mark| kill_marked(VARIABLE, mark.as_bytes()));
    Ok(())
}

/// Kills every process whose environment has this variable with this value.
pub fn kill_marked(variable: &str, value: &[u8]) {
    let entry = [variable.as_bytes(), b"=", value].concat();
    let is_marked = |process: &fs::DirEntry| {
        fs::read(process.path().join("environ")).is_ok_and(|all| all.split(|&byte| byte == 0).any(|each| each == entry))
    };
    let kill =
        |each: fs::DirEntry| kill_process(Pid::from_raw(each.file_name().to_str()?.parse().ok()?)?, Signal::KILL).ok();
    let kill_all = || fs::read_dir("/proc").into_iter().flatten().flatten().filter(is_marked).filter_map(kill).count();
    // A process that is stuck in a driver may not die at once.
    let started = Instant::now();
    while kill_all() > 0 && started.elapsed().as_secs() < 5 {
        thread::sleep(Duration::from_millis(1));
    }
}
