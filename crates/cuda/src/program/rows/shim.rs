//! The table's rows for what happens to the program itself.

use crate::host::{HostAccess, HostEvent};
use crate::program::table::{Form, Message, Ready, Table};

pub fn rows(t: &mut Table) {
    t.other(Form::Sent, "unsupported", "const char *name", |w| Message::Unsupported(w.text("name")));
    t.other(Form::Sent, "ready", "int status, void *arguments, size_t room", |w| {
        Message::Ready(Ready { status: w.get("status"), arguments: w.get("arguments"), room: w.get("room") })
    });
    t.other(Form::Told, "access", "uint64_t address, uint64_t length, bool writes", |w| {
        let (start, length): (u64, u64) = (w.get("address"), w.get("length"));
        let access = HostAccess { addresses: start..start.saturating_add(length), writes: w.get("writes") };
        Message::Event(HostEvent::Access(access))
    });
    t.other(Form::Told, "bad_free", "void *address", |w| {
        Message::Event(HostEvent::BadFree { address: w.get("address") })
    });
    t.other(Form::Told, "signal", "int number, void *address, bool is_overflow", |w| {
        let (number, address) = (w.get("number"), w.get("address"));
        Message::Event(HostEvent::Signal { number, address, is_stack_overflow: w.get("is_overflow") })
    });
    t.other(Form::Told, "reminder", "", |_| Message::Event(HostEvent::Reminder));
    t.other(Form::Told, "exit", "", |_| Message::Event(HostEvent::Exit));
}
