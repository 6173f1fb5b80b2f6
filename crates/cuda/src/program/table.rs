//! The one table of all that the shim sends. Both its C++ functions and their decoding come from here.
//!
//! A row is a function's name, its C++ parameters, and the message that it means, in which each value is named by the
//! C++ expression that gives it (see [`Words`]). To support a call that only forwards its arguments, add a row in `rows/`.

use std::sync::LazyLock;

use super::rows;
use super::words::Words;
use crate::command::Command;
use crate::host::HostEvent;
use crate::model::routines::{ROUTINES, Type};

pub enum Message {
    Command(Command),
    Event(HostEvent),
    /// The program calls this function, which the shim lacks.
    Unsupported(String),
    /// A case's host code is ready for its next call.
    Ready(Ready),
}

#[derive(Clone, Copy, Default)]
pub struct Ready {
    /// What its last call has returned.
    pub status: i32,
    /// Where the next call's arguments go, and how many bytes are there.
    pub arguments: u64,
    pub room: u64,
}

/// The C++ function that is generated for an entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The API's function itself.
    Exported,
    /// `send_NAME`, for a function that is written by hand because it does more than forward.
    Sent,
    /// `tell_NAME`, for what happens to the program. It is dropped if it happens inside the shim.
    Told,
}

#[derive(Clone, Copy)]
enum Decoder {
    Command(fn(&mut Words<'_>) -> Command),
    Message(fn(&mut Words<'_>) -> Message),
    /// The index of a library's routine.
    Routine(usize),
}

#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub parameters: String,
    pub form: Form,
    /// It also has the forms that `--default-stream per-thread` makes the headers call.
    pub has_stream: bool,
    pub is_async: bool,
    /// For the preprocessor.
    pub condition: &'static str,
    decoder: Decoder,
}

impl Entry {
    pub fn decode(&self, words: &mut Words<'_>) -> Message {
        match self.decoder {
            Decoder::Command(decode) => Message::Command(decode(words)),
            Decoder::Message(decode) => decode(words),
            Decoder::Routine(routine) => {
                let word = |(ty, name): &(Type, String)| match ty {
                    Type::Float | Type::Double => words.get(format_args!("bits(double({name}))")),
                    _ => words.get::<u64>(name),
                };
                Message::Command(Command::Library {
                    routine,
                    words: ROUTINES[routine].parameters.iter().map(word).collect(),
                })
            }
        }
    }

    pub fn with_stream(&mut self) -> &mut Entry {
        self.has_stream = true;
        self
    }

    pub fn only_if(&mut self, condition: &'static str) {
        self.condition = condition;
    }
}

/// A message names its entry by the index.
pub static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let mut table = Table(Vec::new());
    rows::add_all(&mut table);
    libraries(&mut table);
    table.0
});

pub const BEFORE_13: &str = "CUDART_VERSION < 13000";
pub const SINCE_13: &str = "CUDART_VERSION >= 13000";

pub struct Table(Vec<Entry>);

impl Table {
    fn add(&mut self, form: Form, name: &str, parameters: &str, decoder: Decoder) -> &mut Entry {
        let (name, parameters) = (name.to_owned(), parameters.to_owned());
        self.0.push_mut(Entry { name, parameters, form, has_stream: false, is_async: false, condition: "1", decoder })
    }

    pub fn api(&mut self, name: &str, parameters: &str, decode: fn(&mut Words<'_>) -> Command) -> &mut Entry {
        self.add(Form::Exported, name, parameters, Decoder::Command(decode))
    }

    /// A call and its asynchronous form.
    pub fn both_forms(&mut self, name: &str, parameters: &str, decode: fn(&mut Words<'_>) -> Command) {
        self.api(name, parameters, decode).with_stream();
        self.api(&format!("{name}Async"), &format!("{parameters}, Stream on"), decode).with_stream().is_async = true;
    }

    pub fn sent(&mut self, name: &str, parameters: &str, decode: fn(&mut Words<'_>) -> Command) -> &mut Entry {
        self.add(Form::Sent, name, parameters, Decoder::Command(decode))
    }

    pub fn other(&mut self, form: Form, name: &str, parameters: &str, decode: fn(&mut Words<'_>) -> Message) {
        self.add(form, name, parameters, Decoder::Message(decode));
    }
}

fn libraries(t: &mut Table) {
    let declare = |(ty, name): &(Type, String)| match ty {
        Type::Int => format!("int {name}"),
        Type::Pointer => format!("In {name}"),
        Type::Long => format!("long long {name}"),
        Type::Float => format!("float {name}"),
        Type::Double => format!("double {name}"),
    };
    for (number, routine) in ROUTINES.iter().enumerate() {
        let parameters: Vec<_> = routine.parameters.iter().map(declare).collect();
        t.add(Form::Exported, &routine.name, &parameters.join(", "), Decoder::Routine(number));
    }
}
