//! `cuTensorMapEncodeTiled` and its relatives.

use warpcheck_diagnostics::Kind;
use warpcheck_sim::tensor_map::{DataType, Field, MAP_BYTES, MOST_AXES, TensorMap};

use super::{Context, Device, Outcome, Status};
use crate::command::{Out, Pointer, TensorMapArguments, TensorShape};

/// In the order of `CUtensorMapDataType`.
const DATA_TYPES: [DataType; 13] = {
    use DataType::*;
    [U8, U16, U32, S32, U64, S64, F16, F32, F64, Bf16, F32Ftz, Tf32, Tf32Ftz]
};
const MOST_PROMOTION: u32 = 3;

/// The driver's status for this has the runtime's number.
fn invalid<T>(cx: &Context<'_>, reason: &str) -> Outcome<T> {
    let message = format!("{} fails with CUDA_ERROR_INVALID_VALUE: {reason}", cx.call.name);
    Status::InvalidValue.with_finding(cx.call.finding(Kind::ApiError, message))
}

/// `count` unsigned numbers of `width` bytes.
fn numbers(cx: &mut Context<'_>, Pointer(start): Pointer, count: usize, width: usize) -> Outcome<Vec<u64>> {
    if count == 0 {
        return Ok(Vec::new());
    } else if start == 0 {
        return invalid(cx, "one of its arrays is null");
    }
    let bytes = cx.host.read(start..start.saturating_add((count * width) as u64))?;
    Ok(bytes.chunks(width).map(|number| number.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))).collect())
}

impl Device {
    pub(super) fn encode_tensor_map(&mut self, cx: &mut Context<'_>, out: Out, given: &TensorMapArguments) -> Outcome {
        let rank = given.rank as usize;
        let Some(&data_type) = DATA_TYPES.get(given.data_type as usize).filter(|_| given.promotion <= MOST_PROMOTION)
        else {
            return invalid(cx, "its type or its L2 promotion is none that sm_90 has");
        };
        if !(1..=MOST_AXES).contains(&rank) {
            return invalid(cx, &format!("its rank is {rank}, and must be 1 to {MOST_AXES}"));
        }
        let mut map = TensorMap([0; MAP_BYTES]);
        let sizes = numbers(cx, given.sizes, rank, 8)?;
        if let Some(axis) = sizes.iter().position(|size| !(1..=1 << 32).contains(size)) {
            return invalid(cx, &format!("its globalDim[{axis}] is {}, and must be 1 to 2^32", sizes[axis]));
        }
        // A value that is too large for its field stays too large there.
        let mut set = |field: fn(usize) -> Field, values: Vec<u64>, most: u64| {
            values.into_iter().enumerate().for_each(|(axis, value)| map.set(field(axis), value.min(most)))
        };
        set(Field::Size, sizes, u64::MAX);
        set(Field::Stride, numbers(cx, given.strides, rank - 1, 8)?, u64::MAX);
        set(Field::Step, numbers(cx, given.steps, rank, 4)?, u8::MAX.into());
        match given.shape {
            TensorShape::Tiled { sizes } => set(Field::Box, numbers(cx, sizes, rank, 4)?, u16::MAX.into()),
            TensorShape::Im2col { corners, channels, pixels } => {
                set(Field::Box, vec![channels.into(), pixels.into()], u16::MAX.into());
                set(|_| Field::IsIm2col, vec![1], 1);
                let axes = rank.saturating_sub(2);
                let limit = 1 << (16 / axes.max(1) - 1);
                for (field, corner) in [Field::LowerCorner, Field::UpperCorner].into_iter().zip(corners) {
                    let corner = numbers(cx, corner, axes, 4)?;
                    if corner.iter().any(|&offset| !(-limit..limit).contains(&(offset as i32))) {
                        return invalid(cx, &format!("at its rank, a corner must be from -{limit} to {}", limit - 1));
                    }
                    set(field, corner, u64::MAX);
                }
            }
        }
        map.set(Field::Address, given.address.0);
        let small = [Field::Rank, Field::Type, Field::Interleave, Field::Swizzle, Field::Fill];
        let values = [given.rank - 1, data_type as u32, given.interleave, given.swizzle, given.fill];
        small.into_iter().zip(values).for_each(|(field, value)| map.set(field, value.min(u8::MAX.into()).into()));
        self.put_tensor_map(cx, out, &map)
    }

    pub(super) fn replace_tensor_address(
        &mut self,
        cx: &mut Context<'_>,
        out: Out,
        Pointer(address): Pointer,
    ) -> Outcome {
        let bytes = numbers(cx, Pointer(out.0), MAP_BYTES, 1)?;
        let mut map = TensorMap(std::array::from_fn(|at| bytes[at] as u8));
        map.set(Field::Address, address);
        self.put_tensor_map(cx, out, &map)
    }

    fn put_tensor_map(&self, cx: &mut Context<'_>, out: Out, map: &TensorMap) -> Outcome {
        match map.flaw() {
            Some(flaw) => invalid(cx, &flaw),
            None => self.put(cx, out, &map.0),
        }
    }
}
