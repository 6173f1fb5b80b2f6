//! Each call that copies or sets memory, put into the one form that `transfer` carries out.

use super::arrays::ArrayShape;
use super::transfer::{End, Extent};
use crate::Runtime;
use crate::blocks::bytes;
use crate::status::{Outcome, Status};
use warpcheck_diagnostics::Kind;

const UNITS: &str =
    "an array's extent and offsets count texels, except in the 2D calls; pitches, and all other widths, count bytes";

/// A `cudaPitchedPtr`, with the position in it.
struct Pitched {
    pointer: u64,
    pitch: u64,
    width: u64,
    height: u64,
    position: [u64; 3],
}

impl Runtime<'_> {
    /// Nothing for a call that is no copy.
    pub(super) fn copy(&mut self, name: &str) -> Option<Outcome> {
        let [_, a, b, c, d, e, f, g, h, i, ..] = self.call.words;
        let outcome = match name.strip_suffix("Async").unwrap_or(name) {
            "cudaMemcpy" => self.transfer(End::flat(a, 0), End::flat(b, 1), Extent::flat(c), d),
            "cudaMemcpyPeer" => self.transfer(End::flat(a, 0), End::flat(b, 2), Extent::flat(c), d),
            "cudaMemcpy2D" => self.copy_2d([End::rows(a, b, 0), End::rows(c, d, 2)], [e, f], g),
            "cudaMemcpy3D" => self.copy_3d(),
            "cudaMemcpyToSymbol" => {
                self.in_symbol(a, d, c).and_then(|to| self.transfer(to, End::flat(b, 1), Extent::flat(c), e))
            }
            "cudaMemcpyFromSymbol" => {
                self.in_symbol(a, d, c).and_then(|from| self.transfer(End::flat(b, 0), from, Extent::flat(c), e))
            }
            "cudaMemcpyToArray" => {
                self.along_array(a, [b, c]).and_then(|to| self.transfer(to, End::flat(d, 3), Extent::flat(e), f))
            }
            "cudaMemcpyFromArray" => {
                self.along_array(a, [b, c]).and_then(|from| self.transfer(End::flat(d, 0), from, Extent::flat(e), f))
            }
            "cudaMemcpy2DToArray" => self
                .in_array(a, [b, c, 0], Extent([f, g, 1]))
                .and_then(|to| self.copy_2d([to, End::rows(d, e, 3)], [f, g], h)),
            "cudaMemcpy2DFromArray" => self
                .in_array(a, [b, c, 0], Extent([f, g, 1]))
                .and_then(|from| self.copy_2d([End::rows(d, e, 0), from], [f, g], h)),
            "cudaMemcpy2DArrayToArray" => self.in_array(a, [b, c, 0], Extent([g, h, 1])).and_then(|to| {
                self.in_array(d, [e, f, 0], Extent([g, h, 1])).and_then(|from| self.copy_2d([to, from], [g, h], i))
            }),
            "cudaMemset" => self.fill(End::flat(b, 0), Extent::flat(c), a as i32),
            "cudaMemset2D" => self
                .set_rows(Pitched { pointer: b, pitch: c, width: 0, height: e, position: [0; 3] }, Extent([d, e, 1])),
            "cudaMemset3D" => self
                .set_rows(Pitched { pointer: b, pitch: c, width: d, height: e, position: [0; 3] }, Extent([f, g, h])),
            _ => return None,
        };
        // Whichever of its words are pointers, the memory behind them has not got what was meant for it.
        Some(outcome.inspect_err(|_| self.spoil(self.call.words)))
    }

    fn wrong_geometry<T>(&mut self, status: Status, address: u64, fault: String, help: &str) -> Outcome<T> {
        let lines = self.block_near(address).map(|id| self.history(id)).unwrap_or_default();
        let finding = self.finding(Kind::PitchMismatch, format!("{} {fault}", self.call.name)).at(lines);
        self.fail(status, finding.help(help))
    }

    fn check_pitch(&mut self, end: End, Extent([width, height, depth]): Extent, for_many_rows: Status) -> Outcome {
        if width <= end.pitch || height == 0 || depth == 0 {
            return Ok(());
        }
        let status = if height > 1 || depth > 1 { for_many_rows } else { Status::InvalidValue };
        let fault = format!("is given rows of {}, with a pitch of only {}", bytes(width), end.pitch);
        self.wrong_geometry(
            status,
            end.address,
            fault,
            "a pitch is the bytes from the start of one row to the start of the next",
        )
    }

    fn copy_2d(&mut self, [to, from]: [End; 2], [width, height]: [u64; 2], kind: u64) -> Outcome {
        let extent = Extent([width, height, 1]);
        [to, from].into_iter().try_for_each(|end| self.check_pitch(end, extent, Status::InvalidPitchValue))?;
        self.transfer(to, from, extent, kind)
    }

    fn set_rows(&mut self, pitched: Pitched, extent: Extent) -> Outcome {
        let value = self.call.words[1] as i32;
        match extent.0 {
            [width, 1, 1] => self.fill(End::flat(pitched.pointer, 0), Extent::flat(width), value),
            _ => self.in_pitched(&pitched, extent, Status::InvalidValue).and_then(|to| self.fill(to, extent, value)),
        }
    }

    fn copy_3d(&mut self) -> Outcome {
        let words = self.call.words;
        let sides = [&words[1..9], &words[9..17]].map(|side| {
            let (position, pointer, pitch) = ([side[1], side[2], side[3]], side[4], side[5]);
            (side[0], Pitched { pointer, pitch, width: side[6], height: side[7], position })
        });
        if sides.iter().any(|(array, pitched)| (*array == 0) == (pitched.pointer == 0)) {
            return self.refuse(
                Status::InvalidValue,
                "each side needs an array or a pointer, and not both; zero the parameters first",
            );
        }
        let mut texel_bytes = 1;
        for (array, _) in sides.iter().filter(|(array, _)| *array != 0) {
            texel_bytes = self.array(*array)?.1.format.texel_bytes();
        }
        let extent = Extent([words[17].saturating_mul(texel_bytes), words[18], words[19]]);
        let has_array = sides.iter().any(|(array, _)| *array != 0);
        let mut end = |(array, pitched): &(u64, Pitched)| match (*array, pitched.position) {
            (0, _) => self.in_pitched(
                pitched,
                extent,
                if has_array { Status::InvalidValue } else { Status::InvalidPitchValue },
            ),
            (array, [x, y, z]) => self.in_array(array, [x.saturating_mul(texel_bytes), y, z], extent),
        };
        let (to, from) = (end(&sides[0])?, end(&sides[1])?);
        self.transfer(to, from, extent, words[20])
    }

    fn in_pitched(&mut self, pitched: &Pitched, extent: Extent, for_many_rows: Status) -> Outcome<End> {
        let (&Pitched { pointer, pitch, width, height, position: [x, y, z] }, Extent([columns, rows, planes])) =
            (pitched, extent);
        let plane_pitch = pitch.saturating_mul(height);
        let offset = x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(plane_pitch));
        let end =
            End { address: pointer.saturating_add(offset), pitch, plane_pitch, argument: None, is_on_device: false };
        self.check_pitch(end, extent, for_many_rows)?;
        if extent.is_empty() {
            return Ok(end);
        } else if x.saturating_add(columns) > pitch {
            let fault =
                format!("starts at byte {x} and takes {} of each row, past the pitch of {pitch}", bytes(columns));
            return self.wrong_geometry(Status::InvalidValue, pointer, fault, UNITS);
        } else if y.saturating_add(rows) > height {
            let fault = format!(
                "reaches row {} of each plane, and the pitched pointer's `ysize` is {height}",
                y.saturating_add(rows)
            );
            let status = if planes > 1 { for_many_rows } else { Status::InvalidValue };
            return self.wrong_geometry(status, pointer, fault, PITCHED_POINTER);
        } else if width > pitch {
            let message = format!(
                "{} is given a pitched pointer that is {width} wide, with a pitch of only {}",
                self.call.name,
                bytes(pitch)
            );
            let finding = self.finding(Kind::PitchMismatch, message);
            self.report(finding.help(PITCHED_POINTER));
        }
        Ok(end)
    }

    /// `at` and `extent` have their x in bytes.
    fn in_array(&mut self, handle: u64, at: [u64; 3], extent: Extent) -> Outcome<End> {
        let (id, shape) = self.array(handle)?;
        let ([_, height, depth], pitch) = (shape.sizes(), shape.row_bytes());
        let fits = at
            .into_iter()
            .zip(extent.0)
            .zip([pitch, height, depth])
            .all(|((at, size), room)| at.saturating_add(size) <= room);
        if !fits {
            let (name, [columns, rows, planes]) = (&self.blocks[&id].name, extent.0);
            let from = if at == [0; 3] { String::new() } else { format!(" from {at:?}") };
            let fault = format!(
                "takes {} by {rows} by {planes}{from} of {name}, which has {}",
                bytes(columns),
                describe(&shape)
            );
            return self.wrong_geometry(Status::InvalidValue, handle, fault, UNITS);
        }
        let address = handle + at[0] + (at[1] + at[2] * height) * pitch;
        Ok(End { address, pitch, plane_pitch: pitch * height, argument: None, is_on_device: true })
    }

    /// The old calls run on from each row into the next.
    fn along_array(&mut self, handle: u64, [x, y]: [u64; 2]) -> Outcome<End> {
        let start = self.in_array(handle, [x, y, 0], Extent([0, 1, 1]))?;
        Ok(End { pitch: 0, ..start })
    }

    fn in_symbol(&mut self, symbol: u64, offset: u64, length: u64) -> Outcome<End> {
        let addresses = self.symbol(symbol)?;
        let room = addresses.end - addresses.start;
        if offset.saturating_add(length) > room {
            return self.refuse(
                Status::InvalidValue,
                format!("it copies {} at offset {offset}, and the variable has {}", bytes(length), bytes(room)),
            );
        }
        Ok(End { is_on_device: true, argument: None, ..End::flat(addresses.start + offset, 0) })
    }
}

const PITCHED_POINTER: &str = "make_cudaPitchedPtr takes the bytes in a row along x, then the width, then the height";

fn describe(shape: &ArrayShape) -> String {
    let [width, height, depth] = shape.sizes();
    format!("{} ({width} texels) by {height} by {depth}", bytes(shape.row_bytes()))
}
