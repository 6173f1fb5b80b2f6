//! cuFFT's plans and transforms.

use std::cell::Cell;
use std::rc::Rc;

use rustfft::{FftDirection, FftPlanner};
use strum::FromRepr;
use warpcheck_diagnostics::{Confidence, Kind};

use super::operands::{Array, Element, Number, Operands};
use super::{Answer, Code, Invocation, List, Type, add_handle, handle, remove_handle};
use crate::command::StreamHandle;
use crate::model::failure::unsupported;
use crate::model::{Event, Operation, Ordinal, Outcome};

const INVALID_PLAN: Code = Code(1, "CUFFT_INVALID_PLAN");
const INVALID_TYPE: Code = Code(3, "CUFFT_INVALID_TYPE");
const INVALID_VALUE: Code = Code(4, "CUFFT_INVALID_VALUE");
const INVALID_SIZE: Code = Code(8, "CUFFT_INVALID_SIZE");

/// `cufftType`.
#[derive(Clone, Copy, Debug, PartialEq, FromRepr)]
enum Transform {
    R2C = 0x2a,
    C2R = 0x2c,
    C2C = 0x29,
    D2Z = 0x6a,
    Z2D = 0x6c,
    Z2Z = 0x69,
}

impl Transform {
    /// Of its input and its output.
    fn elements(self) -> [Element; 2] {
        use Element::*;
        match self {
            Transform::R2C => [F32, C32],
            Transform::C2R => [C32, F32],
            Transform::C2C => [C32, C32],
            Transform::D2Z => [F64, C64],
            Transform::Z2D => [C64, F64],
            Transform::Z2Z => [C64, C64],
        }
    }
}

#[derive(Default)]
pub struct Handle {
    stream: u64,
    plan: Option<Plan>,
    /// The latest transform in its work area.
    latest: Rc<Cell<Option<Rc<Operation>>>>,
}

#[derive(Clone)]
struct Plan {
    transform: Transform,
    device: Ordinal,
    /// The axis that varies fastest comes first, here and below.
    sizes: Vec<u64>,
    batch: u64,
    /// Of the input and the output, unless they have the basic layout.
    layouts: Option<[Layout; 2]>,
}

#[derive(Clone)]
struct Layout {
    embedding: Vec<u64>,
    stride: i64,
    distance: i64,
}

pub fn list(list: &mut List) {
    const MANY: &str = "rank *n *inembed istride idist *onembed ostride odist type batch";
    for (shape, parameters) in [("1d", "nx type batch"), ("2d", "nx ny type"), ("3d", "nx ny nz type"), ("Many", MANY)]
    {
        list.plain(&format!("cufftPlan{shape}"), &format!("*out {parameters}"), |call| {
            let plan = Some(plan(call)?);
            create(call, plan)
        });
        list.plain(&format!("cufftMakePlan{shape}"), &format!("plan {parameters} *workSize"), make_plan);
        for (verb, handle) in [("Estimate", ""), ("GetSize", "plan")] {
            list.plain(&format!("cufft{verb}{shape}"), &format!("{handle} {parameters} *workSize"), |call| {
                plan(call).and_then(|_| call.put("workSize", &[0; 8]))
            });
        }
    }
    let [input, output] = ["*inembed +istride +idist", "*onembed +ostride +odist"];
    list.plain("cufftMakePlanMany64", &format!("plan rank *n {input} {output} type +batch *workSize"), make_plan);
    let typed = format!("plan rank *n {input} inputtype {output} outputtype +batch *workSize executiontype");
    list.plain("cufftXtMakePlanMany", &typed, make_plan);
    list.plain("cufftXtExec", "plan *idata *odata direction", execute);
    list.plain("cufftCreate", "*out", |call| create(call, None));
    list.plain("cufftDestroy", "plan", |call| {
        let number = call.word("plan");
        remove_handle(&mut call.device.libraries.plans, number, INVALID_PLAN, "plan")
    });
    list.plain("cufftSetStream", "plan *stream", |call| {
        call.fft()?.stream = call.word("stream");
        Ok(())
    });
    // No work area is needed here.
    list.plain("cufftGetSize", "plan *workSize", |call| {
        call.fft().map(drop).and_then(|()| call.put("workSize", &[0; 8]))
    });
    list.plain("cufftSetAutoAllocation", "plan isAutomatic", |call| call.fft().map(drop));
    list.plain("cufftSetWorkArea", "plan *area", |call| call.fft().map(|handle| handle.latest = Rc::default()));
    for (name, direction) in
        [("C2C", "direction"), ("Z2Z", "direction"), ("R2C", ""), ("C2R", ""), ("D2Z", ""), ("Z2D", "")]
    {
        list.plain(&format!("cufftExec{name}"), &format!("plan *idata *odata {direction}"), execute);
    }
}

impl Invocation<'_, '_> {
    fn fft(&mut self) -> Answer<&mut Handle> {
        let number = self.word("plan");
        handle(&mut self.device.libraries.plans, number, INVALID_PLAN, "plan")
    }

    fn sizes_at(&mut self, name: &str) -> Answer<Vec<u64>> {
        let (start, rank) = (self.word(name), self.int("rank"));
        if !(1..=3).contains(&rank) || start == 0 {
            return INVALID_SIZE.because(format!("its rank is {rank}, and it needs an `n` of 1 to 3 sizes"));
        }
        let is_long = self.routine.parameters.iter().any(|(ty, _)| *ty == Type::Long);
        let bytes = self.cx.host.read(start..start.saturating_add(if is_long { 8 } else { 4 } * rank as u64))?;
        Ok(match is_long {
            true => bytes.as_chunks().0.iter().rev().map(|&size| i64::from_le_bytes(size).max(0) as u64).collect(),
            false => bytes.as_chunks().0.iter().rev().map(|&size| i32::from_le_bytes(size).max(0) as u64).collect(),
        })
    }

    /// From a `cufftType`, or from the `cudaDataType` of each side.
    fn transform(&self) -> Answer<Transform> {
        use Transform::*;
        if self.has("type") {
            let given = Transform::from_repr(self.word("type") as usize);
            return given.map_or_else(|| INVALID_TYPE.because(format!("{} is no cufftType", self.int("type"))), Ok);
        }
        let elements = ["inputtype", "outputtype"].map(|name| Element::of_data_type(self.int(name)));
        let given = [R2C, C2R, C2C, D2Z, Z2D, Z2Z].into_iter().find(|each| each.elements().map(Some) == elements);
        given.map_or_else(|| Ok(unsupported("transforms of other types than cufftType's")?), Ok)
    }
}

fn make_plan(call: &mut Invocation<'_, '_>) -> Answer {
    call.fft()?.plan = Some(plan(call)?);
    call.put("workSize", &[0; 8])
}

fn create(call: &mut Invocation<'_, '_>, plan: Option<Plan>) -> Answer {
    let number = add_handle(&mut call.device.libraries.plans, Handle { plan, ..Handle::default() });
    call.put("out", &(number as i32).to_le_bytes())
}

fn plan(call: &mut Invocation<'_, '_>) -> Answer<Plan> {
    let transform = call.transform()?;
    let sizes = match call.has("rank") {
        true => call.sizes_at("n")?,
        false => ["nz", "ny", "nx"]
            .into_iter()
            .filter(|name| call.has(name))
            .map(|name| call.int(name).max(0) as u64)
            .collect(),
    };
    let batch = if call.has("batch") { call.int("batch").max(0) as u64 } else { 1 };
    if sizes.contains(&0) || batch == 0 {
        return INVALID_SIZE.because("its sizes and its batch must be at least 1");
    }
    let is_advanced = call.word("inembed") != 0 && call.word("onembed") != 0;
    let mut layout = |[embedding, stride, distance]: [&str; 3]| -> Answer<_> {
        Ok(Layout { embedding: call.sizes_at(embedding)?, stride: call.int(stride), distance: call.int(distance) })
    };
    let layouts = if is_advanced {
        Some([layout(["inembed", "istride", "idist"])?, layout(["onembed", "ostride", "odist"])?])
    } else {
        None
    };
    Ok(Plan { transform, device: call.current_device(), sizes, batch, layouts })
}

impl Plan {
    /// The input is side 0. The complex side of a real transform has only the first half of each row.
    fn array(&self, side: usize, addresses: [u64; 2]) -> Array {
        let (elements, half) = (self.transform.elements(), self.sizes[0] / 2 + 1);
        let (element, is_real_transform) = (elements[side], elements[0] != elements[1]);
        let mut sizes = self.sizes.clone();
        if is_real_transform && element != element.real() {
            sizes[0] = half;
        }
        let mut embedding = self.layouts.as_ref().map_or(sizes.clone(), |layouts| layouts[side].embedding.clone());
        let is_padded =
            is_real_transform && element == element.real() && addresses[0] == addresses[1] && self.layouts.is_none();
        if is_padded {
            embedding[0] = 2 * half;
        }
        let (mut stride, mut axes) = (self.layouts.as_ref().map_or(1, |layouts| layouts[side].stride), Vec::new());
        for (&size, room) in sizes.iter().zip(embedding) {
            axes.push((size, stride));
            stride = stride.saturating_mul(room as i64);
        }
        axes.push((self.batch, self.layouts.as_ref().map_or(stride, |layouts| layouts[side].distance)));
        let sizes = sizes.iter().rev().map(u64::to_string).collect::<Vec<_>>().join(" by ");
        let (kind, padding) = (
            if element == element.real() { "real" } else { "complex" },
            if is_padded { ", in rows that are padded for a transform in place" } else { "" },
        );
        Array::of(
            ["idata", "odata"][side],
            addresses[side],
            element,
            axes,
            format!("{} of {sizes} {kind} numbers{padding}", self.batch),
        )
    }
}

/// Transforms each line along one axis, whose elements lie `step` apart.
fn along_axis(values: &mut [Number], [size, step]: [usize; 2], direction: FftDirection) {
    let (transform, mut line) = (FftPlanner::new().plan_fft(size, direction), vec![Number::ZERO; size]);
    let mut scratch = vec![Number::ZERO; transform.get_inplace_scratch_len()];
    for plane in values.chunks_mut(size * step) {
        for first in 0..step {
            line.iter_mut().zip(plane[first..].iter().step_by(step)).for_each(|(to, from)| *to = *from);
            transform.process_with_scratch(&mut line, &mut scratch);
            plane[first..].iter_mut().step_by(step).zip(&line).for_each(|(to, from)| *to = *from);
        }
    }
}

fn transform(plan: &Plan, mut values: Vec<Number>, direction: FftDirection) -> Vec<Number> {
    let ([input, output], length) = (plan.transform.elements(), plan.sizes[0] as usize);
    let row = if input == output { length } else { length / 2 + 1 };
    if output != output.real() {
        along_axis(&mut values, [length, 1], direction);
        values = values.chunks(length).flat_map(|whole| &whole[..row]).copied().collect();
    }
    let mut step = row;
    for &size in &plan.sizes[1..] {
        along_axis(&mut values, [size as usize, step], direction);
        step *= size as usize;
    }
    if output == output.real() {
        let whole = |half: &[Number]| {
            (0..length).map(|at| if at < row { half[at] } else { half[length - at].conj() }).collect::<Vec<_>>()
        };
        values = values.chunks(row).flat_map(whole).collect();
        along_axis(&mut values, [length, 1], direction);
    }
    values
}

fn execute(call: &mut Invocation<'_, '_>) -> Answer {
    let Handle { stream, plan: Some(ref plan), ref latest } = *call.fft()? else {
        return INVALID_PLAN.because("its plan has not been made");
    };
    let (plan, latest, addresses) = (plan.clone(), latest.clone(), [call.word("idata"), call.word("odata")]);
    call.require_device(plan.device, "plan")?;
    let alignment = 2 * plan.transform.elements()[0].real().bytes();
    if let Some(side) = addresses.iter().position(|address| !address.is_multiple_of(alignment)) {
        let name = ["idata", "odata"][side];
        return INVALID_VALUE
            .because(format!("its `{name}` must be aligned to {alignment} bytes, as a complex number is"));
    }
    if !(call.routine.name.ends_with("Exec") || call.routine.name.ends_with(&format!("{:?}", plan.transform))) {
        call.object(&format!("its plan is for CUFFT_{:?}", plan.transform))?;
    }
    let direction = match (plan.transform, if call.has("direction") { call.int("direction") } else { -1 }) {
        (Transform::C2R | Transform::Z2D, _) | (Transform::C2C | Transform::Z2Z, 1) => FftDirection::Inverse,
        (Transform::R2C | Transform::D2Z, _) | (_, -1) => FftDirection::Forward,
        (_, other) => {
            return INVALID_VALUE
                .because(format!("its direction is {other}, and must be CUFFT_FORWARD or CUFFT_INVERSE"));
        }
    };
    let [input, output] = [0, 1].map(|side| plan.array(side, addresses));
    call.submit(StreamHandle::of(stream), move |operands| {
        let results = transform(&plan, operands.load(&input)?, direction);
        if input.address == output.address {
            operands.uses.forget(&input);
        } else if output.element == output.element.real() {
            let help = "a complex-to-real transform uses its input as scratch space; transform a copy";
            operands.spoil(&input, "overwrites its input", help)?;
        }
        latest
            .replace(Some(operands.operation.clone()))
            .map_or(Ok(()), |earlier| share_work_area(operands, &earlier))?;
        operands.store(&output, &results)
    })
}

/// Small transforms often need no work area, so this is only a warning.
fn share_work_area(Operands { device, cx, operation, .. }: &mut Operands<'_, '_>, earlier: &Operation) -> Outcome {
    if device.clock_of(operation.epoch.stream).includes(earlier.epoch) || device.streams.host.includes(earlier.epoch) {
        return Ok(());
    }
    let message = format!("{} uses its plan's work area while another stream may still be using it", cx.call.name);
    let finding = cx.call.finding(Kind::StreamRace, message).with_confidence(Confidence::Likely);
    let finding = finding.at(earlier.site.context("this uses the same plan"));
    device
        .announce(cx, Event::Found(&finding.help("make a plan for each stream, or give each its own cufftSetWorkArea")))
}
