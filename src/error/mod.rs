//! What can go wrong besides the code under test: exit codes, errors that end a command, and mistakes in case files.

mod mistake;

use std::fmt;

pub use self::mistake::{Mistake, Mistakes, SourceFile, Span, Text, nearest_name};

/// How a command ends. Where several apply, the greatest by this order wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Exit {
    #[strum(to_string = "as expected")]
    AsExpected,
    #[strum(to_string = "could not check")]
    CouldNotCheck,
    #[strum(to_string = "failed")]
    Failed,
    #[strum(to_string = "bad input")]
    BadInput,
}

impl Exit {
    pub fn of_code(code: u8) -> Exit {
        [Exit::AsExpected, Exit::Failed, Exit::BadInput]
            .into_iter()
            .find(|exit| exit.code() == code)
            .unwrap_or(Exit::CouldNotCheck)
    }

    pub fn code(self) -> u8 {
        match self {
            Exit::AsExpected => 0,
            Exit::Failed => 1,
            Exit::BadInput => 2,
            Exit::CouldNotCheck => 3,
        }
    }
}

/// An error that ends a command. Unlike a `Mistake`, it points at no place in a file.
#[derive(Clone, Debug)]
pub struct Error {
    pub exit: Exit,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn bad_input(message: impl Into<String>) -> Self {
        Error { exit: Exit::BadInput, message: message.into() }
    }

    pub fn could_not_check(message: impl Into<String>) -> Self {
        Error { exit: Exit::CouldNotCheck, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Turns any error into "cannot ACTION: cause", with the exit code for "could not check".
pub trait Doing<T> {
    fn doing(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Doing<T> for std::result::Result<T, E> {
    fn doing(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::could_not_check(format!("cannot {action}: {cause}")))
    }
}

/// Why a trial will not be run.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Refusal {
    Skip(String),
    Error(String),
}
