//! The table's rows for streams, events and host functions.

use crate::command::Command::{self, *};
use crate::command::{Hint, StreamProperty};
use crate::program::table::Table;
use crate::program::words::Words;

pub fn rows(t: &mut Table) {
    t.api("cudaDeviceGetStreamPriorityRange", "int *least, int *greatest", |w| GetPriorityRange {
        least: w.get("least"),
        greatest: w.get("greatest"),
    });
    t.api("cudaStreamCreate", "Stream *out", |w| CreateStream { out: w.get("out"), flags: 0, priority: 0 });
    t.api("cudaStreamCreateWithFlags", "Stream *out, unsigned flags", |w| CreateStream {
        out: w.get("out"),
        flags: w.get("flags"),
        priority: 0,
    });
    t.api("cudaStreamCreateWithPriority", "Stream *out, unsigned flags, int priority", |w| CreateStream {
        out: w.get("out"),
        flags: w.get("flags"),
        priority: w.get("priority"),
    });
    t.api("cudaStreamDestroy", "Stream s", |w| DestroyStream { stream: w.stream("s") });

    fn get(property: StreamProperty, w: &mut Words<'_>) -> Command {
        GetStreamProperty { out: w.get("out"), stream: w.stream("s"), property }
    }
    t.api("cudaStreamGetFlags", "Stream s, unsigned *out", |w| get(StreamProperty::Flags, w)).with_stream();
    t.api("cudaStreamGetPriority", "Stream s, int *out", |w| get(StreamProperty::Priority, w)).with_stream();
    t.api("cudaStreamGetDevice", "Stream s, int *out", |w| get(StreamProperty::Device, w)).with_stream();
    t.api("cudaStreamSetAttribute", "Stream s, cudaStreamAttrID which, const cudaStreamAttrValue *", |w| TuneStream {
        hint: Hint::StreamAttribute(w.get("which")),
        stream: w.stream("s"),
    })
    .with_stream();
    t.api("cudaStreamSynchronize", "Stream s", |w| SynchronizeStream { stream: w.stream("s") }).with_stream();
    t.api("cudaStreamQuery", "Stream s", |w| QueryStream { stream: w.stream("s") }).with_stream();
    t.api("cudaStreamWaitEvent", "Stream s, Event e, unsigned flags", |w| WaitForEvent {
        flags: w.get("flags"),
        stream: w.stream("s"),
        event: w.get("e"),
    })
    .with_stream();

    t.api("cudaLaunchHostFunc", "Stream s, cudaHostFn_t f, void *data", |w| LaunchHostFunction {
        stream: w.stream("s"),
        record: w.get("keep({f, nullptr, s, data})"),
        flags: 0,
    })
    .with_stream();
    t.api("cudaStreamAddCallback", "Stream s, cudaStreamCallback_t f, void *data, unsigned flags", |w| {
        LaunchHostFunction {
            stream: w.stream("s"),
            record: w.get("keep({nullptr, f, s, data})"),
            flags: w.get("flags"),
        }
    })
    .with_stream();
    t.sent("start_host_function", "uint64_t *out, bool is_overdue", |w| StartHostFunction {
        out: w.get("out"),
        is_overdue: w.get("is_overdue"),
    });
    t.sent("finish_host_function", "", |_| FinishHostFunction);
    t.sent("await_host_functions", "", |_| AwaitHostFunctions);

    fn record(flags: u32, w: &mut Words<'_>) -> Command {
        RecordEvent { event: w.get("e"), stream: w.stream("s"), flags }
    }
    t.api("cudaEventCreate", "Event *out", |w| CreateEvent { out: w.get("out"), flags: 0 });
    t.api("cudaEventCreateWithFlags", "Event *out, unsigned flags", |w| CreateEvent {
        out: w.get("out"),
        flags: w.get("flags"),
    });
    t.api("cudaEventRecord", "Event e, Stream s", |w| record(0, w)).with_stream();
    t.api("cudaEventRecordWithFlags", "Event e, Stream s, unsigned flags", |w| record(w.get("flags"), w)).with_stream();
    t.api("cudaEventSynchronize", "Event e", |w| SynchronizeEvent { event: w.get("e") });
    t.api("cudaEventQuery", "Event e", |w| QueryEvent { event: w.get("e") });
    t.api("cudaEventElapsedTime", "float *out, Event start, Event end", |w| GetElapsedTime {
        out: w.get("out"),
        start: w.get("start"),
        end: w.get("end"),
    });
    t.api("cudaEventDestroy", "Event e", |w| DestroyEvent { event: w.get("e") });
}
