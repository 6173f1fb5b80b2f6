//! Where in the user's source a call is made, and how it is written there.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use warpcheck_diagnostics::Location;

/// One stack of calls. A front end makes each only once, so a clone is cheap and equal sites are the same stack.
/// The default is the site of what no line of the user's does.
#[derive(Clone, Debug, Default)]
pub struct CallSite(Option<Rc<Source>>);

#[derive(Debug, Default)]
pub struct Source {
    /// The innermost of the user's own lines. A library such as Thrust may make the call for it.
    pub line: Option<Location>,
    /// The user's line that calls that line's function.
    pub caller: Option<Location>,
    /// As `line` spells them. There are none unless the call itself is on that line.
    pub arguments: Vec<String>,
    /// The variable that the first argument says to put a result in.
    pub result_name: Option<String>,
    /// The caller's variable, where the call is in a helper that returns its result or is told where to put it.
    pub callers_name: Option<String>,
    /// It is an atomic operation of the host's.
    pub is_atomic: bool,
}

impl From<Source> for CallSite {
    fn from(source: Source) -> CallSite {
        CallSite(Some(source.into()))
    }
}

impl PartialEq for CallSite {
    fn eq(&self, other: &CallSite) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }
}

impl Eq for CallSite {}

impl Hash for CallSite {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ref().map(Rc::as_ptr).hash(state);
    }
}

impl CallSite {
    pub fn is_atomic(&self) -> bool {
        self.0.as_ref().is_some_and(|source| source.is_atomic)
    }

    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    pub fn line(&self) -> Option<Location> {
        self.0.as_ref()?.line.clone()
    }

    pub fn caller(&self) -> Option<Location> {
        Some(self.0.as_ref()?.caller.clone()?.into_context("called from here"))
    }

    /// A wrong argument often comes from the caller of a helper, so that line follows.
    pub fn line_and_caller(&self) -> impl Iterator<Item = Location> + use<> {
        self.line().into_iter().chain(self.caller())
    }

    /// The line, as background to a finding.
    pub fn context(&self, label: impl Into<String>) -> Option<Location> {
        self.line().map(|at| at.into_context(label))
    }

    /// The file and the line's number, which stacks through one line share.
    pub fn position(&self) -> Option<(&str, u32)> {
        self.0.as_ref()?.line.as_ref().map(|at| (at.file.as_str(), at.line))
    }

    /// The line's source text, if it is known.
    pub fn text(&self) -> &str {
        self.0.as_ref().and_then(|source| source.line.as_ref()?.text.as_deref()).unwrap_or_default()
    }

    pub fn arguments(&self) -> &[String] {
        self.0.as_ref().map_or(&[], |source| &source.arguments)
    }

    pub fn argument(&self, position: usize) -> Option<&str> {
        self.arguments().get(position).map(String::as_str)
    }

    pub fn result_name(&self) -> Option<&str> {
        self.0.as_ref()?.result_name.as_deref()
    }

    pub fn callers_name(&self) -> Option<&str> {
        self.0.as_ref()?.callers_name.as_deref()
    }
}
