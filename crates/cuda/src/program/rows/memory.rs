//! The table's rows for allocations, copies and memsets.

use crate::command::Command::{self, *};
use crate::command::{Deallocator, Extent, Hint, ManagedHint, PitchedPointer, Place, Place2D, PoolHandle};
use crate::program::table::{BEFORE_13, SINCE_13, Table};
use crate::program::words::Words;

pub fn rows(t: &mut Table) {
    allocations(t);
    copies(t);
}

fn allocations(t: &mut Table) {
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
