//! The table's rows for modules, kernels and launches.

use crate::command::Command::{self, *};
use crate::command::{Arguments, Hint, Launch};
use crate::program::table::Table;
use crate::program::words::Words;

pub fn rows(t: &mut Table) {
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
