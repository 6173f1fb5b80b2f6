//! A plan's texture as a CUDA array with a texture or surface object.

use cudarc::driver::sys::{self, CUaddress_mode, CUarray_format, CUfilter_mode};

use super::driver::{self, Place, Result};
use crate::array::Element;
use crate::case::{AddressMode, Filter};
use crate::plan::Texture;

pub struct GpuTexture {
    pub handle: u64,
    array: sys::CUarray,
    is_surface: bool,
    row_bytes: usize,
    height: usize,
}

impl GpuTexture {
    pub fn create(texture: &Texture) -> Result<GpuTexture> {
        // An extent of 0 tells the driver that the array has no such axis.
        let [width, height, depth] = [0, 1, 2].map(|axis| texture.extent.get(axis).copied().unwrap_or(0));
        let array = driver::create_array(&sys::CUDA_ARRAY3D_DESCRIPTOR {
            Width: width,
            Height: height,
            Depth: depth,
            Format: format(texture.element),
            NumChannels: texture.channels as u32,
            Flags: if texture.is_surface { sys::CUDA_ARRAY3D_SURFACE_LDST } else { 0 },
        })?;
        let handle = if texture.is_surface {
            driver::create_surface(array)?
        } else {
            driver::create_texture(array, &sampler(texture))?
        };
        let row_bytes = width * texture.channels * texture.element.size();
        Ok(GpuTexture { handle, array, is_surface: texture.is_surface, row_bytes, height: height.max(1) })
    }

    pub fn place(&self) -> Place {
        Place::Array { array: self.array, row_bytes: self.row_bytes, height: self.height }
    }

    pub fn destroy(self) -> Result<()> {
        if self.is_surface { driver::destroy_surface(self.handle) } else { driver::destroy_texture(self.handle) }?;
        driver::destroy_array(self.array)
    }
}

/// The plan has already refused the element types that a texture cannot hold.
fn format(element: Element) -> CUarray_format {
    match element {
        Element::I8 => CUarray_format::CU_AD_FORMAT_SIGNED_INT8,
        Element::I16 => CUarray_format::CU_AD_FORMAT_SIGNED_INT16,
        Element::I32 => CUarray_format::CU_AD_FORMAT_SIGNED_INT32,
        Element::U8 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT8,
        Element::U16 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT16,
        Element::U32 => CUarray_format::CU_AD_FORMAT_UNSIGNED_INT32,
        Element::F16 => CUarray_format::CU_AD_FORMAT_HALF,
        _ => CUarray_format::CU_AD_FORMAT_FLOAT,
    }
}

fn sampler(texture: &Texture) -> sys::CUDA_TEXTURE_DESC {
    let address = match texture.sampling.address {
        AddressMode::Clamp => CUaddress_mode::CU_TR_ADDRESS_MODE_CLAMP,
        AddressMode::Wrap => CUaddress_mode::CU_TR_ADDRESS_MODE_WRAP,
        AddressMode::Mirror => CUaddress_mode::CU_TR_ADDRESS_MODE_MIRROR,
        AddressMode::Border => CUaddress_mode::CU_TR_ADDRESS_MODE_BORDER,
    };
    let filter = match texture.sampling.filter {
        Filter::Point => CUfilter_mode::CU_TR_FILTER_MODE_POINT,
        Filter::Linear => CUfilter_mode::CU_TR_FILTER_MODE_LINEAR,
    };
    let flag = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
    sys::CUDA_TEXTURE_DESC {
        addressMode: [address; 3],
        filterMode: filter,
        flags: flag(texture.sampling.normalized, sys::CU_TRSF_NORMALIZED_COORDINATES)
            | flag(!texture.element.is_float(), sys::CU_TRSF_READ_AS_INTEGER),
        maxAnisotropy: 0,
        mipmapFilterMode: CUfilter_mode::CU_TR_FILTER_MODE_POINT,
        mipmapLevelBias: 0.0,
        minMipmapLevelClamp: 0.0,
        maxMipmapLevelClamp: 0.0,
        borderColor: [0.0; 4],
        reserved: [0; 12],
    }
}
