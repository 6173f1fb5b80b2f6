//! The table's rows for devices, versions and errors.

use crate::command::Command::*;
use crate::command::Hint;
use crate::program::table::{BEFORE_13, Table};

pub fn rows(t: &mut Table) {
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
