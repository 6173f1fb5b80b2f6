//! cuBLAS's handles and copies, and the arguments that its routines have in common.

use warpcheck_diagnostics::Kind;

use super::operands::{Array, Element, Number, Operands};
use super::{Answer, Code, Invocation, List, Refusal, add_handle, handle, remove_handle};
use crate::command::{Command, CopyKind, Extent, Place2D, Pointer, StreamHandle, Submission};
use crate::host::{Host, HostObject};
use crate::model::{AboutAllocation, Event, Ordinal, Outcome, Status};

const NOT_INITIALIZED: Code = Code(1, "CUBLAS_STATUS_NOT_INITIALIZED");
pub const INVALID_VALUE: Code = Code(7, "CUBLAS_STATUS_INVALID_VALUE");
pub const NOT_SUPPORTED: Code = Code(15, "CUBLAS_STATUS_NOT_SUPPORTED");
const MAPPING_ERROR: Code = Code(11, "CUBLAS_STATUS_MAPPING_ERROR");
pub const EVERY: &[(&str, Element)] =
    &[("S", Element::F32), ("D", Element::F64), ("C", Element::C32), ("Z", Element::C64)];
pub const REAL: &[(&str, Element)] = EVERY.split_at(2).0;
pub const COMPLEX: &[(&str, Element)] = EVERY.split_at(2).1;

#[derive(Clone, Copy, Default)]
pub struct Handle {
    stream: u64,
    /// cuBLASXt's has none.
    device: Option<Ordinal>,
    math_mode: i32,
    /// `CUBLAS_POINTER_MODE_DEVICE`.
    pub has_device_scalars: bool,
}

/// `alpha` or `beta`.
#[derive(Clone)]
pub enum Scalar {
    Value(Number),
    OnDevice(Array),
}

impl Scalar {
    pub fn get(&self, operands: &mut Operands<'_, '_>) -> Outcome<Number> {
        match self {
            Scalar::Value(value) => Ok(*value),
            Scalar::OnDevice(array) => Ok(operands.load(array)?[0]),
        }
    }
}

impl List {
    /// A routine for each type, whose letters take the place of `?` in its name. Its first parameter is the handle.
    pub fn typed(
        &mut self,
        name: &str,
        types: &[(&str, Element)],
        parameters: &str,
        run: fn(&mut Invocation<'_, '_>) -> Answer,
    ) {
        for &(letters, element) in types {
            self.add(&format!("cublas{}", name.replace('?', letters)), element, &format!("*handle {parameters}"), run);
        }
    }
}

pub fn list(list: &mut List) {
    for [create, destroy] in [["cublasCreate_v2", "cublasDestroy_v2"], ["cublasXtCreate", "cublasXtDestroy"]] {
        list.plain(create, "*out", |call| {
            let device = (!call.routine.name.contains("Xt")).then(|| call.current_device());
            let number = add_handle(&mut call.device.libraries.blas, Handle { device, ..Handle::default() });
            call.put("out", &number.to_le_bytes())
        });
        list.plain(destroy, "*handle", |call| {
            let number = call.word("handle");
            remove_handle(&mut call.device.libraries.blas, number, NOT_INITIALIZED, "handle")?;
            // By its manual, it waits for the device.
            Ok(call.device.give(call.cx, &Command::SynchronizeDevice)?)
        });
    }
    list.plain("cublasSetStream_v2", "*handle *stream", |call| {
        call.blas()?.stream = call.word("stream");
        Ok(())
    });
    list.plain("cublasGetStream_v2", "*handle *out", |call| {
        let stream = call.blas()?.stream;
        call.put("out", &stream.to_le_bytes())
    });
    list.plain("cublasSetPointerMode_v2", "*handle mode", |call| {
        call.blas()?.has_device_scalars = call.choice("mode", 2)? == 1;
        Ok(())
    });
    list.plain("cublasGetPointerMode_v2", "*handle *out", |call| {
        let mode = i32::from(call.blas()?.has_device_scalars);
        call.put("out", &mode.to_le_bytes())
    });
    list.plain("cublasGetVersion_v2", "*handle *out", |call| {
        // It is the runtime's, with a place for the patch level.
        let version = call.device.modules.version / 1000 * 10_000 + call.device.modules.version % 1000 * 10;
        call.put("out", &version.to_le_bytes())
    });
    list.plain("cublasGetMathMode", "*handle *out", |call| {
        let mode = call.blas()?.math_mode;
        call.put("out", &mode.to_le_bytes())
    });
    // These choose among a GPU's ways to the same result.
    list.plain("cublasSetMathMode", "*handle mode", |call| {
        call.blas()?.math_mode = call.int("mode") as i32;
        Ok(())
    });
    for (name, parameters) in [
        ("cublasXtDeviceSelect", "*handle count *devices"),
        ("cublasXtSetBlockDim", "*handle size"),
        ("cublasSetAtomicsMode", "*handle mode"),
        ("cublasSetWorkspace_v2", "*handle *workspace +bytes"),
    ] {
        list.plain(name, parameters, |call| call.blas().map(drop));
    }
    for (suffix, stream) in [("", ""), ("Async", "*stream")] {
        for verb in ["Set", "Get"] {
            list.plain(&format!("cublas{verb}Vector{suffix}"), &format!("n elemSize *x incx *y incy {stream}"), copy);
            list.plain(
                &format!("cublas{verb}Matrix{suffix}"),
                &format!("rows cols elemSize *A lda *B ldb {stream}"),
                copy,
            );
        }
    }
}

fn copy(call: &mut Invocation<'_, '_>) -> Answer {
    let (sides, [rows, columns]) = match call.has("n") {
        true if call.int("incx") == 1 && call.int("incy") == 1 => ([("y", "n"), ("x", "n")], [call.size("n")?, 1]),
        true => ([("y", "incy"), ("x", "incx")], [1, call.size("n")?]),
        false => ([("B", "ldb"), ("A", "lda")], [call.size("rows")?, call.size("cols")?]),
    };
    let element = call.size("elemSize")?;
    let [to, from] = sides.map(|(pointer, stride)| -> Answer<_> {
        let pitch = if rows == 0 { 0 } else { call.leading(stride, rows, MAPPING_ERROR)? * element };
        Ok(Place2D::Memory {
            pointer: Pointer(call.word(pointer)),
            pitch,
            argument: call.position(pointer).unwrap_or_default(),
        })
    });
    let kind =
        Ok(if call.routine.name.starts_with("cublasSet") { CopyKind::HostToDevice } else { CopyKind::DeviceToHost });
    let submission = Submission { stream: StreamHandle::of(call.word("stream")), is_async: call.has("stream") };
    Ok(call.device.give(
        call.cx,
        &Command::Copy2D { to: to?, from: from?, extent: Extent::rows(rows * element, columns), kind, submission },
    )?)
}

impl Invocation<'_, '_> {
    pub fn blas(&mut self) -> Answer<&mut Handle> {
        let number = self.word("handle");
        handle(&mut self.device.libraries.blas, number, NOT_INITIALIZED, "handle")
    }

    pub fn blas_stream(&mut self) -> Answer<StreamHandle> {
        let Handle { stream, device, .. } = *self.blas()?;
        device.into_iter().try_for_each(|own| self.require_device(own, "handle"))?;
        Ok(StreamHandle::of(stream))
    }

    /// An enumerator, of which there are `count`.
    pub fn choice(&self, name: &str, count: i64) -> Answer<i64> {
        match self.int(name) {
            value if (0..count).contains(&value) => Ok(value),
            value => INVALID_VALUE.because(format!("its `{name}` is {value}, which is none of its enumerators")),
        }
    }

    pub fn size(&self, name: &str) -> Answer<u64> {
        self.int(name).try_into().or_else(|_| INVALID_VALUE.because(format!("its `{name}` is {}", self.int(name))))
    }

    fn leading(&self, name: &str, rows: u64, code: Code) -> Answer<u64> {
        const HELP: &str = "cuBLAS is column-major: a leading dimension is the distance between columns, in the matrix as it is stored before any transposition";
        let given = self.int(name);
        match u64::try_from(given).ok().filter(|&given| given >= rows.max(1)) {
            Some(given) => Ok(given),
            None => Err(Refusal::Invalid(
                code,
                format!("its `{name}` is {given}, and must be at least {}, the number of rows", rows.max(1)),
                HELP,
            )),
        }
    }

    /// Its leading dimension is the parameter that follows its own, or its type.
    pub fn matrix(&self, name: &'static str, [rows, columns]: [u64; 2]) -> Answer<Array> {
        let leading = format!("ld{}", name[..1].to_lowercase());
        let stride = self.leading(&leading, rows, INVALID_VALUE)?;
        Ok(Array::of(
            name,
            self.word(name),
            self.element,
            vec![(rows, 1), (columns, stride as i64)],
            format!("{rows} by {columns}, with `{leading}` = {stride}"),
        ))
    }

    pub fn vector(&self, name: &'static str, length: u64) -> Array {
        let step = self.int(&format!("inc{name}"));
        Array::of(
            name,
            self.word(name),
            self.element,
            vec![(length, step)],
            format!("{length} long, with `inc{name}` = {step}"),
        )
    }

    /// Where a scalar is, given the handle's pointer mode.
    pub fn scalar_place(&mut self, name: &'static str, element: Element) -> Answer<Array> {
        let (is_on_host, address, call) = (!self.blas()?.has_device_scalars, self.word(name), self.cx.call);
        if address == 0 {
            return INVALID_VALUE.because(format!("its `{name}` is null"));
        } else if let Some(allocation) =
            self.device.memory.near(address).filter(|near| is_on_host && !near.kind.is_shared_with_host())
        {
            let message =
                format!("{} takes its `{name}` to be in host memory, and it is in {}", call.name, allocation.name);
            let finding = call.finding(Kind::DevicePointer, message).about(allocation);
            Status::InvalidValue.with_finding(finding.help(
                "pass a host variable's address, or call cublasSetPointerMode with CUBLAS_POINTER_MODE_DEVICE",
            ))?;
        }
        Ok(Array { is_on_host, ..Array::flat(name, address, element, 1) })
    }

    /// One in the host's memory is read during the call.
    pub fn scalar(&mut self, name: &'static str, element: Element) -> Answer<Scalar> {
        let place = self.scalar_place(name, element)?;
        if !place.is_on_host {
            return Ok(Scalar::OnDevice(place));
        }
        let variable = self.cx.host.locate(place.address)?.object.filter(|it| it.addresses.start == place.address);
        let read = |host: &mut dyn Host, bytes| host.read(place.address..place.address.saturating_add(bytes));
        let value = element.decode(&read(self.cx.host, element.bytes())?);
        // The lower half of a round number is zero, and no one means to multiply by that.
        let is_half_of_it =
            |object: &HostObject| name == "alpha" && value == Number::ZERO && object.length() == 2 * element.bytes();
        let misfit = match variable {
            Some(narrow) if narrow.length() < element.bytes() => Some((narrow, Kind::HostOverrun)),
            Some(wide) if self.has("Atype") && is_half_of_it(&wide) => {
                read(self.cx.host, wide.length())?.iter().any(|&byte| byte != 0).then_some((wide, Kind::LayoutMismatch))
            }
            _ => None,
        };
        if let Some((object, kind)) = misfit {
            let message = format!(
                "{} reads {} bytes of its `{name}`, which is {}",
                self.cx.call.name,
                element.bytes(),
                object.describe(None)
            );
            let finding =
                self.cx.call.finding(kind, message).help(
                    "`alpha` and `beta` have the type that the routine computes in, which need not be the matrices'",
                );
            self.device.announce(self.cx, Event::Found(&finding))?;
        }
        Ok(Scalar::Value(value))
    }
}
