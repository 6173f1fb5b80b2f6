//! The table's rows for arrays, textures, surfaces and tensor maps.

use crate::command::Command::{self, *};
use crate::command::{Extent, Out, TensorMapArguments, TensorShape};
use crate::program::table::Table;
use crate::program::words::Words;

pub fn rows(t: &mut Table) {
    textures(t);
    tensor_maps(t);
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
