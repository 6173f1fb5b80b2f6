//! A case's host code, loaded into the worker. Its runtime takes over the worker's context, and so sees its buffers.
//!
//! The functions' types are those in `src/toolkit/launchers`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;

use crate::engine::Stop;

/// The library is never unloaded, so its worker serves no further trial.
pub struct Library(ManuallyDrop<libloading::Library>);

/// The result of a call of host code. Each status is a `cudaError_t`.
pub struct Called {
    pub has_launched: bool,
    pub refused_launch: i32,
    pub error: i32,
}

fn unloadable(cause: libloading::Error) -> Stop {
    let reason = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
    Stop::Unable(format!("cannot load the host code: {reason}"))
}

impl Library {
    pub fn open(path: &Path) -> Result<Library, Stop> {
        // SAFETY: its initialisers are the code under test, and the reason why this runs in a worker.
        unsafe { libloading::Library::new(path) }.map(|library| Library(ManuallyDrop::new(library))).map_err(unloadable)
    }

    /// `finder` is `warpcheck_function` or `warpcheck_variable`.
    pub fn find(&self, finder: &str, name: &str) -> Result<*mut c_void, Stop> {
        type Find = unsafe extern "C" fn(*const c_char, *mut *mut c_void) -> c_int;
        let (text, mut found) = (CString::new(name).unwrap_or_default(), std::ptr::null_mut());
        // SAFETY: both finders have this type, and both pointers outlive the call.
        match unsafe { self.0.get::<Find>(finder).map_err(unloadable)?(text.as_ptr(), &mut found) } {
            0 => Ok(found),
            status => Err(Stop::Unable(format!("the runtime cannot load `{name}`: {}", self.error_name(status)))),
        }
    }

    pub fn error_name(&self, status: i32) -> String {
        type Name = unsafe extern "C" fn(c_int) -> *const c_char;
        // SAFETY: the runtime returns a static string for any number.
        let name = unsafe { self.0.get::<Name>("warpcheck_error_name").map(|name| CStr::from_ptr(name(status))) };
        name.map_or(format!("error {status}"), |name| name.to_string_lossy().into_owned())
    }

    pub fn call(&self, number: usize, arguments: &mut [Vec<u8>]) -> Result<Called, Stop> {
        type Call = unsafe extern "C" fn(c_int, *mut *mut u8) -> c_int;
        type Outcome = unsafe extern "C" fn(*mut [c_int; 3]);
        let mut pointers: Vec<_> = arguments.iter_mut().map(|bytes| bytes.as_mut_ptr()).collect();
        let mut outcome = [0; 3];
        // SAFETY: the plan gave each parameter exactly its number of bytes. What the function does is under test.
        let returned = unsafe {
            let returned =
                self.0.get::<Call>("warpcheck_call").map_err(unloadable)?(number as c_int, pointers.as_mut_ptr());
            self.0.get::<Outcome>("warpcheck_outcome").map_err(unloadable)?(&mut outcome);
            returned
        };
        let [launches, refused_launch, last_error] = outcome;
        Ok(Called {
            has_launched: launches > 0,
            refused_launch,
            error: if returned != 0 { returned } else { last_error },
        })
    }
}
