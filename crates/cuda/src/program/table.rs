//! The one table of all that the shim sends. Both its C++ functions and their decoding come from here.
//!
//! A row is a function's name, its C++ parameters, and the message that it means, in which each value is named by the
//! C++ expression that gives it (see [`Words`]). To support a call that only forwards its arguments, add a row.

use std::sync::LazyLock;

use super::graph_table;
use super::words::Words;
use crate::command::Command::{self, *};
use crate::command::{
    Arguments, Deallocator, Extent, Hint, Launch, ManagedHint, Out, PitchedPointer, PoolHandle, StreamProperty,
    TensorMapArguments, TensorShape,
};
use crate::host::{HostAccess, HostEvent};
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
                Message::Command(Library { routine, words: ROUTINES[routine].parameters.iter().map(word).collect() })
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
    [program, device, code, memory, copies, textures, tensor_maps, streams, graph_table::rows, libraries]
        .into_iter()
        .for_each(|rows| rows(&mut table));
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
    fn both_forms(&mut self, name: &str, parameters: &str, decode: fn(&mut Words<'_>) -> Command) {
        self.api(name, parameters, decode).with_stream();
        self.api(&format!("{name}Async"), &format!("{parameters}, Stream on"), decode).with_stream().is_async = true;
    }

    pub fn sent(&mut self, name: &str, parameters: &str, decode: fn(&mut Words<'_>) -> Command) -> &mut Entry {
        self.add(Form::Sent, name, parameters, Decoder::Command(decode))
    }

    fn other(&mut self, form: Form, name: &str, parameters: &str, decode: fn(&mut Words<'_>) -> Message) {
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

fn program(t: &mut Table) {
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

fn device(t: &mut Table) {
    t.api("cudaGetLastError", "", |_| GetLastError);
    t.api("cudaPeekAtLastError", "", |_| PeekAtLastError);
    t.api("cudaRuntimeGetVersion", "int *out", |w| GetVersion { out: w.get("out"), version: w.get("CUDART_VERSION") });
    t.api("cudaDriverGetVersion", "int *out", |w| GetVersion { out: w.get("out"), version: w.get("CUDART_VERSION") });
    t.api("cudaProfilerStart", "", |_| Profile);
    t.api("cudaProfilerStop", "", |_| Profile);
    t.api("cudaGetDeviceCount", "int *out", |w| GetDeviceCount { out: w.get("out") });
    t.api("cudaGetDevice", "int *out", |w| GetDevice { out: w.get("out") });
    t.api("cudaChooseDevice", "int *out, const cudaDeviceProp *like", |w| GetDevice {
        out: w.get("like ? out : nullptr"),
    });
    t.api("cudaSetDevice", "int device", |w| SetDevice { device: w.get("device") });
    t.api("cudaInitDevice", "int device, unsigned device_flags, unsigned flags", |w| InitDevice {
        device: w.get("device"),
        device_flags: w.get("device_flags"),
        flags: w.get("flags"),
    });
    t.api("cudaSetDeviceFlags", "unsigned flags", |w| SetDeviceFlags { flags: w.get("flags") });
    t.api("cudaGetDeviceFlags", "unsigned *out", |w| GetDeviceFlags { out: w.get("out") });
    t.api("cudaDeviceGetAttribute", "int *out, cudaDeviceAttr which, int device", |w| GetAttribute {
        out: w.get("out"),
        attribute: w.get("which"),
        device: w.get("device"),
    });
    t.sent("cudaGetDeviceProperties", "int *attributes, unsigned count, size_t *memory, int device", |w| {
        GetProperties {
            attributes: w.get("attributes"),
            count: w.get("count"),
            memory_bytes: w.get("memory"),
            device: w.get("device"),
        }
    });
    t.api("cudaDeviceGetLimit", "size_t *out, cudaLimit which", |w| GetLimit {
        out: w.get("out"),
        limit: w.get("which"),
    });
    t.api("cudaDeviceSetLimit", "cudaLimit which, size_t value", |w| SetLimit {
        limit: w.get("which"),
        value: w.get("value"),
    });
    t.api("cudaDeviceSetCacheConfig", "cudaFuncCache config", |w| TuneDevice(Hint::CacheConfig(w.get("config"))));
    t.api("cudaDeviceSetSharedMemConfig", "cudaSharedMemConfig config", |w| {
        TuneDevice(Hint::SharedMemoryConfig(w.get("config")))
    });
    t.api("cudaCtxResetPersistingL2Cache", "", |_| TuneDevice(Hint::ResetPersistingCache));
    t.api("cudaDeviceCanAccessPeer", "int *out, int device, int peer", |w| CanAccessPeer {
        out: w.get("out"),
        device: w.get("device"),
        peer: w.get("peer"),
    });
    t.api("cudaDeviceEnablePeerAccess", "int peer, unsigned flags", |w| EnablePeerAccess {
        peer: w.get("peer"),
        flags: w.get("flags"),
    });
    t.api("cudaDeviceDisablePeerAccess", "int peer", |w| DisablePeerAccess { peer: w.get("peer") });
    t.api("cudaDeviceGetP2PAttribute", "int *out, cudaDeviceP2PAttr which, int device, int peer", |w| {
        GetPeerAttribute { out: w.get("out"), attribute: w.get("which"), devices: [w.get("device"), w.get("peer")] }
    });
    t.api("cudaMemGetInfo", "size_t *free, size_t *total", |w| GetMemoryInfo {
        free: w.get("free"),
        total: w.get("total"),
    });
    t.api("cudaDeviceSynchronize", "", |_| SynchronizeDevice);
    t.api("cudaDeviceReset", "", |_| ResetDevice);
    t.api("cudaThreadSynchronize", "", |_| SynchronizeDevice).only_if(BEFORE_13);
    t.api("cudaThreadExit", "", |_| ResetDevice).only_if(BEFORE_13);
}

fn code(t: &mut Table) {
    t.sent("register_module", "In wrapper", |w| RegisterModule {
        version: w.get("CUDART_VERSION"),
        wrapper: w.get("wrapper"),
    });
    t.sent("register_kernel", "void **module, In stub, const char *name", |w| RegisterKernel {
        module: w.get("module"),
        function: w.get("stub"),
        name: w.text("name"),
    });
    t.sent("register_variable", "void **module, In stand_in, size_t size, const char *name", |w| RegisterVariable {
        bytes: w.get("size"),
        module: w.get("module"),
        symbol: w.get("stand_in"),
        name: w.text("name"),
    });
    t.sent("register_managed", "void **module, void **out, const char *name", |w| RegisterManagedVariable {
        module: w.get("module"),
        out: w.get("out"),
        name: w.text("name"),
    });

    const LAUNCH: &str = "In f, dim3 grid, dim3 block, void **arguments, size_t shared, Stream stream";
    fn launch(w: &mut Words<'_>, is_cooperative: bool) -> Command {
        let (function, config, arguments) =
            (w.get("f"), w.config("grid", "block", "shared"), Arguments::Table(w.get("arguments")));
        Launch(Launch { function, config, arguments, stream: w.stream("stream"), is_cooperative })
    }
    t.api("__cudaLaunchKernel", LAUNCH, |w| launch(w, false)).with_stream();
    t.api("cudaLaunchKernel", LAUNCH, |w| launch(w, false)).with_stream();
    t.api("cudaLaunchCooperativeKernel", LAUNCH, |w| launch(w, true)).with_stream();
    t.api("cudaLaunchKernelExC", "const cudaLaunchConfig_t *c, In f, void **arguments", |w| {
        Launch(Launch {
            function: w.get("f"),
            config: w.config_with_attributes(),
            arguments: Arguments::Table(w.get("arguments")),
            stream: w.stream("c->stream"),
            is_cooperative: w.get("attribute(c, cudaLaunchAttributeCooperative).cooperative"),
        })
    })
    .with_stream();

    t.api("cudaFuncSetAttribute", "In f, cudaFuncAttribute which, int value", |w| SetFunctionAttribute {
        function: w.get("f"),
        attribute: w.get("which"),
        value: w.get("value"),
    });
    t.sent("cudaFuncGetAttributes", "uint64_t *out, In f", |w| GetFunctionAttributes {
        out: w.get("out"),
        function: w.get("f"),
    });
    t.api("cudaFuncSetCacheConfig", "In f, cudaFuncCache config", |w| TuneFunction {
        function: w.get("f"),
        hint: Hint::CacheConfig(w.get("config")),
    });
    t.api("cudaFuncSetSharedMemConfig", "In f, cudaSharedMemConfig config", |w| TuneFunction {
        function: w.get("f"),
        hint: Hint::SharedMemoryConfig(w.get("config")),
    });
    fn occupancy(flags: u32, w: &mut Words<'_>) -> Command {
        GetOccupancy {
            out: w.get("out"),
            function: w.get("f"),
            threads: w.get("threads"),
            shared_bytes: w.get("shared"),
            flags,
        }
    }
    t.api("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "int *out, In f, int threads, size_t shared", |w| {
        occupancy(0, w)
    });
    t.api(
        "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
        "int *out, In f, int threads, size_t shared, unsigned flags",
        |w| occupancy(w.get("flags"), w),
    );
    const CLUSTERS: &str = "int *out, In f, const cudaLaunchConfig_t *c";
    fn clusters(counts_clusters: bool, w: &mut Words<'_>) -> Command {
        GetClusterOccupancy {
            out: w.get("out"),
            function: w.get("f"),
            config: w.config_with_attributes(),
            counts_clusters,
        }
    }
    t.api("cudaOccupancyMaxActiveClusters", CLUSTERS, |w| clusters(true, w));
    t.api("cudaOccupancyMaxPotentialClusterSize", CLUSTERS, |w| clusters(false, w));
    t.api("cudaGetSymbolAddress", "void **out, In symbol", |w| GetSymbolAddress {
        out: w.get("out"),
        symbol: w.get("symbol"),
    });
    t.api("cudaGetSymbolSize", "size_t *out, In symbol", |w| GetSymbolSize {
        out: w.get("out"),
        symbol: w.get("symbol"),
    });
}

fn memory(t: &mut Table) {
    fn pinned(flags: u32, w: &mut Words<'_>) -> Command {
        MallocPinned { out: w.get("out"), bytes: w.get("size"), flags }
    }
    fn in_stream(pool: Option<PoolHandle>, w: &mut Words<'_>) -> Command {
        MallocInStream { out: w.get("out"), bytes: w.get("size"), pool, stream: w.stream("on") }
    }
    t.api("cudaMalloc", "void **out, size_t size", |w| Malloc { out: w.get("out"), bytes: w.get("size") });
    t.api("cudaMallocManaged", "void **out, size_t size, unsigned flags", |w| MallocManaged {
        out: w.get("out"),
        bytes: w.get("size"),
        flags: w.get("flags"),
    });
    t.api("cudaMallocHost", "void **out, size_t size", |w| pinned(0, w));
    t.api("cudaHostAlloc", "void **out, size_t size, unsigned flags", |w| pinned(w.get("flags"), w));
    t.api("cudaMallocPitch", "void **out, size_t *pitch, size_t width, size_t height", |w| MallocPitch {
        out: w.get("out"),
        pitch: w.get("pitch"),
        row_bytes: w.get("width"),
        rows: w.get("height"),
    });
    t.api("cudaMalloc3D", "cudaPitchedPtr *out, cudaExtent extent", |w| Malloc3D {
        out: w.get("out"),
        extent: w.extent("extent"),
    });
    t.api("cudaMallocAsync", "void **out, size_t size, Stream on", |w| in_stream(None, w)).with_stream();
    t.api("cudaMallocFromPoolAsync", "void **out, size_t size, cudaMemPool_t pool, Stream on", |w| {
        in_stream(Some(w.get("pool")), w)
    })
    .with_stream();

    let pool = |w: &mut Words<'_>| GetMemoryPool { out: w.get("out"), device: w.get("device") };
    t.api("cudaDeviceGetDefaultMemPool", "cudaMemPool_t *out, int device", pool);
    t.api("cudaDeviceGetMemPool", "cudaMemPool_t *out, int device", pool);
    t.api("cudaMemPoolSetAttribute", "cudaMemPool_t pool, cudaMemPoolAttr which, void *", |w| {
        TuneDevice(Hint::PoolAttribute(w.get("pool"), w.get("which")))
    });
    t.api("cudaMemPoolSetAccess", "cudaMemPool_t pool, const cudaMemAccessDesc *all, size_t count", |w| {
        SetPoolAccess { pool: w.get("pool"), descriptions: w.get("all"), count: w.get("count") }
    });
    t.api("cudaMemPoolTrimTo", "cudaMemPool_t pool, size_t", |w| TuneDevice(Hint::TrimPool(w.get("pool"))));

    t.api("cudaFree", "void *p", |w| Free { pointer: w.get("p"), by: Deallocator::Free });
    t.api("cudaFreeHost", "void *p", |w| Free { pointer: w.get("p"), by: Deallocator::FreePinned });
    t.api("cudaFreeArray", "Array array", |w| Free { pointer: w.get("array"), by: Deallocator::FreeArray });
    t.api("cudaFreeAsync", "void *p, Stream on", |w| Free {
        pointer: w.get("p"),
        by: Deallocator::FreeInStream(w.stream("on")),
    })
    .with_stream();

    t.api("cudaHostRegister", "void *p, size_t size, unsigned flags", |w| RegisterHostMemory {
        flags: w.get("flags"),
        pointer: w.get("p"),
        bytes: w.get("size"),
    });
    t.api("cudaHostUnregister", "void *p", |w| UnregisterHostMemory { pointer: w.get("p") });
    t.api("cudaHostGetDevicePointer", "void **out, void *p, unsigned flags", |w| GetDevicePointer {
        flags: w.get("flags"),
        out: w.get("out"),
        pointer: w.get("p"),
    });
    t.sent("cudaPointerGetAttributes", "int *out, In p", |w| GetMemoryType { out: w.get("out"), pointer: w.get("p") });

    fn tune(hint: ManagedHint, w: &mut Words<'_>) -> Command {
        TuneManagedMemory { pointer: w.get("p"), bytes: w.get("size"), hint }
    }
    t.api("cudaStreamAttachMemAsync", "Stream on, void *p, size_t size, unsigned flags", |w| {
        tune(ManagedHint::Attach { flags: w.get("flags"), stream: w.stream("on") }, w)
    })
    .with_stream();
    t.api("cudaMemPrefetchAsync", "In p, size_t size, int to, Stream on", |w| {
        tune(ManagedHint::Prefetch { location: w.device_or_host("to"), flags: 0, stream: w.stream("on") }, w)
    })
    .with_stream()
    .only_if(BEFORE_13);
    t.api("cudaMemPrefetchAsync", "In p, size_t size, cudaMemLocation to, unsigned flags, Stream on", |w| {
        tune(ManagedHint::Prefetch { location: w.location("to"), flags: w.get("flags"), stream: w.stream("on") }, w)
    })
    .with_stream()
    .only_if(SINCE_13);
    t.api("cudaMemAdvise", "In p, size_t size, cudaMemoryAdvise advice, int at", |w| {
        tune(ManagedHint::Advise { advice: w.get("advice"), location: w.device_or_host("at") }, w)
    })
    .only_if(BEFORE_13);
    t.api("cudaMemAdvise", "In p, size_t size, cudaMemoryAdvise advice, cudaMemLocation at", |w| {
        tune(ManagedHint::Advise { advice: w.get("advice"), location: w.location("at") }, w)
    })
    .only_if(SINCE_13);
}

fn copies(t: &mut Table) {
    use crate::command::{Place, Place2D};
    fn copy(to: Place, from: Place, w: &mut Words<'_>) -> Command {
        Copy { to, from, bytes: w.get("size"), kind: w.get("kind"), submission: w.submission() }
    }
    fn copy_2d(to: Place2D, from: Place2D, w: &mut Words<'_>) -> Command {
        Copy2D { to, from, extent: w.rows(), kind: w.get("kind"), submission: w.submission() }
    }
    t.both_forms("cudaMemcpy", "void *to, In from, size_t size, Kind kind", |w| {
        copy(w.memory("to", 0), w.memory("from", 1), w)
    });
    t.both_forms("cudaMemcpyPeer", "void *to, int to_device, In from, int from_device, size_t size", |w| {
        let (to, from) = (w.memory("to", 0), w.memory("from", 2));
        let devices = [w.get("to_device"), w.get("from_device")];
        CopyPeer { to, from, devices, bytes: w.get("size"), submission: w.submission() }
    });
    t.both_forms("cudaMemcpyToSymbol", "In symbol, In from, size_t size, size_t offset, Kind kind", |w| {
        copy(w.variable(), w.memory("from", 1), w)
    });
    t.both_forms("cudaMemcpyFromSymbol", "void *to, In symbol, size_t size, size_t offset, Kind kind", |w| {
        copy(w.memory("to", 0), w.variable(), w)
    });
    t.both_forms("cudaMemcpyToArray", "Array array, size_t x, size_t y, In from, size_t size, Kind kind", |w| {
        copy(w.along_array(), w.memory("from", 3), w)
    });
    t.both_forms(
        "cudaMemcpyFromArray",
        "void *to, ConstArray array, size_t x, size_t y, size_t size, Kind kind",
        |w| copy(w.memory("to", 0), w.along_array(), w),
    );
    t.both_forms(
        "cudaMemcpy2D",
        "void *to, size_t to_pitch, In from, size_t from_pitch, size_t width, size_t height, Kind kind",
        |w| copy_2d(w.memory_2d("to", "to_pitch", 0), w.memory_2d("from", "from_pitch", 2), w),
    );
    t.both_forms(
        "cudaMemcpy2DToArray",
        "Array to, size_t x, size_t y, In from, size_t pitch, size_t width, size_t height, Kind kind",
        |w| copy_2d(w.array_2d("to", "x", "y"), w.memory_2d("from", "pitch", 3), w),
    );
    t.both_forms(
        "cudaMemcpy2DFromArray",
        "void *to, size_t pitch, ConstArray from, size_t x, size_t y, size_t width, size_t height, Kind kind",
        |w| copy_2d(w.memory_2d("to", "pitch", 0), w.array_2d("from", "x", "y"), w),
    );
    t.api(
        "cudaMemcpy2DArrayToArray",
        "Array to, size_t tx, size_t ty, ConstArray from, size_t fx, size_t fy, size_t width, size_t height, Kind kind",
        |w| copy_2d(w.array_2d("to", "tx", "ty"), w.array_2d("from", "fx", "fy"), w),
    )
    .with_stream();
    t.both_forms("cudaMemcpy3D", "const cudaMemcpy3DParms *c", |w| {
        let (to, from) = (w.place_3d("c->dst"), w.place_3d("c->src"));
        Copy3D { to, from, extent: w.extent("c->extent"), kind: w.get("c->kind"), submission: w.submission() }
    });

    fn memset(to: PitchedPointer, extent: Extent, value_argument: usize, w: &mut Words<'_>) -> Command {
        Memset { to, extent, value: w.get("value"), value_argument, submission: w.submission() }
    }
    t.both_forms("cudaMemset", "void *p, int value, size_t size", |w| {
        memset(PitchedPointer { pointer: w.get("p"), ..Default::default() }, Extent::flat(w.get("size")), 1, w)
    });
    t.both_forms("cudaMemset2D", "void *p, size_t pitch, int value, size_t width, size_t height", |w| {
        let to = PitchedPointer { pointer: w.get("p"), pitch: w.get("pitch"), width: 0, height: w.get("height") };
        memset(to, w.rows(), 2, w)
    });
    t.both_forms("cudaMemset3D", "cudaPitchedPtr p, int value, cudaExtent extent", |w| {
        memset(w.pitched("p"), w.extent("extent"), 1, w)
    });

    fn memset_units<const BYTES: u64>(w: &mut Words<'_>) -> Command {
        let (to, extent) = (PitchedPointer { pointer: w.get("p"), ..Default::default() }, Extent::flat(w.get("count")));
        MemsetUnits { to, unit_bytes: BYTES, extent, value: w.get("value"), submission: w.submission() }
    }
    let mut driver_memset = |bits: u32, value: &str, decode: fn(&mut Words<'_>) -> Command| {
        let parameters = format!("uint64_t p, {value} value, size_t count");
        t.api(&format!("cuMemsetD{bits}_v2"), &parameters, decode).with_stream();
        t.api(&format!("cuMemsetD{bits}Async"), &format!("{parameters}, Stream on"), decode).with_stream().is_async =
            true;
    };
    driver_memset(8, "uint8_t", memset_units::<1>);
    driver_memset(16, "uint16_t", memset_units::<2>);
    driver_memset(32, "uint32_t", memset_units::<4>);
}

fn textures(t: &mut Table) {
    fn malloc_array(extent: Extent, w: &mut Words<'_>) -> Command {
        MallocArray { out: w.get("out"), format: w.format("or_zeros(format)"), extent, flags: w.get("flags") }
    }
    t.api("cudaMallocArray", "Array *out, const Format *format, size_t width, size_t height, unsigned flags", |w| {
        malloc_array(Extent { depth: 0, ..w.rows() }, w)
    });
    t.api("cudaMalloc3DArray", "Array *out, const Format *format, cudaExtent extent, unsigned flags", |w| {
        malloc_array(w.extent("extent"), w)
    });
    t.api("cudaArrayGetInfo", "Format *format, cudaExtent *extent, unsigned *flags, Array array", |w| GetArrayInfo {
        format: w.get("format"),
        extent: w.get("extent"),
        flags: w.get("flags"),
        array: w.get("array"),
    });
    t.api("cudaGetChannelDesc", "Format *format, ConstArray array", |w| GetArrayInfo {
        format: w.get("format"),
        extent: Out(0),
        flags: Out(0),
        array: w.get("array"),
    });
    t.api(
        "cudaCreateTextureObject",
        "cudaTextureObject_t *out, const cudaResourceDesc *r, const cudaTextureDesc *t, const cudaResourceViewDesc *v",
        |w| CreateTexture {
            out: w.get("r && t ? out : nullptr"),
            resource: w.resource("or_zeros(r)"),
            settings: w.texture_settings("or_zeros(t)"),
            has_view: w.get("v"),
        },
    );
    t.api("cudaCreateSurfaceObject", "cudaSurfaceObject_t *out, const cudaResourceDesc *r", |w| CreateSurface {
        out: w.get("r ? out : nullptr"),
        resource: w.resource("or_zeros(r)"),
    });
    t.api("cudaDestroyTextureObject", "cudaTextureObject_t handle", |w| DestroyTexture { texture: w.get("handle") });
    t.api("cudaDestroySurfaceObject", "cudaSurfaceObject_t handle", |w| DestroyTexture { texture: w.get("handle") });
}

fn tensor_maps(t: &mut Table) {
    fn encode(shape: TensorShape, w: &mut Words<'_>) -> Command {
        let [data_type, rank, interleave, swizzle, promotion, fill] =
            ["type", "rank", "interleave", "swizzle", "promotion", "fill"].map(|name| w.get(name));
        let [address, sizes, strides, steps] = ["address", "sizes", "strides", "steps"].map(|name| w.get(name));
        let arguments = TensorMapArguments {
            data_type,
            rank,
            address,
            sizes,
            strides,
            shape,
            steps,
            interleave,
            swizzle,
            promotion,
            fill,
        };
        EncodeTensorMap { out: w.get("out"), arguments }
    }
    let around = |shape: &str| {
        format!(
            "void *out, int type, unsigned rank, In address, In sizes, In strides, {shape}, In steps, int interleave, int swizzle, int promotion, int fill"
        )
    };
    t.api("cuTensorMapEncodeTiled", &around("In box"), |w| encode(TensorShape::Tiled { sizes: w.get("box") }, w));
    t.api("cuTensorMapEncodeIm2col", &around("In lower, In upper, unsigned channels, unsigned pixels"), |w| {
        let corners = [w.get("lower"), w.get("upper")];
        encode(TensorShape::Im2col { corners, channels: w.get("channels"), pixels: w.get("pixels") }, w)
    });
    t.api("cuTensorMapReplaceAddress", "void *map, In address", |w| ReplaceTensorAddress {
        map: w.get("map"),
        address: w.get("address"),
    });
}

fn streams(t: &mut Table) {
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
