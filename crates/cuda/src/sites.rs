//! From the program's stacks to the user's lines, and to the words of the calls on them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use addr2line::Loader;

use super::spellings::{arguments_in, pointer_in};
use warpcheck_diagnostics::Location;
use warpcheck_diagnostics::frames;

/// The addresses of a stack's calls, innermost first.
pub type Site = Rc<[u64]>;

#[derive(Clone)]
struct Frame {
    /// One of those that nvcc puts between a launch and the runtime.
    is_stub: bool,
    address: u64,
    /// Nothing unless the user wrote it.
    line: Option<Location>,
}

pub struct Sites {
    loader: Option<Loader>,
    frames: HashMap<u64, Vec<Frame>>,
    is_users: HashMap<PathBuf, bool>,
    sources: HashMap<String, String>,
    /// For each line and callee, the addresses that make the call, in the order in which they first did.
    calls: HashMap<(String, u32, String), Vec<u64>>,
    /// Which of the calls on its line a stack is.
    ordinals: HashMap<Site, usize>,
}

impl Sites {
    pub fn of(executable: &Path) -> Sites {
        let loader = Loader::new(executable).ok();
        Sites {
            loader,
            frames: HashMap::new(),
            is_users: HashMap::new(),
            sources: HashMap::new(),
            calls: HashMap::new(),
            ordinals: HashMap::new(),
        }
    }

    /// An address has several frames where calls were inlined.
    fn frames_at(&mut self, address: u64) -> Vec<Frame> {
        let Sites { loader, frames, is_users, .. } = self;
        let mut resolve = || {
            let mut found = loader.as_ref()?.find_frames(address).ok()?;
            let frames = std::iter::from_fn(|| found.next().ok()?).map(|frame| {
                let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let place = frame.location.and_then(|at| Some((PathBuf::from(at.file?), at.line?)));
                let is_theirs = |file: &PathBuf| file.exists() && !frames::is_library(file);
                let place = place.filter(|(file, _)| *is_users.entry(file.clone()).or_insert_with_key(is_theirs));
                Frame {
                    address,
                    is_stub: name.is_some_and(|name| name.contains("__device_stub")),
                    line: place.map(|(file, line)| Location::new(&file, line)),
                }
            });
            Some(frames.collect())
        };
        frames.entry(address).or_insert_with(|| resolve().unwrap_or_default()).clone()
    }

    /// The user's own lines in a stack, innermost first.
    fn lines(&mut self, site: &Site) -> impl Iterator<Item = Location> + use<> {
        self.users_frames(site).map(|(_, line)| line)
    }

    fn users_frames(&mut self, site: &Site) -> impl Iterator<Item = (u64, Location)> + use<> {
        // The executable lies low, and the libraries above it have none of the user's lines.
        let frames: Vec<_> =
            site.iter().filter(|&&address| address < 1 << 32).flat_map(|&address| self.frames_at(address)).collect();
        let callers = frames::beyond_stubs(&frames, |frame| frame.is_stub).unwrap_or_default().to_vec();
        callers.into_iter().filter_map(|frame| Some((frame.address, frame.line?)))
    }

    /// Debug information has no columns here, so the calls on one line are told apart by the order in which they run.
    pub fn note_call(&mut self, site: &Site, callee: &str) {
        if !self.ordinals.contains_key(site) {
            let ordinal = self.users_frames(site).next().map_or(0, |(address, at)| {
                let known = self.calls.entry((at.file, at.line, callee.to_owned())).or_default();
                known.extend((!known.contains(&address)).then_some(address));
                known.iter().take_while(|&&other| other != address).count()
            });
            self.ordinals.insert(site.clone(), ordinal);
        }
    }

    pub fn line(&mut self, site: &Site) -> Option<Location> {
        self.lines(site).next()
    }

    /// A wrong argument often comes from the caller of a helper, so that line follows.
    pub fn line_and_caller(&mut self, site: &Site) -> Vec<Location> {
        let mut lines = self.lines(site);
        lines.next().into_iter().chain(lines.next().map(|caller| caller.into_context("called from here"))).collect()
    }

    pub fn context(&mut self, site: &Site, label: impl Into<String>) -> Option<Location> {
        self.line(site).map(|at| at.into_context(label))
    }

    /// What tells one line from another.
    pub fn key(&mut self, site: &Site) -> Option<(String, u32)> {
        self.line(site).map(|at| (at.file, at.line))
    }

    /// The source from a line on, as far as a statement or the end of a small function may reach.
    fn source_from(&mut self, at: Location) -> String {
        let read = |file: &String| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
        let source = self.sources.entry(at.file).or_insert_with_key(read);
        source.lines().skip((at.line as usize).saturating_sub(1)).take(12).collect::<Vec<_>>().join("\n")
    }

    /// The arguments as the source spells them, if `callee` is on the site's line. A launch's is `>>>`.
    pub fn arguments(&mut self, site: &Site, callee: &str) -> Vec<String> {
        let statement = self.line(site).map(|at| self.source_from(at)).unwrap_or_default();
        // The C++ headers turn these into the other.
        let alias = match callee {
            "cudaHostAlloc" => "cudaMallocHost",
            "cudaMallocFromPoolAsync" => "cudaMallocAsync",
            other => other,
        };
        let ordinal = self.ordinals.get(site).copied().unwrap_or(0);
        arguments_in(&statement, callee, ordinal)
            .or_else(|| arguments_in(&statement, alias, ordinal))
            .unwrap_or_default()
    }

    /// The variable that a call's first argument says to put its result in.
    pub fn result_name(&mut self, site: &Site, callee: &str) -> Option<String> {
        pointer_in(self.arguments(site, callee).first()?).map(str::to_owned)
    }

    /// The caller's variable, where the call is in a helper that returns its result or is told where to put it.
    pub fn callers_name(&mut self, site: &Site, callee: &str) -> Option<String> {
        let (own, mut lines) = (self.result_name(site, callee)?, self.lines(site));
        let (helper, call) = (self.source_from(lines.next()?), lines.next()?.text?);
        let name = if helper.contains(&format!("return {own};")) {
            let (target, _) = call.split_once(" = ").filter(|_| call.matches('=').count() == 1)?;
            target.rsplit([' ', '*']).next()?
        } else if !self.arguments(site, callee)[0].contains('&') && call.matches('&').count() == 1 {
            call.split_once('&')?.1.split([',', ')']).next()?
        } else {
            return None;
        };
        pointer_in(name).map(str::to_owned)
    }
}
