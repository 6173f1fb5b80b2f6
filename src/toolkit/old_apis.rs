//! The APIs that old programs use and new toolkits lack or deprecate, each with its replacement and, where that is
//! simple, a bridge.

#[derive(Debug, PartialEq)]
pub(super) struct OldApi {
    pub name: &'static str,
    replacement: &'static str,
    pub bridge: Bridge,
}

#[derive(Debug, PartialEq)]
pub(super) enum Bridge {
    None,
    /// A macro renames the API to its replacement.
    Rename,
    /// A macro calls the replacement with the mask of the active lanes, which is what the old form meant.
    Mask,
    /// Declarations that go before the program.
    Code(&'static str),
    Header(&'static str),
    /// A macro makes a template's instances device variables, of this type in `references.h`.
    Reference(&'static str),
    /// The common standard headers go before the program.
    Includes,
    /// A `main` of ours calls the program's.
    Main,
}

const HELPERS: Bridge = Bridge::Header(include_str!("bridges/helper_cuda.h"));
const REFERENCES: (&str, &str) = ("warpcheck_references.h", include_str!("bridges/references.h"));
const MAIN: &str = "#undef main\nvoid warpcheck_call(void (*f)(), int, char **);\n\
    template <class T> void warpcheck_call(void (*f)(int, T), int count, char **words) { f(count, (T)words); }\n\
    int main(int count, char **words) { return warpcheck_call(warpcheck_main, count, words), 0; }\n\
    void warpcheck_call(void (*f)(), int, char **) { f(); }\n";
const STANDARD_HEADERS: &str = "assert.h float.h limits.h math.h stdint.h stdio.h stdlib.h string.h sys/time.h time.h unistd.h \
    algorithm chrono fstream iomanip iostream numeric random sstream stdexcept string vector";
/// What those declare, and programs often use without them.
const STANDARD_NAMES: &str = "assert FLT_MAX FLT_MIN FLT_EPSILON DBL_MAX DBL_EPSILON INT_MAX int8_t int16_t int32_t int64_t uint8_t uint16_t \
    uint32_t uint64_t uintptr_t printf fprintf sprintf snprintf puts putchar getchar scanf fopen fflush stdout stderr FILE rand srand \
    exit atoi system memset memcpy strlen strcpy gettimeofday sleep usleep cout cerr endl string vector";
const OWN_CHECKS: &str = "an error check of your own, or `-I` with the `Common` folder of NVIDIA's cuda-samples";
const TEXTURE_OBJECTS: &str = "a cudaTextureObject_t from cudaCreateTextureObject, passed to the kernel";
const SURFACE_OBJECTS: &str = "a cudaSurfaceObject_t from cudaCreateSurfaceObject, passed to the kernel";

macro_rules! location {
    () => {
        "cudaMemLocation{device < 0 ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device < 0 ? 0 : device}"
    };
}
const PREFETCH: &str = concat!(
    "static cudaError_t cudaMemPrefetchAsync(const void *p, size_t n, int device, cudaStream_t s = 0) ",
    "{ return cudaMemPrefetchAsync(p, n, ",
    location!(),
    ", 0, s); }"
);
const ADVISE: &str = concat!(
    "static cudaError_t cudaMemAdvise(const void *p, size_t n, cudaMemoryAdvise a, int device) ",
    "{ return cudaMemAdvise(p, n, a, ",
    location!(),
    "); }"
);

const fn old(name: &'static str, replacement: &'static str, bridge: Bridge) -> OldApi {
    OldApi { name, replacement, bridge }
}

#[rustfmt::skip]
static OLD_APIS: &[OldApi] = &[
    old("cudaThreadSynchronize", "cudaDeviceSynchronize", Bridge::Rename),
    old("cudaThreadExit", "cudaDeviceReset", Bridge::Rename),
    old("cudaThreadSetLimit", "cudaDeviceSetLimit", Bridge::Rename),
    old("cudaThreadGetLimit", "cudaDeviceGetLimit", Bridge::Rename),
    old("cudaThreadSetCacheConfig", "cudaDeviceSetCacheConfig", Bridge::Rename),
    old("cudaThreadGetCacheConfig", "cudaDeviceGetCacheConfig", Bridge::Rename),
    old("deviceOverlap", "asyncEngineCount", Bridge::Rename),
    old("__shfl", "__shfl_sync", Bridge::Mask),
    old("__shfl_up", "__shfl_up_sync", Bridge::Mask),
    old("__shfl_down", "__shfl_down_sync", Bridge::Mask),
    old("__shfl_xor", "__shfl_xor_sync", Bridge::Mask),
    old("__any", "__any_sync", Bridge::Mask),
    old("__all", "__all_sync", Bridge::Mask),
    old("__ballot", "__ballot_sync", Bridge::Mask),
    old("cudaMemPrefetchAsync", "the form that takes a cudaMemLocation and flags", Bridge::Code(PREFETCH)),
    old("cudaMemAdvise", "the form that takes a cudaMemLocation", Bridge::Code(ADVISE)),
    old("helper_cuda.h", OWN_CHECKS, HELPERS),
    old("helper_functions.h", OWN_CHECKS, HELPERS),
    old("helper_timer.h", OWN_CHECKS, HELPERS),
    old("cutil.h", OWN_CHECKS, HELPERS),
    old("cutil_inline.h", OWN_CHECKS, HELPERS),
    old("stdafx.h", "the standard headers that it included", Bridge::Header("#include <stdio.h>\n#include <stdlib.h>\n")),
    old("conio.h", "getchar, from stdio.h", Bridge::Header("#include <stdio.h>\n#define getch() 0\n#define _getch() 0\n#define kbhit() 1\n")),
    old("main", "`int main`", Bridge::Main),
    old("#include", "the standard header that declares it", Bridge::Includes),
    old("nvToolsExt.h", "nvtx3/nvToolsExt.h", Bridge::Header("#include <nvtx3/nvToolsExt.h>\n")),
    old("helper_math.h", "`-I` with the `Common` folder of NVIDIA's cuda-samples", Bridge::None),
    old("cudaMemcpyToArray", "cudaMemcpy2DToArray", Bridge::None),
    old("cudaMemcpyToArrayAsync", "cudaMemcpy2DToArrayAsync", Bridge::None),
    old("cudaMemcpyFromArray", "cudaMemcpy2DFromArray", Bridge::None),
    old("cudaMemcpyFromArrayAsync", "cudaMemcpy2DFromArrayAsync", Bridge::None),
    old("cudaMemcpyArrayToArray", "cudaMemcpy2DArrayToArray", Bridge::None),
    old("texture", TEXTURE_OBJECTS, Bridge::Reference("Texture")),
    old("textureReference", TEXTURE_OBJECTS, Bridge::None),
    old("cudaBindTexture", TEXTURE_OBJECTS, Bridge::None),
    old("cudaBindTexture2D", TEXTURE_OBJECTS, Bridge::None),
    old("cudaBindTextureToArray", TEXTURE_OBJECTS, Bridge::None),
    old("cudaUnbindTexture", "cudaDestroyTextureObject", Bridge::None),
    old("surface", SURFACE_OBJECTS, Bridge::Reference("Surface")),
    old("cudaBindSurfaceToArray", SURFACE_OBJECTS, Bridge::None),
    old("cudaConfigureCall", "cudaLaunchKernel", Bridge::None),
    old("cudaSetupArgument", "cudaLaunchKernel", Bridge::None),
    old("cudaLaunch", "cudaLaunchKernel", Bridge::None),
    old("cudaDeviceSynchronize", "a launch into cudaStreamTailLaunch for the work that follows", Bridge::None),
    old("cuPrintf", "printf, which kernels can call", Bridge::None),
    old("clockRate", "cudaDeviceGetAttribute with cudaDevAttrClockRate", Bridge::None),
    old("memoryClockRate", "cudaDeviceGetAttribute with cudaDevAttrMemoryClockRate", Bridge::None),
    old("computeMode", "cudaDeviceGetAttribute with cudaDevAttrComputeMode", Bridge::None),
    old("kernelExecTimeoutEnabled", "cudaDeviceGetAttribute with cudaDevAttrKernelExecTimeout", Bridge::None),
];

impl OldApi {
    pub fn advice(&self) -> String {
        let what = match self.name {
            "texture" | "surface" => format!("{} references are gone since CUDA 12", self.name),
            "cudaDeviceSynchronize" => "a kernel cannot wait for its children since CUDA 12".into(),
            "main" => "`void main` is not C++".into(),
            "#include" => "a name is used without its #include".into(),
            name if name.ends_with(".h") => format!("`{name}` is not part of the toolkit"),
            name if matches!(self.bridge, Bridge::Code(_)) => format!("`{name}` has changed its parameters"),
            name => format!("`{name}` is obsolete"),
        };
        let mask = if self.bridge == Bridge::Mask {
            ", whose first argument is the mask of the lanes that call it"
        } else {
            ""
        };
        format!("{what}; use {}{mask}", self.replacement)
    }

    /// The code that goes before the program.
    pub fn prelude(&self) -> String {
        let OldApi { name, replacement, .. } = self;
        match self.bridge {
            Bridge::Rename => format!("#define {name} {replacement}\n"),
            // The host's pass over the source still has the old declarations.
            Bridge::Mask => format!(
                "#ifdef __CUDA_ARCH__\n#define {name}(...) {replacement}(__activemask(), __VA_ARGS__)\n#endif\n"
            ),
            Bridge::Code(code) => format!("#include <cuda_runtime.h>\n{code}\n"),
            Bridge::Reference(ty) => {
                format!("#include \"{}\"\n#define {name} __device__ warpcheck_references::{ty}\n", REFERENCES.0)
            }
            Bridge::Includes => STANDARD_HEADERS.split(' ').map(|header| format!("#include <{header}>\n")).collect(),
            Bridge::Main => "#define main warpcheck_main\n".into(),
            Bridge::None | Bridge::Header(_) => String::new(),
        }
    }

    /// The file that its code includes, with its text.
    pub fn header(&self) -> Option<(&'static str, &'static str)> {
        match self.bridge {
            Bridge::Header(text) => Some((self.name, text)),
            Bridge::Reference(_) => Some(REFERENCES),
            _ => None,
        }
    }

    /// The code that goes after the program's first source.
    pub fn postlude(&self) -> &'static str {
        if self.bridge == Bridge::Main { MAIN } else { "" }
    }
}

/// A hash for the cache key, which changes when any bridge does.
pub(super) fn fingerprint() -> blake3::Hash {
    blake3::hash(format!("{:?}", (OLD_APIS, REFERENCES, MAIN, STANDARD_HEADERS)).as_bytes())
}

/// The old APIs that a compiler's log complains of, each with the line of its complaint.
pub(super) fn named_in(log: &str) -> Vec<(&'static OldApi, &str)> {
    let lines: Vec<_> = log.lines().collect();
    let first_complaint = |old: &'static OldApi| {
        let name = old.name;
        let signs = [
            format!("identifier \"{name}\" is undefined"),
            format!("\"cudaDeviceProp\" has no member \"{name}\""),
            format!("{name} is not a template"),
            format!(": {name}: No such file"),
            format!("'{name}' was not declared"),
        ];
        let is_complaint = |&at: &usize| {
            let (line, quoted_source) = (lines[at], lines.get(at + 1).copied().unwrap_or_default());
            let is_deprecated =
                line.contains("deprecated") && [' ', '"'].iter().any(|c| line.contains(&format!("{c}{name}(")));
            let is_undefined = |name| line.contains(&format!("identifier \"{name}\" is undefined"));
            match old.bridge {
                Bridge::Main => {
                    line.contains("error") && line.contains("main") && line.contains("int") && line.contains("return")
                }
                Bridge::Includes => {
                    line.contains("error: namespace \"std\" has no member")
                        || STANDARD_NAMES.split(' ').any(is_undefined)
                }
                Bridge::Code(_) => line.contains("error") && quoted_source.contains(name),
                _ if name == "cudaDeviceSynchronize" => line.contains(&format!("{} in device code", signs[0])),
                _ if matches!(name, "texture" | "surface") => line.contains(&signs[2]),
                _ => is_deprecated || signs.iter().any(|sign| line.contains(sign)),
            }
        };
        Some((old, lines[(0..lines.len()).find(is_complaint)?]))
    };
    OLD_APIS
        .iter()
        .filter(|old| old.bridge == Bridge::Includes || log.contains(old.name))
        .filter_map(first_complaint)
        .collect()
}
